"""What changed between two sets of results: two runs, or a baseline file and a check."""

from collections.abc import Sequence

from opverify.service.runs.pairing import pair
from opverify.types.run import Result, RunDifference

# Below either figure a change in kernel time is as likely to be noise.
_SLOWER_RATIO = 1.25
_SLOWER_MICROSECONDS = 10.0


def difference(before: Sequence[Result], after: Sequence[Result], strict: bool = False) -> RunDifference:
    """With `strict`, `ambiguous` counts as failing."""

    def fails(result: Result) -> bool:
        return result.status != "pass" if strict else not result.ok

    found = RunDifference()
    for change in pair(_finished(before), _finished(after)):
        old, new = change.before, change.after
        if new is None:
            found.missing.append(change)
        elif fails(new):
            # Going from refusing a case to answering it wrongly is a regression too.
            if old is not None and fails(old) and old.status in (new.status, "fail"):
                found.still_failing.append(change)
            else:
                found.newly_failing.append(change)
        elif old is not None and fails(old):
            found.fixed.append(change)
        elif old is not None and is_slower(old, new):
            found.slower.append(change)
    return found


def is_slower(old: Result, new: Result) -> bool:
    # A software adapter's time follows whatever else the processor is doing.
    if old.timing is None or new.timing is None or old.software or new.software:
        return False
    was, now = old.timing.kernel_us, new.timing.kernel_us
    return now > max(was * _SLOWER_RATIO, was + _SLOWER_MICROSECONDS)


def _finished(results: Sequence[Result]) -> list[Result]:
    return [result for result in results if result.status is not None]
