"""Shrinks a failing case by drawing it again with shorter lengths and lower choices."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import combinations, permutations

from opverify.oracle.generation.generator import SIZES, Excluded
from opverify.service.hunt.draft import ChoiceKey, Draft, Drawn, Only, draw
from opverify.service.hunt.groups import elements
from opverify.service.hunt.search import Attempt, Judge
from opverify.service.hunt.steering import Steering
from opverify.types.verdict import Verdict

# Choices with at most this many lower values pick from a list, in which any entry may fail. Others are bisected.
_MOST_TRIED_IN_TURN = 16
_MOST_RAISED = 3


def _complexity(attempt: Attempt | Drawn) -> tuple[int, int, int, list[int]]:
    """Every change of choices that is kept lowers this, so shrinking ends."""
    draft = attempt.draft
    return elements(attempt.case), SIZES.index(draft.size), len(draft.choices), list(draft.choices.values())


def _bisect(passing: int, failing: int, fails: Callable[[int], bool]) -> None:
    """Closes in on the lowest value that `fails`, which itself keeps what it finds."""
    while failing - passing > 1:
        middle = (passing + failing) // 2
        if fails(middle):
            failing = middle
        else:
            passing = middle


class Shrinker:
    """Finds the smallest case, before the deadline, whose verdict `keeps` accepts."""

    def __init__(
        self,
        start: Attempt,
        only: Only,
        judge: Judge,
        keeps: Callable[[Verdict], bool],
        deadline: float,
        steering: Steering | None = None,
    ) -> None:
        self._best, self._op, self._only, self._steering = start, start.case.op, only, steering
        self._judge, self._keeps, self._deadline = judge, keeps, deadline
        # Unused draws, such as the seed of a ramp, make many choices give one case.
        self._verdicts = {start.case.model_dump_json(): start.verdict}

    def shrink(self) -> Attempt:
        # The choices take many steps, which a big case cannot afford until its lengths have come down.
        if self._redraw(self._best.draft).generator.is_big:
            self._shrink_lengths()
        self._shrink_choices()
        self._shrink_lengths()
        return self._best

    def _redraw(self, draft: Draft) -> Drawn:
        """A choice that the draft lacks takes its lowest value."""
        return draw(self._op, self._only, draft, lambda low, high: low)

    def _try_redraw(self, draft: Draft) -> Drawn | None:
        """None if the restrictions rule the draft out, or the time is up."""
        if time.monotonic() >= self._deadline:
            return None
        try:
            return self._redraw(draft)
        except Excluded:
            return None

    def _adopt_if_failing(self, drawn: Drawn) -> bool:
        key = drawn.case.model_dump_json()
        if key not in self._verdicts:
            self._verdicts[key] = self._judge(drawn.case)
        if not self._keeps(self._verdicts[key]):
            return False
        self._best = Attempt(drawn.case, self._verdicts[key], drawn.draft)
        return True

    def _shrink_lengths(self) -> None:
        """Most lengths do not matter. Setting those to 1 first makes the bisection of the others cheap."""
        for place, length in self._pin_lengths():
            if length > 1:
                self._try_length(place, 1)
        for place, length in self._pin_lengths():
            _bisect(1, length, partial(self._try_length, place))

    def _pin_lengths(self) -> list[tuple[int, int]]:
        """Each length after its place, the longest first. Unpinned, some would grow as others shrink."""
        lengths = dict(enumerate(self._redraw(self._best.draft).generator.lengths))
        self._best = replace(self._best, draft=replace(self._best.draft, lengths=lengths))
        return sorted(lengths.items(), key=lambda each: -each[1])

    def _try_length(self, place: int, length: int) -> bool:
        drawn = self._try_redraw(self._best.draft.with_length(place, length))
        if drawn and self._steering:
            drawn = self._steering.repair(drawn)
        if drawn is None or elements(drawn.case) > elements(self._best.case):
            return False
        return self._adopt_if_failing(drawn)

    def _shrink_choices(self) -> None:
        """Goes round until nothing helps. Changes of several choices are many, so they wait until single ones fail."""
        while True:
            before = self._best
            self._lower_size()
            for key in self._best.draft.choices:
                self._lower_choice(key)
            if self._best is before and not any(map(self._try_draft, _joint_changes(before.draft))):
                return

    def _try_draft(self, draft: Draft) -> bool:
        drawn = self._try_redraw(draft)
        return drawn is not None and _complexity(drawn) < _complexity(self._best) and self._adopt_if_failing(drawn)

    def _lower_size(self) -> None:
        draft = self._best.draft
        for size in SIZES[: SIZES.index(draft.size)]:
            if size in self._only.get("size", SIZES) and self._try_draft(replace(draft, size=size)):
                return

    def _lower_choice(self, key: ChoiceKey) -> None:
        def try_value(value: int) -> bool:
            return self._try_draft(self._best.draft.with_choices({key: value}))

        # An earlier step may have removed this choice.
        current = self._best.draft.choices.get(key, key.low)
        if current - key.low <= _MOST_TRIED_IN_TURN:
            for value in range(key.low, current):
                if try_value(value):
                    return
        elif not try_value(key.low):
            _bisect(key.low, current, try_value)


def _joint_changes(draft: Draft) -> Iterator[Draft]:
    """Changes that help only together, as when a rank goes down and the axis that matters must stay."""
    choices = draft.choices
    lowerable = [key for key, value in choices.items() if value > key.low]
    for first, second in combinations(choices, 2):
        if first.range == second.range and choices[first] > choices[second]:
            yield draft.with_choices({first: choices[second], second: choices[first]})
    for first, second in permutations(choices, 2):
        # One axis may get shorter only if another gets longer.
        if first.range == second.range and first in lowerable:
            for raised in range(choices[second] + 1, min(choices[second] + _MOST_RAISED, second.high) + 1):
                yield draft.with_choices({first: choices[first] - 1, second: raised})
    for first, second in combinations(lowerable, 2):
        yield draft.with_choices({first: first.low, second: second.low})
        yield draft.with_choices({first: choices[first] - 1, second: choices[second] - 1})
