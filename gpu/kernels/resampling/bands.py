"""Cuts an axis into groups of neighbouring outputs, and finds the loads that a group can share."""

from dataclasses import dataclass

import numpy as np

from opverify.gpu.kernels.resampling.table import Table
from opverify.oracle.ops.resampling.remap import OUTSIDE
from opverify.types.dtypes import Array

_PHASES = (0, 0.25, 0.5, 0.75)
_SAMPLED_GROUPS = 4096


@dataclass(frozen=True)
class Pattern:
    """What all groups have in common, and the shader has as code.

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
    pattern: Pattern
    count: int
    starts: Array | None = None
    """[count, windows]. A window may reach beyond the axis, with weights of zero there."""
    weights: Array | None = None
    """[count, size, taps], unless there is one tap."""


def cut(table: Table, size: int, positions: Array | None = None, shares: bool = False) -> Band:
    """`positions` lists the outputs of all groups; one beyond the axis may come out as anything."""
    if positions is None:
        positions = np.arange(table.resized + -table.resized % size)
    groups = positions.reshape(-1, size)
    if table.sources is None:
        return Band(Pattern(1, size, tuple(range(size)), 1, has_table=False), len(groups))
    inside = np.minimum(np.maximum(groups, 0), table.resized - 1)
    sources, taps = table.sources[inside], table.taps
    weights = table.weights[inside] if table.weights is not None and taps > 1 else None
    fills = bool(sources.min() == OUTSIDE)
    if shares and size > 1 and not fills:
        counts = (groups == inside)[..., None] & (weights is None or weights != 0)
        if shared := _shared(sources, weights, counts, table.length / table.resized):
            return shared
    span = taps if (sources[..., 1:] - sources[..., :-1] == 1).all() else 1
    pattern = Pattern(size * taps // span, span, tuple(range(0, size * taps, taps)), taps, fills=fills)
    return Band(pattern, len(groups), sources.reshape(len(groups), -1)[:, ::span], weights)


def _shared(sources: Array, weights: Array | None, counts: Array, step: float) -> Band | None:
    """One window for the whole group, if a tap more for each output is enough for that and no load is wasted."""
    count, size, taps = sources.shape

    def fit(firsts: Array, groups: int) -> tuple[int, Array]:
        """The taps that these firsts need in the leading groups, and where those groups' windows start."""
        wanted, matters = sources[:groups] - firsts[:, None], counts[:groups]
        starts = wanted.min((1, 2), where=matters, initial=wanted.max())
        return max(int((wanted - starts[:, None, None]).max(where=matters, initial=0)) + 1, taps), starts

    candidates = [(np.arange(size) * step + phase).astype(int) for phase in _PHASES]
    firsts = min(candidates, key=lambda each: fit(each, _SAMPLED_GROUPS)[0])
    width, starts = fit(firsts, count)
    if width > taps + (taps > 1) or firsts[-1] + width > size * taps:
        return None
    banded = None
    if weights is not None:
        banded = np.zeros((count, size, width), weights.dtype)
        group, output, _ = where = np.nonzero(counts)
        banded[group, output, sources[where] - firsts[output] - starts[group]] = weights[where]
    return Band(Pattern(1, int(firsts[-1]) + width, tuple(firsts.tolist()), width), count, starts[:, None], banded)
