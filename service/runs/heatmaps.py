"""Small pictures of a stored result's tensors, however large those are."""

import math
from threading import Lock

import numpy as np
from cachetools import LRUCache
from pydantic import Field

from opverify.errors import InvalidCase, unknown
from opverify.service.runs.drawn import Dispute, Drawn, work_out
from opverify.service.runs.store import NotFound, Store
from opverify.service.verification.engine import Engine
from opverify.types.dtypes import Array, is_float, to_numbers
from opverify.types.verdict import Number, Reply

MAX_CELLS = 128
_CACHE_BYTES = 512 << 20
_ENTRY_OVERHEAD_BYTES = 4096
_LARGEST_EXACT_IN_JAVASCRIPT = 2**53 - 1


class Heatmap(Reply):
    """Cell (r, c) stands for `step` elements on each axis, from `start + (r, c) * step`."""

    rows: int
    columns: int
    start: tuple[int, int]
    step: tuple[int, int]
    values: list[Number | str] = Field(
        description="Of one element in each cell: in all maps of an output, the one whose error is worst; otherwise "
        "the first that is not finite, or the first. Integers from 2^53 on are strings."
    )
    places: list[tuple[int, int]] | None = Field(
        default=None, description="The row and column of each of those elements, where cells stand for several."
    )


class Heatmaps:
    def __init__(self, engine: Engine, store: Store) -> None:
        self._engine, self._store = engine, store
        self._cache: LRUCache[tuple[object, ...], Drawn] = LRUCache(_CACHE_BYTES, _cache_cost)
        self._lock = Lock()

    def draw(
        self, run: str, position: int, tensor: str, axes: list[int], index: list[int], window: list[int]
    ) -> Heatmap:
        """The plane of `axes` through `index`, cut to `window` (top, left, height, width)."""
        drawn = self._drawn(run, position)
        if tensor not in drawn.arrays:
            raise NotFound(unknown("tensor", tensor, drawn.arrays))
        plane = _plane(drawn.arrays[tensor], axes, index)
        if len(window) not in (0, 4) or min(window, default=0) < 0:
            raise InvalidCase("window", "needs top, left, height and width, none of them negative")
        top, left, height, width = window or (0, 0, *plane.shape)
        shown = slice(top, top + height), slice(left, left + width)
        cells, places = plane[shown], None
        down, across = (max(math.ceil(length / MAX_CELLS), 1) for length in cells.shape)
        if cells.size and down * across > 1:
            guide = drawn.guides.get(tensor)
            errors = _not_finite(cells) if guide is None else _plane(guide, axes, index)[shown]
            rows, columns = _worst_in_cells(errors, down, across)
            cells = cells[rows, columns]
            places = list(zip((top + rows).ravel().tolist(), (left + columns).ravel().tolist(), strict=True))
        return Heatmap.model_construct(
            rows=cells.shape[0],
            columns=cells.shape[1],
            start=(top, left),
            step=(down, across),
            values=[_exact_in_javascript(each) for each in to_numbers(cells)],
            places=places,
        )

    def disputes(self, run: str, position: int) -> list[Dispute]:
        """One for each output of an `ambiguous` result."""
        return self._drawn(run, position).disputes

    def _drawn(self, run: str, position: int) -> Drawn:
        # The time and the status are in the key since an id can be reused, and a waiting case gets its result.
        key = run, self._store.run(run).created, position, self._store.result(run, position).status
        with self._lock:
            if key not in self._cache:
                detail = self._store.detail(run, position)
                stored = [each.numpy() for each in self._store.outputs(run, position) or []]
                equals_oracle = detail.has_outputs and not stored
                with self._engine.resolved(self._store.case(run, position)) as operator:
                    self._cache[key] = work_out(operator, detail.readings, None if equals_oracle else stored)
            return self._cache[key]


def _cache_cost(drawn: Drawn) -> int:
    """At most the whole cache, which would otherwise refuse the entry."""
    return min(sum(each.nbytes for each in drawn.arrays.values()) + _ENTRY_OVERHEAD_BYTES, _CACHE_BYTES)


def _not_finite(plane: Array) -> Array:
    return np.asarray(~np.isfinite(plane)) if is_float(plane.dtype.name) else np.broadcast_to(False, plane.shape)


def _worst_in_cells(errors: Array, down: int, across: int) -> tuple[Array, Array]:
    """For each cell, the row and the column of its largest error: one wrong element among millions stays visible."""
    height, width = errors.shape
    rows, columns = [], []
    for top in range(0, height, down):
        band = errors[top : top + down]
        # The zeros that fill the last cell come after its real elements, so they never win.
        by_cell = np.pad(band.max(axis=0), (0, -width % across)).reshape(-1, across)
        columns.append(np.arange(0, width, across) + by_cell.argmax(axis=1))
        rows.append(top + band[:, columns[-1]].argmax(axis=0))
    return np.array(rows), np.array(columns)


def _exact_in_javascript(value: int | float | str) -> int | float | str:
    return str(value) if isinstance(value, int) and abs(value) > _LARGEST_EXACT_IN_JAVASCRIPT else value


def _plane(array: Array, axes: list[int], index: list[int]) -> Array:
    """The two `axes`, by default the last, with every other axis held at its place in `index`."""
    if array.ndim < 2 or array.size == 0:
        return array.reshape(min(array.size, 1), array.size)
    axes = axes or [array.ndim - 2, array.ndim - 1]
    if len(set(axes)) != 2 or len(axes) != 2 or not all(0 <= axis < array.ndim for axis in axes):
        raise InvalidCase("axes", f"needs two different axes below {array.ndim}")
    index = index or [0] * array.ndim
    if len(index) != array.ndim or not all(0 <= at < length for at, length in zip(index, array.shape, strict=True)):
        raise InvalidCase("index", f"needs a position within {list(array.shape)}")
    plane = array[tuple(slice(None) if axis in axes else at for axis, at in enumerate(index))]
    return np.asarray(plane if axes[0] < axes[1] else plane.T)
