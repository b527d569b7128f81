"""What changed between two sets of results: two runs, or a baseline file and a check."""

from collections import Counter
from collections.abc import Sequence

from opverify.run import Change, Result, RunDifference

# Below either figure a change in kernel time is as likely to be noise.
_SLOWER_RATIO = 1.25
_SLOWER_MICROSECONDS = 10.0


def difference(before: Sequence[Result], after: Sequence[Result], strict: bool = False) -> RunDifference:
    """With `strict`, `ambiguous` counts as failing."""

    def fails(result: Result) -> bool:
        return result.status != "pass" if strict else not result.ok

    # With one device on each side the devices are what is compared, so they are no part of the key.
    by_device = any(len({result.device for result in side} - {None}) > 1 for side in (before, after))
    earlier, found = _keyed(before, by_device), RunDifference()
    for key, new in _keyed(after, by_device).items():
        old = earlier.pop(key, None)
        change = Change(before=old, after=new)
        if fails(new):
            # Going from refusing a case to answering it wrongly is a regression too.
            is_known = old is not None and fails(old) and (old.status == new.status or old.status == "fail")
            (found.still_failing if is_known else found.newly_failing).append(change)
        elif old is not None and fails(old):
            found.fixed.append(change)
        elif old is not None and old.timing and new.timing:
            was, now = old.timing.kernel_us, new.timing.kernel_us
            if now > max(was * _SLOWER_RATIO, was + _SLOWER_MICROSECONDS):
                found.slower.append(change)
    found.missing = [Change(before=old, after=None) for old in earlier.values()]
    return found


def _keyed(results: Sequence[Result], by_device: bool) -> dict[tuple[object, ...], Result]:
    """Cases of the same name are told apart by their order."""
    seen: Counter[tuple[object, ...]] = Counter()
    keyed: dict[tuple[object, ...], Result] = {}
    for result in results:
        identity = (result.op, result.name, result.device if by_device else None)
        seen[identity] += 1
        if result.status is not None:
            keyed[*identity, seen[identity]] = result
    return keyed
