"""The other JSON files in a kernel's folder."""

from pathlib import Path
from typing import Any

from opverify.errors import InvalidCase
from opverify.formats import json5
from opverify.formats.hugging_face.documents import Manifest
from opverify.types.base import naming_the_field

_MANIFEST = "manifest.json"


def is_manifest(document: Any) -> bool:
    """Unlike a case, it has no `op`, and its inputs are not a list."""
    if not isinstance(document, dict) or document.keys() & {"op", "cases"}:
        return False
    return document.keys() >= {"domain", "name", "outputs"} and isinstance(document.get("inputs", {}), dict)


def is_benchmarks(document: Any, file: Path) -> bool:
    """A bench.json looks like a test.json, but its cases are only timed."""
    cases = document.get("cases") if isinstance(document, dict) else None
    if file.name != "bench.json" or not isinstance(cases, list):
        return False
    return "tunableSpace" in document or any(isinstance(case, dict) and "bench" in case for case in cases)


def manifest_beside(file: Path, max_nesting: int) -> Manifest | None:
    """None if there is no such file, or if it is another tool's."""
    path = file.with_name(_MANIFEST)
    if not path.is_file():
        return None
    try:
        document = json5.parse(path.read_bytes(), max_nesting)
        with naming_the_field():
            return Manifest.model_validate(document) if is_manifest(document) else None
    except InvalidCase as problem:
        raise InvalidCase(_MANIFEST, str(problem)) from None
