"""Sine and cosine with vector instructions, which numpy does not use for them in float64."""

import math

import numpy as np

from opverify.dtypes import Array
from oracle.jit import compiled, loop_input

# The three add up to pi / 2. The first two have 33 bits, so a multiple below 2**20 of either is exact.
_QUARTER_TURN = (1.5707963267341256, 6.077100506303966e-11, 2.0222662487959506e-21)
_REACH = 2.0**20
# Taylor's series, last term first and without the leading one. The rest is below 1e-17 within an eighth of a turn.
_SINE = tuple((-1) ** n / math.factorial(2 * n + 1) for n in range(8, 0, -1))
_COSINE = tuple((-1) ** n / math.factorial(2 * n) for n in range(8, 0, -1))


def sine(x: Array, quarter_turns: int) -> Array:
    """Of x plus 0 or 1 quarter turns, within 2 ulps of float64. x holds values that float32 can hold."""
    if not -_REACH < x.min() <= x.max() < _REACH:
        return np.asarray(np.cos(x) if quarter_turns else np.sin(x))
    y = np.empty(x.shape)
    _sine(loop_input(x).ravel(), quarter_turns, y.ravel())
    return y


@compiled
def _sine(x: Array, quarter_turns: int, y: Array) -> None:
    for i in range(x.size):
        # Adding 0 leaves no -0, which would cost the sine of -0 its sign.
        turns = np.rint(x[i] * (2 / math.pi)) + 0.0
        rest = x[i] - turns * _QUARTER_TURN[0] - turns * _QUARTER_TURN[1] - turns * _QUARTER_TURN[2]
        square, quadrant = rest * rest, np.int32(turns) + quarter_turns
        is_odd = quadrant & 1 == 1
        series = 0.0
        for n in range(len(_SINE)):
            series = (series + (_COSINE[n] if is_odd else _SINE[n])) * square
        value = (1 + series) * (1.0 if is_odd else rest)
        y[i] = -value if quadrant & 2 else value
