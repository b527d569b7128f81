"""The test.json files of Hugging Face's WebGPU kernels. docs/formats.md says how they are read."""

from functools import partial
from pathlib import Path
from typing import Any

from opverify.errors import InvalidCase, unknown
from opverify.formats.entry import Entry, read_entry
from opverify.formats.hugging_face.conversion import case_fields
from opverify.formats.hugging_face.documents import CaseFile, Manifest
from opverify.formats.hugging_face.neighbours import is_benchmarks, is_manifest, manifest_beside
from opverify.formats.resemblance import holds_cases, is_spelt_like
from opverify.spec.schemas import plain_name, versions
from opverify.types.base import naming_the_field

__all__ = ["Manifest", "is_benchmarks", "is_manifest", "manifest_beside", "read"]


def read(document: dict[str, Any], file: Path, default_op: str | None, manifest: Manifest | None) -> list[Entry]:
    # The format has no specification, so unknown keys are allowed, unless they look misspelt or hide cases.
    known = CaseFile.model_fields
    for key in document:
        if key not in known and (is_spelt_like(key, known) or holds_cases(document[key])):
            raise InvalidCase("", unknown("field", key, known))
    with naming_the_field():
        content = CaseFile.model_validate(document)
    folders = (folder.name for folder in file.absolute().parents if plain_name(folder.name) in versions())
    op = content.op or (manifest.op if manifest else next(folders, default_op))
    if op is None:
        raise InvalidCase("op", "neither the file, a manifest nor a folder above it names the operator; pass --op")
    if manifest and plain_name(manifest.op) != plain_name(op):
        manifest = None
    convert = partial(case_fields, op=op, arrays=content.fixtureArrays, manifest=manifest)
    return [
        read_entry(file, case.get("name", f"case {position}"), op, partial(convert, case))
        for position, case in enumerate(content.cases)
    ]
