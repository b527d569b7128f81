"""The weights of a cell, which are widened a strip of columns at a time."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from opverify.caching import cached_property
from opverify.oracle.compute.chunks import runs
from opverify.oracle.compute.shelf import Shelf
from opverify.types.dtypes import Array

_STRIP_ELEMENTS = 1 << 19


@dataclass(frozen=True)
class Matrix:
    read: Callable[[slice], Array]
    """Gives some of the input's columns, in float64."""
    rows: int
    columns: range
    """Those of the input that this matrix has."""
    for_values: Shelf[Array]
    for_bounds: Shelf[Array]
    """The squares are needed far less often than the values."""

    def cut(self, columns: slice) -> "Matrix":
        return replace(self, columns=self.columns[columns])

    def times(self, x: Array, change: Callable[[Array], Array] = np.asarray) -> Array:
        """`x @ change(matrix)`, where `change` maps each weight by itself."""
        return self._product(x, lambda strip: change(self._values(strip)))

    def squares_times(self, x: Array) -> Array:
        return self._product(x, self._squares)

    @cached_property
    def _strips(self) -> list[range]:
        return [self.columns[cut] for cut in runs(len(self.columns), self.rows, _STRIP_ELEMENTS)]

    def _values(self, strip: range) -> Array:
        return self.for_values.get((self.read, strip), partial(self.read, slice(strip.start, strip.stop)))

    def _squares(self, strip: range) -> Array:
        return self.for_bounds.get((self.read, strip, "squares"), lambda: np.square(self._values(strip)))

    def _product(self, x: Array, of_strip: Callable[[range], Array]) -> Array:
        """As one matrix product for each strip, where numpy would make one for each leading index."""
        *leading, length = x.shape
        rows = x.reshape(math.prod(leading), length)
        parts = [rows @ of_strip(strip) for strip in self._strips]
        return np.asarray(parts[0] if len(parts) == 1 else np.hstack(parts)).reshape(*leading, len(self.columns))
