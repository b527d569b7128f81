"""opverify's own case files: one case, or {"cases": [...]}."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

from opverify.formats.entry import Entry, read_entry
from opverify.formats.resemblance import is_spelt_like
from opverify.types.base import Strict, naming_the_field
from opverify.types.case import Case


class _File(Strict):
    cases: list[dict[str, Any]]
    note: str | None = None


def read(document: dict[str, Any], file: Path) -> list[Entry]:
    if not any(is_spelt_like(key, ["cases"]) for key in document):
        return [read_entry(file, document.get("name") or file.stem, _operator(document), lambda: document)]
    with naming_the_field():
        cases = _File.model_validate(document).cases
    return [
        read_entry(file, case.get("name") or f"{file.stem}[{position}]", _operator(case), partial(dict, case))
        for position, case in enumerate(cases)
    ]


def _operator(case: dict[str, Any]) -> str:
    """As far as it can be told of a case that may be invalid."""
    op, domain = str(case.get("op") or ""), case.get("domain")
    return f"{domain}.{op}" if domain and op and "." not in op else op


def write(cases: Iterable[Case]) -> str:
    """The text of a case file, one case a line."""
    lines = ",\n".join(case.model_dump_json(exclude_defaults=True) for case in cases)
    return f'{{"cases": [\n{lines}\n]}}\n'
