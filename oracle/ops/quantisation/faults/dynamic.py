"""How DynamicQuantizeLinear kernels go wrong."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from opverify.oracle.judging.diagnosis.scanning import pieces
from opverify.oracle.judging.diagnosis.trial import Suspect, Trial, has_type, suspects_of
from opverify.oracle.ops.quantisation.dynamic import HIGHEST_LEVEL, DynamicQuantizeLinear
from opverify.oracle.ops.quantisation.faults.quantize import ROUNDINGS
from opverify.types.dtypes import Array

_SCALE_SHARE = 1e-5
"""A scale within this share of the predicted one counts as the same."""
_PARTS = (64, 256, 1024, 4096, 65535 * 64, 65535 * 256)
"""The elements that one workgroup, or one row of workgroups, usually covers."""


@dataclass(frozen=True)
class _Recipe:
    """One way to compute the three outputs."""

    low: float
    high: float
    steps: int = HIGHEST_LEVEL
    round_zero: Callable[[Array], Array] = np.rint
    round_levels: Callable[[Array], Array] = np.rint
    adds_zero: bool = True

    def gives(self, x: Array, y: Array, scale: Array, zero: Array) -> bool:
        predicted = (self.high - self.low) / self.steps
        if not np.isclose(scale, predicted or 1, rtol=_SCALE_SHARE, atol=0):
            return False
        # The candidate's own scale decides its ties.
        if zero != np.clip(self.round_zero(np.float32(-self.low) / scale), 0, HIGHEST_LEVEL):
            return False
        offset = float(zero) * self.adds_zero
        return all(
            np.array_equal(np.clip(self.round_levels(part / scale) + offset, 0, HIGHEST_LEVEL), levels)
            for part, levels in pieces(x, y)
        )


def _recipes(x: Array) -> Iterator[tuple[str, str, _Recipe]]:
    def covering(part: Array) -> _Recipe:
        return _Recipe(float(part.min(initial=0)), float(part.max(initial=0)))

    right, flat = covering(x), x.ravel()
    reach = max(-right.low, right.high)
    yield "wrong_range", "the range is not widened to include 0", _Recipe(float(x.min()), float(x.max()))
    yield "wrong_range", "the range is made symmetric about 0", _Recipe(-reach, reach)
    for count in (each for each in _PARTS if each < x.size):
        yield "wrong_range", f"the range is that of the first {count:,} elements", covering(flat[:count])
    if x.size % 4:
        yield "wrong_range", "the range leaves out the elements after the last four", covering(flat[: x.size // 4 * 4])
    for steps in (254, 256, 127):
        yield "wrong_scale", f"the range is divided by {steps}, not by 255", replace(right, steps=steps)
    for words, rounded in ROUNDINGS.items():
        yield "wrong_rounding", words, replace(right, round_zero=rounded, round_levels=rounded)
        yield "wrong_rounding", f"in y, {words}", replace(right, round_levels=rounded)
        yield "wrong_rounding", f"in the zero point, {words}", replace(right, round_zero=rounded)
    yield "zero_point_misapplied", "the zero point is not added to y", replace(right, adds_zero=False)


@suspects_of(DynamicQuantizeLinear)
def dynamic_suspects(op: DynamicQuantizeLinear, trial: Trial) -> Iterator[Suspect]:
    x = op.x.numpy()
    if not all(map(has_type, trial.outputs, op.outputs)) or not x.size:
        return
    y, scale, zero = trial.outputs
    if not x.any() and scale != 1:
        yield Suspect("wrong_scale", f"an input of zeros gets the scale {scale}, not 1", lambda: True)
        return
    for cause, detail, recipe in _recipes(x):
        yield Suspect(cause, detail, partial(recipe.gives, x, y, scale, zero))
