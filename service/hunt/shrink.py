"""Shrinks a failing case with Hypothesis."""

import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from hypothesis import HealthCheck, Phase, Verbosity, configuration, given, settings
from hypothesis import strategies as st
from hypothesis.internal.conjecture.providers import AVAILABLE_PROVIDERS, HypothesisProvider

from opverify.verdict import Verdict
from oracle.dice import SIZES, Excluded
from service.hunt.groups import elements
from service.hunt.search import Attempt, Judge, Only, draw


class _StillFails(Exception):
    pass


def _replaying(choices: list[int]) -> type[HypothesisProvider]:
    """A backend whose first case is the known failure. Hypothesis then shrinks that as any other."""

    class Replay(HypothesisProvider):
        left = iter(choices)

        def draw_integer(self, min_value: int | None = None, max_value: int | None = None, **_: Any) -> int:
            return next(self.left, min_value or 0)

    return Replay


def shrink(
    start: Attempt, op: str, only: Only, judge: Judge, keeps: Callable[[Verdict], bool], deadline: float
) -> Attempt:
    """The smallest case found before the deadline whose verdict `keeps` accepts."""
    sizes = [size for size in SIZES if size in only.get("size", SIZES)]
    best = start
    # Unused draws, such as the seed of a ramp, make many choices give one case.
    verdicts = {start.case.model_dump_json(): start.verdict}
    AVAILABLE_PROVIDERS["opverify"] = _replaying([sizes.index(start.size)] * (len(sizes) > 1) + start.choices)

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
        nonlocal best

        def integer(low: int, high: int) -> int:
            return low if low == high else data.draw(st.integers(low, high))

        size = sizes[integer(0, len(sizes) - 1)]
        try:
            case, _ = draw(op, only, size, integer)
        except Excluded:
            return
        if (key := case.model_dump_json()) not in verdicts:
            # Once the time is up nothing new fails, and Hypothesis soon runs out of ideas.
            verdicts[key] = judge(case) if time.monotonic() < deadline else Verdict(status="pass")
        if keeps(verdicts[key]):
            best = min(Attempt(case, verdicts[key], [], size), best, key=elements)
            raise _StillFails

    with tempfile.TemporaryDirectory() as scratch, suppress(_StillFails):
        # Or it would leave a .hypothesis folder wherever the user happens to be.
        configuration.set_hypothesis_home_dir(scratch)
        try:
            fails()
        finally:
            configuration.set_hypothesis_home_dir(None)
    return best
