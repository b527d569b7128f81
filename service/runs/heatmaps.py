"""Small pictures of a stored result's tensors, however large those are."""

import math
from threading import Lock

import numpy as np
from cachetools import LRUCache
from pydantic import Field

from opverify.errors import InvalidCase, unknown
from opverify.oracle.core.readings import parse_readings
from opverify.oracle.judging.compare import Tolerance
from opverify.oracle.judging.output_check import OutputCheck
from opverify.service.runs.store import NotFound, Store
from opverify.service.verification.engine import Engine
from opverify.types.dtypes import Array, to_numbers
from opverify.types.verdict import Number, Reply

MAX_CELLS = 128
_CACHE_BYTES = 512 << 20
_ENTRY_OVERHEAD_BYTES = 4096
_LARGEST_EXACT_IN_JAVASCRIPT = 2**53


class Heatmap(Reply):
    """Cell (r, c) stands for `step` elements on each axis, from `start + (r, c) * step`."""

    rows: int
    columns: int
    start: tuple[int, int]
    step: tuple[int, int]
    values: list[Number | str] = Field(
        description="A cell's first element; for the error, its worst. Integers beyond 2^53 are strings."
    )


class Heatmaps:
    def __init__(self, engine: Engine, store: Store) -> None:
        self._engine, self._store = engine, store
        self._cache: LRUCache[tuple[object, ...], dict[str, Array]] = LRUCache(_CACHE_BYTES, _cache_cost)
        self._lock = Lock()

    def draw(
        self, run: str, position: int, tensor: str, axes: list[int], index: list[int], window: list[int]
    ) -> Heatmap:
        """The plane of `axes` through `index`, cut to `window` (top, left, height, width)."""
        # The time and the status are in the key since an id can be reused, and a waiting case gets its result.
        key = run, self._store.run(run).created, position, self._store.result(run, position).status
        with self._lock:
            if key not in self._cache:
                self._cache[key] = self._arrays(run, position)
            arrays = self._cache[key]
        if tensor not in arrays:
            raise NotFound(unknown("tensor", tensor, arrays))
        plane = _plane(arrays[tensor], axes, index)
        if len(window) not in (0, 4) or min(window, default=0) < 0:
            raise InvalidCase("window", "needs top, left, height and width, none of them negative")
        top, left, height, width = window or (0, 0, *plane.shape)
        plane = plane[top : top + height, left : left + width]
        down, across = (max(math.ceil(length / MAX_CELLS), 1) for length in plane.shape)
        if tensor.startswith("error") and plane.size:
            # One wrong element among millions must stay visible.
            plane = np.maximum.reduceat(plane, np.arange(0, plane.shape[0], down), 0)
            cells = np.maximum.reduceat(plane, np.arange(0, plane.shape[1], across), 1)
        else:
            cells = plane[::down, ::across]
        values = [_exact_in_javascript(each) for each in to_numbers(cells)]
        return Heatmap.model_construct(
            rows=cells.shape[0], columns=cells.shape[1], start=(top, left), step=(down, across), values=values
        )

    def _arrays(self, run: str, position: int) -> dict[str, Array]:
        """Everything that can be drawn for one result, by name."""
        case, detail = self._store.case(run, position), self._store.detail(run, position)
        stored = self._store.outputs(run, position) or []
        equals_oracle = detail.has_outputs and not stored
        with self._engine.resolved(case) as resolved:
            operator = resolved.under(parse_readings(detail.readings, "readings"))
            arrays = {f"input{n}": each.numpy() for n, each in enumerate(case.inputs) if each is not None}
            for n, answer in enumerate(operator.answers()):
                oracle = arrays[f"oracle{n}"] = answer.rounded()
                if equals_oracle:
                    arrays[f"actual{n}"], arrays[f"error{n}"] = oracle, np.zeros(oracle.shape, np.uint8)
                elif n < len(stored):
                    actual = arrays[f"actual{n}"] = stored[n].numpy()
                    if (actual.dtype, actual.shape) == (oracle.dtype, oracle.shape):
                        check = OutputCheck(operator, n, answer, actual, Tolerance.of(case))
                        arrays[f"error{n}"] = check.comparison.shares()
        return arrays


def _cache_cost(arrays: dict[str, Array]) -> int:
    """At most the whole cache, which would otherwise refuse the entry."""
    return min(sum(each.nbytes for each in arrays.values()) + _ENTRY_OVERHEAD_BYTES, _CACHE_BYTES)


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
