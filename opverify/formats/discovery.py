"""Finds the files of a folder that may hold cases."""

from collections.abc import Iterator
from pathlib import Path

from opverify.formats import onnx_folder

JSON_SUFFIXES = (".json", ".jsonc", ".json5")


def files_under(folder: Path) -> Iterator[Path]:
    """Every ONNX model, and every file with `json` in one of its suffixes."""
    data_sets = onnx_folder.data_sets(folder)
    children = [child for child in sorted(folder.iterdir()) if not _is_hidden(child) and child not in data_sets]
    if data_sets and not any(map(is_model, children)):
        # Reading it will say that it is missing.
        yield folder / onnx_folder.MODEL
    for child in children:
        if child.is_dir():
            leads_back_up = folder.resolve().is_relative_to(child.resolve())
            if not leads_back_up:
                yield from files_under(child)
        elif is_model(child) or any("json" in suffix.lower() for suffix in child.suffixes):
            yield child


def is_model(file: Path) -> bool:
    return file.suffix.lower() == ".onnx"


def _is_hidden(path: Path) -> bool:
    return path.name.startswith(".") or path.name == "node_modules"
