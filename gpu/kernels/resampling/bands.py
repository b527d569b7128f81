"""Cuts an axis into groups of neighbouring outputs, and finds the loads that a group can share."""

import math
from dataclasses import dataclass

import numpy as np

from opverify.gpu.kernels.resampling.axis_table import AxisTable
from opverify.oracle.ops.resampling.remap import OUTSIDE
from opverify.types.dtypes import Array

_PHASES = (0, 0.25, 0.5, 0.75)
"""Where, between two inputs, a group's first output may lie. Each gives a way to lay out a shared window."""
_SAMPLED_GROUPS = 4096
"""Those ways are compared on this many groups."""


@dataclass(frozen=True)
class Pattern:
    """What all groups of an axis have in common. It is compiled into the shader.

    A group loads `windows` runs of `span` neighbouring inputs. Counting through all of those,
    its output n weighs the `taps` from firsts[n] on.
    """

    windows: int
    span: int
    firsts: tuple[int, ...]
    taps: int
    has_table: bool = True
    """If not, the axis is unchanged."""
    fills: bool = False
    """Some windows are OUTSIDE."""

    @property
    def size(self) -> int:
        return len(self.firsts)

    @property
    def loads(self) -> int:
        return self.windows * self.span


@dataclass(frozen=True)
class Band:
    """An axis cut into `count` groups. What differs between them goes into the shader's table."""

    pattern: Pattern
    count: int
    starts: Array | None = None
    """[count, windows]. A window may reach beyond the axis, with weights of zero there."""
    weights: Array | None = None
    """[count, size, taps], unless there is one tap."""


def cut_axis(table: AxisTable, size: int, positions: Array | None = None, shares: bool = False) -> Band:
    """Cuts an axis into groups of `size` outputs, which load one window together if `shares` allows and it pays.

    `positions` lists the outputs of all groups. One that lies beyond the axis may come out as anything.
    """
    if positions is None:
        positions = np.arange(math.ceil(table.resized / size) * size)
    groups = positions.reshape(-1, size)
    if table.sources is None:
        return Band(Pattern(windows=1, span=size, firsts=tuple(range(size)), taps=1, has_table=False), len(groups))
    inside = np.minimum(np.maximum(groups, 0), table.resized - 1)
    sources, taps = table.sources[inside], table.taps
    weights = table.weights[inside] if table.weights is not None and taps > 1 else None
    fills = bool(sources.min() == OUTSIDE)
    if shares and size > 1 and not fills:
        matters = (groups == inside)[..., None]
        if weights is not None:
            matters = matters & (weights != 0)
        if shared := _shared_window(sources, weights, matters, table.length / table.resized):
            return shared
    # Each output has a window of its own, or one for each tap if its taps are not neighbours.
    span = taps if (np.diff(sources) == 1).all() else 1
    firsts = tuple(range(0, size * taps, taps))
    pattern = Pattern(windows=size * taps // span, span=span, firsts=firsts, taps=taps, fills=fills)
    return Band(pattern, len(groups), sources.reshape(len(groups), -1)[:, ::span], weights)


def _shared_window(sources: Array, weights: Array | None, matters: Array, step: float) -> Band | None:
    """One window for the whole group, if a tap more for each output is enough for that and no load is wasted.

    The arrays are [group, output, tap]. `step` is the distance in the input between neighbouring outputs.
    """
    count, size, taps = sources.shape

    def fit(firsts: Array, groups: int) -> tuple[int, Array]:
        """The taps that these firsts need in the leading groups, and where those groups' windows start."""
        wanted, mask = sources[:groups] - firsts[:, None], matters[:groups]
        starts = wanted.min((1, 2), where=mask, initial=wanted.max())
        last_tap = int((wanted - starts[:, None, None]).max(where=mask, initial=0))
        return max(last_tap + 1, taps), starts

    candidates = [(np.arange(size) * step + phase).astype(int) for phase in _PHASES]
    firsts = min(candidates, key=lambda each: fit(each, _SAMPLED_GROUPS)[0])
    width, starts = fit(firsts, count)
    span = int(firsts[-1]) + width
    # A single tap is copied, not weighed, so it cannot become two.
    most_taps = taps + 1 if taps > 1 else 1
    if width > most_taps or span > size * taps:
        return None
    moved_weights = None
    if weights is not None:
        moved_weights = np.zeros((count, size, width), weights.dtype)
        group, output, tap = np.nonzero(matters)
        new_tap = sources[group, output, tap] - firsts[output] - starts[group]
        moved_weights[group, output, new_tap] = weights[group, output, tap]
    pattern = Pattern(windows=1, span=span, firsts=tuple(firsts.tolist()), taps=width)
    return Band(pattern, count, starts[:, None], moved_weights)
