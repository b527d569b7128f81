"""How the output positions of an axis read the input, in the form that the kernels take."""

from dataclasses import dataclass

import numpy as np

from opverify.oracle.ops.resampling.remap import OUTSIDE
from opverify.types.dtypes import Array


@dataclass(frozen=True)
class Table:
    length: int
    resized: int
    sources: Array | None = None
    """[resized, taps], possibly OUTSIDE. None: the axis is unchanged."""
    weights: Array | None = None
    """Like `sources`. None: one tap, copied."""

    @classmethod
    def unchanged(cls, length: int) -> "Table":
        return cls(length, length)

    @property
    def taps(self) -> int:
        """0 for an unchanged axis, which needs no table."""
        return 0 if self.sources is None else self.sources.shape[1]

    def merged(self, inner: "Table") -> "Table":
        """This axis and the next as one."""
        if inner.sources is None and inner.length == 1:
            return self
        length, resized = self.length * inner.length, self.resized * inner.resized
        if self.sources is None and inner.sources is None:
            return Table.unchanged(length)
        outer_sources, inner_sources = self._listed()[:, None, :, None], inner._listed()[None, :, None, :]
        outside = (outer_sources == OUTSIDE) | (inner_sources == OUTSIDE)
        sources = np.where(outside, OUTSIDE, outer_sources * inner.length + inner_sources)
        weights = None
        if self.weights is not None or inner.weights is not None:
            first = 1 if self.weights is None else self.weights[:, None, :, None]
            second = 1 if inner.weights is None else inner.weights[None, :, None, :]
            weights = np.broadcast_to(first * second, sources.shape).reshape(resized, -1)
        return Table(length, resized, sources.reshape(resized, -1), weights)

    def _listed(self) -> Array:
        return np.arange(self.length)[:, None] if self.sources is None else self.sources
