"""Finds a few readings that explain an output, in a number of trials that is polynomial in the open questions."""

from collections.abc import Callable, Collection, Iterator
from itertools import combinations

from opverify.errors import InvalidCase
from opverify.oracle.core.operator import Operator
from opverify.oracle.core.readings import READINGS, Concern, Reading

Readings = frozenset[Reading]


def explaining(operator: Operator, fits: Callable[[Operator], bool], ruled_out: Collection[Reading] = ()) -> Readings:
    """Further readings under which `fits` holds, none of which can be spared. Empty if there are none."""
    node = operator.node
    results: dict[Readings, bool] = {frozenset(): False}

    def explains(readings: Readings) -> bool:
        if readings not in results:
            try:
                results[readings] = fits(operator.under(readings))
            except InvalidCase:
                results[readings] = False
        return results[readings]

    def open_questions() -> list[Reading]:
        """Those that excuse the most readily come first."""
        asked = node.open_questions - node.readings - set(ruled_out)
        return sorted((each for each in READINGS.values() if each in asked), key=lambda each: each.concern)

    # Trying one reading can open another question, so the search goes on until no new one comes up.
    questions: list[Reading] = []
    while questions != (questions := open_questions()):
        if (found := next(filter(explains, _trials(questions)), None)) is not None:
            return _pared(found, questions, explains)
    return frozenset()


def _trials(questions: list[Reading]) -> Iterator[Readings]:
    """A reading about meaning replaces the answer, so those are combined. The others only widen it, and go together."""
    meanings = [each for each in questions if each.concern is Concern.MEANING]
    widening = frozenset(questions) - set(meanings)
    yield from (frozenset([each]) for each in meanings)
    # Up to five questions of meaning, these are all of the subsets.
    for size in sorted({0, 1, 2, len(meanings) - 2, len(meanings) - 1, len(meanings)} - {-1, -2}):
        yield from (widening | set(some) for some in combinations(meanings, size))


def _pared(found: Readings, questions: list[Reading], explains: Callable[[Readings], bool]) -> Readings:
    members = [each for each in questions if each in found]
    for reading in members:
        if explains(alone := frozenset([reading])):
            return alone
    for reading in reversed(members):
        if explains(found - {reading}):
            found -= {reading}
    return found
