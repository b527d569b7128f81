"""Finds a few readings that explain an output, in a number of trials that is polynomial in the open questions."""

from collections.abc import Callable, Collection, Iterator
from functools import partial
from itertools import combinations

from opverify.errors import InvalidCase
from opverify.oracle.core.node import Node
from opverify.oracle.core.operator import Operator
from opverify.oracle.core.readings import READINGS, Concern, Reading

Readings = frozenset[Reading]
Test = Callable[[Operator], bool]


def explaining(
    operator: Operator, fits: Test, ruled_out: Collection[Reading] = (), may_fit: Test | None = None
) -> Readings:
    """Further readings under which `fits` holds, none of which can be spared. Empty if there are none.

    Only the readings that the operator has asked about are tried. `may_fit` is a quick test that holds wherever
    `fits` does. The search then goes by it first, so that mostly only its result is tested in full.
    """
    results: dict[Readings, bool] = {frozenset(): False}
    explains = partial(_tried, operator, fits, results)
    if may_fit is not None:
        guesses = dict(results)
        guess = _search(operator.node, partial(_tried, operator, may_fit, guesses), ruled_out)
        if explains(guess):
            return guess
        results |= {readings: False for readings, is_possible in guesses.items() if not is_possible}
    return _search(operator.node, explains, ruled_out)


def _tried(operator: Operator, test: Test, results: dict[Readings, bool], readings: Readings) -> bool:
    if readings not in results:
        try:
            results[readings] = test(operator.under(readings))
        except InvalidCase:
            results[readings] = False
    return results[readings]


def _search(node: Node, explains: Callable[[Readings], bool], ruled_out: Collection[Reading]) -> Readings:
    def open_questions() -> list[Reading]:
        """Readings about meaning come first, because they excuse without conditions."""
        asked = node.open_questions - node.readings - set(ruled_out)
        return sorted((each for each in READINGS.values() if each in asked), key=lambda each: each.concern)

    # Trying one reading can open another question, so the search goes on until no new one comes up.
    searched: list[Reading] = []
    while (questions := open_questions()) != searched:
        for readings in _combinations(questions):
            if explains(readings):
                return _pared_down(readings, questions, explains)
        searched = questions
    return frozenset()


def _combinations(questions: list[Reading]) -> Iterator[Readings]:
    """The sets of readings worth trying.

    A reading about meaning replaces the answer, so subsets of those are tried. The others only widen what is
    accepted, so they are all taken together.
    """
    meanings = [each for each in questions if each.concern is Concern.MEANING]
    widening = frozenset(questions) - set(meanings)
    for meaning in meanings:
        yield frozenset([meaning])
    # The smallest subsets and the largest. Up to five questions of meaning, that is all of them.
    count = len(meanings)
    for size in range(count + 1):
        if size <= 2 or size >= count - 2:
            for subset in combinations(meanings, size):
                yield widening | set(subset)


def _pared_down(found: Readings, questions: list[Reading], explains: Callable[[Readings], bool]) -> Readings:
    """One of `found` if that is enough; otherwise `found` without those that can be spared, the last ones first."""
    members = [each for each in questions if each in found]
    for reading in members:
        alone = frozenset([reading])
        if explains(alone):
            return alone
    for reading in reversed(members):
        if explains(found - {reading}):
            found -= {reading}
    return found
