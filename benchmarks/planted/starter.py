"""A fault in a starter kernel: a few edits that a kernel's author could really make."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from opverify.service.candidates.starting_files import STARTERS


@dataclass(frozen=True)
class EditedStarter:
    op: str
    name: str
    cause: str | None
    """What a right diagnosis says; None where opverify has no name for it."""
    edits: tuple[str, ...]
    """Old text, new text, old text, ..."""

    def plant(self, folder: Path) -> Path:
        shutil.copytree(STARTERS / self.op, folder)
        for old, new in zip(self.edits[::2], self.edits[1::2], strict=True):
            (file,) = (each for each in folder.iterdir() if old in each.read_text())
            file.write_text(file.read_text().replace(old, new))
        return folder


def edited(op: str, name: str, cause: str | None, replacements: Mapping[str, str]) -> EditedStarter:
    """`replacements` maps old text to new, and is applied in order."""
    return EditedStarter(op, name, cause, tuple(chain.from_iterable(replacements.items())))
