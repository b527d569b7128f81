"""Finds case files and reads each in its own format."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyjson5

from opverify.case import Case
from opverify.errors import InvalidCase, LimitExceeded
from opverify.formats import native, onnx_folder, ort_web, test_json
from opverify.formats.entry import Entry
from opverify.schemas import plain_name

__all__ = ["MAX_NESTING", "Collection", "Entry", "collect", "fixtures_folder", "load_cases", "read_text"]

MAX_NESTING = 32


class _NoCases(InvalidCase):
    """Well-formed JSON that is about something else."""


@dataclass
class Collection:
    entries: list[Entry] = field(default_factory=list)
    ignored: list[Path] = field(default_factory=list)
    """JSON files met in a folder that hold something other than cases."""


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
    return cases


def collect(paths: Iterable[Path], op: str | None = None, max_nesting: int = MAX_NESTING) -> Collection:
    """Every case under `paths`, readable or not. `op` filters them, and names an operator a file omits."""
    found = Collection()
    for path in paths:
        for file in _case_files(path):
            try:
                found.entries += _read_file(file, op, max_nesting)
            except InvalidCase as problem:
                if isinstance(problem, _NoCases) and file != path:
                    found.ignored.append(file)
                else:
                    found.entries.append(Entry(file, file.name, "", problem))
    if op is not None:
        wanted = plain_name(op).lower()
        found.entries = [entry for entry in found.entries if entry.op.lower() in (wanted, "")]
    return found


def read_text(content: bytes, file: Path, op: str | None = None, max_nesting: int = MAX_NESTING) -> list[Entry]:
    """The cases in the bytes of a JSON or JSONC file, which is told by its structure, not by its name."""
    document = _parse(content, max_nesting)
    if isinstance(document, list) and any(isinstance(each, dict) and "operator" in each for each in document):
        return ort_web.read(document, file)
    if isinstance(document, list) and any(isinstance(each, dict) and "inputs" in each for each in document):
        return native.read({"cases": document}, file)
    if not isinstance(document, dict) or not document.keys() & {"cases", "op", "inputs"}:
        raise _NoCases("", "the file holds no case: expected a case, {'cases': [...]} or a list of groups")
    cases = document.get("cases")
    if isinstance(cases, list) and any(isinstance(c, dict) and isinstance(c.get("inputs"), dict) for c in cases):
        return test_json.read(document, file, op)
    return native.read(document, file)


def _parse(content: bytes, max_nesting: int) -> Any:
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as problem:
        raise InvalidCase("", f"not UTF-8 text (byte {problem.start}); save the file as UTF-8") from None
    try:
        return pyjson5.decode(text, maxdepth=max_nesting)
    except pyjson5.Json5NestingTooDeep:
        raise LimitExceeded("", f"its nesting is above the limit of {max_nesting} levels (max_nesting)") from None
    except pyjson5.Json5Exception as problem:
        message = str(problem.message)
        _, near, rest = message.partition(" near ")
        offset = rest.split(",")[0]
        line = f"line {text.count(chr(10), 0, int(offset)) + 1}" if near and offset.isdigit() else ""
        raise InvalidCase(line, f"not valid JSON: {message}") from None


def _case_files(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
    elif (path / onnx_folder.MODEL).is_file() and onnx_folder.data_sets(path):
        yield path / onnx_folder.MODEL
    else:
        for child in sorted(path.iterdir()):
            if child.name.startswith(".") or child.name == "node_modules":
                continue
            if child.is_dir():
                if not path.resolve().is_relative_to(child.resolve()):
                    yield from _case_files(child)
            elif child.suffix.lower() in (".json", ".jsonc"):
                yield child


def _read_file(file: Path, op: str | None, max_nesting: int) -> list[Entry]:
    try:
        return onnx_folder.read(file) if file.suffix == ".onnx" else read_text(file.read_bytes(), file, op, max_nesting)
    except OSError as problem:
        raise InvalidCase("", f"cannot be read: {problem.strerror}") from None
