"""How the output positions of an axis read the input, in the form that the kernels take."""

from dataclasses import dataclass

import numpy as np

from opverify.oracle.ops.resampling.remap import OUTSIDE
from opverify.types.dtypes import Array


@dataclass(frozen=True)
class AxisTable:
    length: int
    resized: int
    sources: Array | None = None
    """The input position of each tap, or OUTSIDE, as [resized, taps]. It is None if the axis is unchanged."""
    weights: Array | None = None
    """Shaped like `sources`. It is None if there is one tap, which is copied."""

    @classmethod
    def unchanged(cls, length: int) -> "AxisTable":
        return cls(length, length)

    @property
    def taps(self) -> int:
        """0 for an unchanged axis, which needs no table."""
        return 0 if self.sources is None else self.sources.shape[1]

    def merged(self, inner: "AxisTable") -> "AxisTable":
        """This axis and the next as one."""
        if inner.sources is None and inner.length == 1:
            return self
        length, resized = self.length * inner.length, self.resized * inner.resized
        if self.sources is None and inner.sources is None:
            return AxisTable.unchanged(length)
        # The axes of these arrays are the outer output, the inner output, the outer tap and the inner tap.
        outer_sources, inner_sources = self._all_sources()[:, None, :, None], inner._all_sources()[None, :, None, :]
        outside = (outer_sources == OUTSIDE) | (inner_sources == OUTSIDE)
        sources = np.where(outside, OUTSIDE, outer_sources * inner.length + inner_sources)
        weights = None
        if self.weights is not None or inner.weights is not None:
            outer_weights = 1 if self.weights is None else self.weights[:, None, :, None]
            inner_weights = 1 if inner.weights is None else inner.weights[None, :, None, :]
            weights = np.broadcast_to(outer_weights * inner_weights, sources.shape).reshape(resized, -1)
        return AxisTable(length, resized, sources.reshape(resized, -1), weights)

    def _all_sources(self) -> Array:
        """`sources`, also for an unchanged axis."""
        return np.arange(self.length)[:, None] if self.sources is None else self.sources
