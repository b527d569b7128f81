"""Keeps a command's reports from overwriting what it reads, or each other."""

import os.path
from argparse import Namespace
from collections.abc import Iterable
from itertools import combinations
from pathlib import Path

from opverify.errors import InvalidCase


def refuse_overwriting(options: Namespace, inputs: Iterable[Path], role: str) -> None:
    """Raises if a report would be written to one of `inputs`. `role` says what those are."""
    for file in inputs:
        for flag, report in _report_files(options).items():
            if _is_same_file(report, file):
                raise InvalidCase(flag, f"{report} is also {role}; write the report to another file")


def refuse_shared_files(options: Namespace) -> None:
    for (first, file), (second, other) in combinations(_report_files(options).items(), 2):
        if _is_same_file(file, other):
            raise InvalidCase(second, f"{other} is also the file of {first}; write the report to another file")


def _report_files(options: Namespace) -> dict[str, Path]:
    files = {"--json": options.json, "--junit": options.junit, "--markdown": options.markdown}
    return {flag: file for flag, file in files.items() if file is not None}


def _is_same_file(first: Path, second: Path) -> bool:
    """Under any spelling or link. A device or a pipe, such as /dev/stdout, holds nothing that could be lost."""
    first, second = _followed(first), _followed(second)
    if first.exists() and second.exists():
        return first.is_file() and first.samefile(second)
    return first == second


def _followed(path: Path) -> Path:
    """Where writing to `path` would go, even through a link whose target does not exist yet."""
    return path if path.exists() else Path(os.path.realpath(path))
