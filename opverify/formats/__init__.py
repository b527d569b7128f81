"""Finds case files and reads each in its own format."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from opverify.errors import InvalidCase, unknown
from opverify.formats import hugging_face, json5, native, onnx_folder, ort_web
from opverify.formats.discovery import JSON_SUFFIXES, files_under, is_model
from opverify.formats.entry import Entry
from opverify.formats.resemblance import holds_cases
from opverify.formats.selection import is_operator, may_be_operator
from opverify.spec.schemas import versions
from opverify.types.case import Case

__all__ = ["MAX_NESTING", "Collection", "Entry", "collect", "fixtures_folder", "load_cases", "read_text"]

MAX_NESTING = 32


class _NoCases(InvalidCase):
    """A file that is about something else."""


@dataclass
class Collection:
    entries: list[Entry] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)
    """Every file that holds cases, whether or not the filter kept any."""
    ignored: list[Path] = field(default_factory=list)
    """Files met in a folder that were left out, and folders in which nothing was found."""


def fixtures_folder() -> Path:
    """The bundled fixtures: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parents[1]
    return package / "fixtures" if (package / "fixtures").is_dir() else package.parent / "fixtures"


def load_cases(path: str | Path | None = None, op: str | None = None) -> list[Case]:
    """The cases of a file or folder (default: the bundled fixtures). Raises for one that cannot be read."""
    cases = []
    for entry in collect([fixtures_folder() if path is None else Path(path)], op).entries:
        if isinstance(entry.case, InvalidCase):
            raise type(entry.case)(entry.case.field, f"{entry.case.cause} (in {entry.file}, {entry.name})")
        cases.append(entry.case)
    if op is not None and not cases and not is_operator(op):
        raise InvalidCase("op", unknown("operator", op, versions()))
    return cases


def collect(paths: Iterable[Path], op: str | None = None, max_nesting: int = MAX_NESTING) -> Collection:
    """Every case under `paths`, readable or not. `op` filters them, and names an operator a file omits."""
    found = Collection()
    for path in paths:
        files = list(files_under(path)) if path.is_dir() else [path]
        if not files:
            found.ignored.append(path)
        for file in files:
            try:
                found.entries += _read_file(file, op, max_nesting, was_named=file == path)
            except InvalidCase as problem:
                if isinstance(problem, _NoCases) and file != path:
                    found.ignored.append(file)
                    continue
                found.entries.append(Entry(file, file.name, "", problem))
            found.files.append(file)
    if op is not None:
        found.entries = [entry for entry in found.entries if may_be_operator(entry.op, op)]
    return found


def read_text(
    content: bytes, file: Path, op: str | None = None, max_nesting: int = MAX_NESTING, *, is_on_disk: bool = False
) -> list[Entry]:
    """The cases in the bytes of a JSON, JSONC or JSON5 file, whose format is told by its structure.

    Only for a file that `is_on_disk`, unlike an upload, is a manifest looked for beside it.
    """
    document = json5.parse(content, max_nesting)
    if hugging_face.is_manifest(document) or hugging_face.is_benchmarks(document, file):
        raise _NoCases("", "the file is a kernel's manifest or its benchmarks; its cases are in test.json")
    may_hold_cases = _may_hold_cases(document)
    # A repeated key is harmless in another tool's file, but not where the value that it hides could be a case.
    if may_hold_cases or b"inputs" in content:
        json5.refuse_duplicate_keys(content)
    if not may_hold_cases:
        raise _NoCases("", "the file holds no case: expected a case, {'cases': [...]} or a list of groups")
    if isinstance(document, list):
        if any(isinstance(each, dict) and "operator" in each for each in document):
            return ort_web.read(document, file)
        return native.read({"cases": document}, file)
    if _has_named_inputs(document.get("cases")):
        manifest = hugging_face.manifest_beside(file, max_nesting) if is_on_disk else None
        return hugging_face.read(document, file, op, manifest)
    return native.read(document, file)


def _has_named_inputs(cases: Any) -> bool:
    """Hugging Face's cases map names to inputs, where opverify's own list them."""
    if not isinstance(cases, list):
        return False
    return any(isinstance(case, dict) and isinstance(case.get("inputs"), dict) for case in cases)


def _may_hold_cases(document: Any) -> bool:
    """True for misspelt and misplaced cases too, so that a reader refuses them by name."""
    if isinstance(document, dict):
        has_known_key = any(key.strip().lower() in ("cases", "op", "inputs") for key in document)
    else:
        items = document if isinstance(document, list) else []
        has_known_key = any(isinstance(each, dict) and each.keys() & {"operator", "inputs"} for each in items)
    return has_known_key or holds_cases(document)


def _read_file(file: Path, op: str | None, max_nesting: int, was_named: bool) -> list[Entry]:
    """A file that `was_named` by the user is read whatever its suffix."""
    try:
        if is_model(file):
            if file.is_file() and not onnx_folder.data_sets(file.parent):
                raise _NoCases("", "there is no test_data_set_* folder beside the model")
            return onnx_folder.read(file)
        suffix = file.suffix.lower()
        is_set_aside = "json" not in suffix or suffix.endswith("~")
        if is_set_aside and not was_named:
            raise _NoCases("", "the file is a backup or an archive, as case.json.bak is")
        content = file.read_bytes()
        if not was_named and suffix not in JSON_SUFFIXES and b"inputs" not in content:
            raise _NoCases("", "the file is in a relative of JSON, such as JSON Lines, and mentions no inputs")
        return read_text(content, file, op, max_nesting, is_on_disk=True)
    except OSError as problem:
        raise InvalidCase("", f"cannot be read: {problem.strerror}") from None
