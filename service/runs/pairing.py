"""Finds each case of one set of results in an earlier set.

A wrong pair would let a new failure pass for a known one, so a case that cannot be identified stays unpaired.
"""

import os.path
from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Sequence

from opverify.formats.selection import is_unnamed
from opverify.types.run import Change, Result

_CLUES = ("name and content", "content", "name and file", "name")
"""Tried in this order, each on the results that are still unpaired."""


def pair(before: Sequence[Result], after: Sequence[Result]) -> list[Change]:
    """One Change for each result of `after`, then one for each of `before` that has no partner."""
    sides = before, after
    # With one device on each side the devices are what is compared, so they do not identify a case.
    by_device = any(len({_column(result) for result in side} - {None}) > 1 for side in sides)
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


def _column(result: Result) -> str | None:
    """Which of several like hosts gets a case is chance, so they count as one device."""
    return result.device_kind if result.host else result.device


def _identities(results: Sequence[Result], by_device: bool, by_content: bool) -> list[dict[str, Hashable]]:
    """For each result, the clues that may identify it."""
    scopes = [(result.op, _column(result) if by_device else None) for result in results]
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
