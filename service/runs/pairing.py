"""Finds each case of one set of results in an earlier set.

A wrong pair would let a new failure pass for a known one, so a case that cannot be identified stays unpaired.
"""

import os.path
import re
from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Sequence
from itertools import product

from opverify.errors import NoHost
from opverify.formats.selection import is_unnamed
from opverify.types.device import BASELINE_SUFFIX
from opverify.types.run import Change, Result

_CLUES = ("name and content", "content", "name and file", "name")
"""Tried in this order, each on the results that are still unpaired."""


def pair(before: Sequence[Result], after: Sequence[Result]) -> list[Change]:
    """A Change for each result of `after`, and one for each of `before` that has no partner.

    A device is paired with itself. If one side has just one device, which the other lacks, the devices are what is
    compared, and it is paired with each of the other's.
    """
    earlier, later = _by_column(before), _by_column(after)
    if earlier.keys() & later.keys() or min(len(earlier), len(later)) != 1:
        return _pair(before, after, by_device=max(len(earlier), len(later)) > 1)
    if len(earlier) == len(later):
        return _pair(before, after, by_device=False)
    # A case that could not be read has no device.
    old_unread, new_unread = ([each for each in side if not each.device] for side in (before, after))
    sides = [*product(earlier.values(), later.values()), (old_unread, new_unread)]
    return [change for old, new in sides for change in _pair(old, new, by_device=False)]


def column_of(result: Result) -> str | None:
    """The result's device. Which of several like hosts gets a case is chance, so they count as one, named by kind."""
    if not (result.host and result.device and result.device_kind):
        return result.device
    adapter = re.compile(rf"{re.escape(result.host)}/gpu\d+({BASELINE_SUFFIX})?$")
    if found := adapter.search(result.device):
        return result.device[: found.start()] + result.device_kind
    return f"{result.device.removeprefix(f'{result.host}/')} on {result.device_kind}"


def has_run(result: Result) -> bool:
    """A case that waits, or for which no host was left, says nothing of its device."""
    return result.status is not None and result.code != NoHost.code


def _by_column(results: Sequence[Result]) -> dict[str, list[Result]]:
    columns = defaultdict(list)
    for result in results:
        if column := column_of(result):
            columns[column].append(result)
    return columns


def _pair(before: Sequence[Result], after: Sequence[Result], by_device: bool) -> list[Change]:
    sides = before, after
    # Older reports and stores have no digests.
    by_content = all(any(result.case_digest for result in side) for side in sides)
    unpaired_before = dict(enumerate(_identities(before, by_device, by_content)))
    unpaired_after = dict(enumerate(_identities(after, by_device, by_content)))
    partners: dict[int, Result] = {}
    for clue in _CLUES:
        offered: dict[Hashable, deque[int]] = defaultdict(deque)
        for old, identity in unpaired_before.items():
            if clue in identity:
                offered[identity[clue]].append(old)
        for new, identity in list(unpaired_after.items()):
            if clue in identity and offered[identity[clue]]:
                old = offered[identity[clue]].popleft()
                partners[new] = before[old]
                del unpaired_before[old], unpaired_after[new]
    paired = [Change(before=partners.get(new), after=result) for new, result in enumerate(after)]
    return paired + [Change(before=before[old], after=None) for old in unpaired_before]


def _identities(results: Sequence[Result], by_device: bool, by_content: bool) -> list[dict[str, Hashable]]:
    """For each result, the clues that may identify it."""
    scopes = [(result.op, column_of(result) if by_device else None) for result in results]
    names = [(scope, result.name) for scope, result in zip(scopes, results, strict=True)]
    files = [os.path.realpath(result.file) if result.file else None for result in results]
    places = list(zip(names, files, strict=True))
    count_by_name, count_by_place = Counter(names), Counter(places)
    identities = []
    for result, scope, name, place in zip(results, scopes, names, places, strict=True):
        digest = result.case_digest if by_content else None
        is_named = not is_unnamed(result.name, result.file)
        identity: dict[str, Hashable] = {}
        if digest is None:
            # Cases of one name in one file are paired in order, so their number must be the same on both sides.
            identity["name and file"] = place, count_by_place[place]
            if is_named and count_by_name[name] == 1:
                identity["name"] = name
        else:
            identity["name and content"] = name, digest
            if not is_named:
                identity["content"] = scope, digest
            elif count_by_place[place] == 1:
                identity["name and file"] = place, 1
        identities.append(identity)
    return identities
