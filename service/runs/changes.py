"""Sorts every difference between two runs by its kind, for a reader. difference.py decides what fails a check."""

from collections.abc import Sequence

from opverify.service.runs.difference import is_slower
from opverify.service.runs.pairing import column_of, has_run, pair
from opverify.types.run import ChangeKind, Result, RunChanges

_FAILING = ("fail", "error")


def changes(
    before: Sequence[Result], after: Sequence[Result], before_column: str | None, after_column: str | None
) -> RunChanges:
    """Where a column is given, only that side's results in it are compared."""
    found = RunChanges(before_columns=_columns(before), after_columns=_columns(after))
    for change in pair(_ran_in(before, before_column), _ran_in(after, after_column)):
        old, new = change.before, change.after
        if kind := _kind(old, new):
            found.changes.setdefault(kind, []).append(change)
        else:
            found.unchanged += 1
        if old and new and old.timing and new.timing and (old.software or new.software):
            found.timed_in_software += 1
    return found


def _kind(old: Result | None, new: Result | None) -> ChangeKind | None:
    if new is None:
        return "missing"
    if old is None:
        return "failing_without_earlier" if new.status in _FAILING else "added"
    if new.status in _FAILING:
        return "still_failing" if old.status in (new.status, "fail") else "newly_failing"
    if new.status == "unsupported":
        return None if old.status == "unsupported" else "newly_unsupported"
    if not old.ok:
        return "fixed" if old.status in _FAILING else "newly_supported"
    if old.status != new.status:
        return "newly_ambiguous" if new.status == "ambiguous" else "no_longer_ambiguous"
    if set(old.readings) != set(new.readings):
        return "other_reading"
    return "slower" if is_slower(old, new) else None


def _columns(results: Sequence[Result]) -> list[str]:
    return sorted({column for result in results if has_run(result) and (column := column_of(result))})


def _ran_in(results: Sequence[Result], column: str | None) -> list[Result]:
    return [result for result in results if has_run(result) and column in (None, column_of(result))]
