"""Shrinks a failing case: its lengths by bisection, and its other choices with Hypothesis."""

import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from hypothesis import HealthCheck, Phase, Verbosity, configuration, given, settings
from hypothesis import strategies as st
from hypothesis.internal.conjecture.providers import AVAILABLE_PROVIDERS, HypothesisProvider

from opverify.oracle.generation.generator import SIZES, Excluded
from opverify.service.hunt.draft import Draft, Drawn, Only, draw
from opverify.service.hunt.groups import elements
from opverify.service.hunt.search import Attempt, Judge
from opverify.service.hunt.steering import Steering
from opverify.types.verdict import Verdict

# Hypothesis may pass through somewhat larger cases, but not through those that would use up its time.
_DETOUR_ELEMENTS = 100_000


class _StillFails(Exception):
    pass


def _replaying(choices: list[int]) -> type[HypothesisProvider]:
    """A backend whose first case is the known failure. Hypothesis then shrinks that as any other."""

    class Replay(HypothesisProvider):
        left = iter(choices)

        def draw_integer(self, min_value: int | None = None, max_value: int | None = None, **_: Any) -> int:
            return next(self.left, min_value or 0)

    return Replay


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
        # Hypothesis takes hundreds of steps, which a big case cannot afford until its lengths have come down.
        if self._redraw(self._best.draft).generator.is_big:
            self._shrink_lengths()
        self._shrink_choices()
        self._shrink_lengths()
        return self._best

    def _redraw(self, draft: Draft) -> Drawn:
        return draw(self._op, self._only, draft, lambda low, high: low)

    def _still_fails(self, drawn: Drawn) -> bool:
        if (key := drawn.case.model_dump_json()) not in self._verdicts:
            # Once the time is up nothing new fails, and Hypothesis soon runs out of ideas.
            if time.monotonic() >= self._deadline:
                return False
            self._verdicts[key] = self._judge(drawn.case)
        if not self._keeps(self._verdicts[key]):
            return False
        attempt = Attempt(drawn.case, self._verdicts[key], drawn.draft)
        self._best = min(attempt, self._best, key=lambda each: elements(each.case))
        return True

    def _shrink_lengths(self) -> None:
        """Most lengths do not matter. Setting those to 1 first makes the bisection of the others cheap."""
        for bisects in (False, True):
            lengths = self._redraw(self._best.draft).generator.lengths
            # Some lengths are drawn from others, and would grow as those shrink.
            self._best = replace(self._best, draft=replace(self._best.draft, lengths=dict(enumerate(lengths))))
            for place, length in sorted(enumerate(lengths), key=lambda each: -each[1]):
                if bisects:
                    self._bisect(place, length)
                elif length > 1:
                    self._fails_with_length(place, 1)

    def _bisect(self, place: int, failing: int) -> None:
        passing = 1
        while failing - passing > 1:
            middle = (passing + failing) // 2
            if self._fails_with_length(place, middle):
                failing = middle
            else:
                passing = middle

    def _fails_with_length(self, place: int, length: int) -> bool:
        if time.monotonic() >= self._deadline:
            return False
        try:
            drawn = self._redraw(self._best.draft.with_length(place, length))
        except Excluded:
            return False
        repaired = self._steering.repair(drawn) if self._steering else drawn
        if repaired is None or elements(repaired.case) > elements(self._best.case):
            return False
        return self._still_fails(repaired)

    def _shrink_choices(self) -> None:
        sizes, start = [size for size in SIZES if size in self._only.get("size", SIZES)], self._best.draft
        AVAILABLE_PROVIDERS["opverify"] = _replaying(
            [sizes.index(start.size)] * (len(sizes) > 1) + list(start.choices.values())
        )

        @settings(
            backend="opverify",
            database=None,
            deadline=None,
            # Hypothesis always begins with the simplest case of all.
            max_examples=2,
            phases=[Phase.generate, Phase.shrink],
            suppress_health_check=list(HealthCheck),
            verbosity=Verbosity.quiet,
            report_multiple_bugs=False,
        )
        @given(st.data())
        def fails(data: st.DataObject) -> None:
            def integer(low: int, high: int) -> int:
                return low if low == high else data.draw(st.integers(low, high))

            size = sizes[integer(0, len(sizes) - 1)]
            try:
                drawn = draw(self._op, self._only, replace(start, size=size, choices={}), integer)
            except Excluded:
                return
            if elements(drawn.case) <= most_elements and self._still_fails(drawn):
                raise _StillFails

        most_elements = elements(self._best.case) + _DETOUR_ELEMENTS
        with tempfile.TemporaryDirectory() as scratch, suppress(_StillFails):
            # Or it would leave a .hypothesis folder wherever the user happens to be.
            configuration.set_hypothesis_home_dir(scratch)
            try:
                fails()
            finally:
                configuration.set_hypothesis_home_dir(None)
