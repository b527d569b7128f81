"""Holds one output against its Answer."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from opverify.oracle.compute.chunks import Chunk, Returned, chunk_shape, within
from opverify.oracle.compute.jit import loop_input
from opverify.oracle.core.answer import Answer, Block
from opverify.oracle.core.node import Node
from opverify.oracle.core.readings import DIRECTED_ROUNDING, FLUSH_SUBNORMALS
from opverify.oracle.judging.compare_loops import find_worst, measure_floats
from opverify.types.case import Case
from opverify.types.dtypes import Array, float_info, is_float, round_floats
from opverify.types.verdict import Diff, Element

WORST_ELEMENTS = 8
_WORTH_A_FIRST_LOOK = 1 << 16
_NO_BOUND = loop_input(np.empty(0))


@dataclass(frozen=True)
class Tolerance:
    atol: float
    rtol: float
    either: bool = False
    """Allow the larger of the two, not their sum."""

    @classmethod
    def of(cls, case: Case) -> "Tolerance | None":
        """The case's own tolerance; None stands for the derived bound."""
        return None if case.atol is None and case.rtol is None else cls(case.atol or 0.0, case.rtol or 0.0)


@dataclass
class Errors:
    """Per-element errors within one chunk, flat."""

    used: Array
    allowed: Array
    max_abs: float
    max_ulp: float


@dataclass
class _Summary:
    mismatches: int = 0
    max_abs: float = 0.0
    max_ulp: float = 0.0
    worst: list[tuple[float, list[int], float, float, float]] = field(default_factory=list)


def _element(used: float, index: list[int], oracle: float, actual: float, allowed: float) -> Element:
    return Element(index=index, oracle=oracle, actual=actual, allowed=allowed, used=used)


class Comparison:
    """By the bounds of `answer` alone. `OutputCheck` adds the second look at sums."""

    def __init__(self, node: Node, answer: Answer, actual: Array, tolerance: Tolerance | None) -> None:
        self._node, self._answer, self._actual, self._tolerance = node, answer, actual, tolerance
        self._dtype = answer.type.dtype

    def first_miss(self, suspect: Sequence[int] = ()) -> Element | None:
        """Stops soon after the first mismatch. The element at `suspect`, if there is one, is looked at first."""
        shape = self._actual.shape
        is_inside = len(suspect) == len(shape) and all(at < length for at, length in zip(suspect, shape, strict=True))
        if is_inside and self._actual.size > _WORTH_A_FIRST_LOOK and (miss := self.miss_at(suspect)):
            return miss
        return next((_element(*part.worst[0]) for part in self._each_chunk(self._summarise) if part.mismatches), None)

    @np.errstate(all="ignore")
    def miss_at(self, index: Sequence[int]) -> Element | None:
        part = self._summarise(tuple(slice(at, at + 1) for at in index))
        return _element(*part.worst[0]) if part.mismatches else None

    def against(self, other: Array) -> "Comparison":
        """The same answer and bounds, for another output."""
        return Comparison(self._node, self._answer, other, self._tolerance)

    def diff(self) -> Diff:
        parts = list(self._each_chunk(self._summarise))
        ranked = sorted((each for part in parts for each in part.worst), key=lambda each: -each[0])
        worst = [_element(*each) for each in ranked[:WORST_ELEMENTS]]
        return Diff(
            elements=self._actual.size,
            mismatches=sum(part.mismatches for part in parts),
            max_abs=max((part.max_abs for part in parts), default=0.0),
            max_ulp=max((part.max_ulp for part in parts), default=0.0),
            allowed_used=worst[0].used if worst else 0.0,
            worst=worst,
        )

    def shares(self) -> Array:
        """The share of the allowed error that each element uses."""
        shares = np.zeros(self._actual.shape, np.float32)

        def fill(chunk: Chunk) -> None:
            used = self.used(chunk)
            # Rounding to float32 must not move a mismatch back to 1.
            shares[chunk] = np.where(used > 1, np.maximum(used, 1.000001), used)

        for _ in self._each_chunk(fill):
            pass
        return shares

    def used(self, chunk: Chunk) -> Array:
        """As `shares`, within a chunk."""
        errors = self._measure(chunk)[1]
        return np.zeros(chunk_shape(chunk)) if errors is None else errors.used.reshape(chunk_shape(chunk))

    def _each_chunk(self, job: Callable[[Chunk], Returned]) -> Iterator[Returned]:
        return self._answer.each_chunk(job, self._tolerance is None)

    def _summarise(self, chunk: Chunk) -> _Summary:
        block, errors = self._measure(chunk)
        if errors is None:
            return _Summary()
        positions, mismatches = find_worst(errors.used, WORST_ELEMENTS)
        right, actual = block.values.flat[positions], within(self._actual, chunk).flat[positions]
        if is_float(self._dtype):
            right, actual = round_floats(right, self._dtype).astype(float), actual.astype(float)
        elif self._dtype == "bool":
            right, actual = right.astype(int), actual.astype(int)
        local = np.unravel_index(positions, chunk_shape(chunk) or (1,))
        indices = np.transpose(local)[:, : len(chunk)] + np.array([part.start for part in chunk], int)
        columns = (errors.used[positions], indices, right, actual, errors.allowed[positions])
        worst = list(zip(*(column.tolist() for column in columns), strict=True))
        return _Summary(mismatches, errors.max_abs, errors.max_ulp, worst)

    def _measure(self, chunk: Chunk) -> tuple[Block, Errors | None]:
        block = self._answer.block(chunk, self._tolerance is None)
        actual = within(self._actual, chunk)
        if block.values.dtype == actual.dtype:
            bits = f"u{actual.itemsize}"
            if np.array_equal(block.values.view(bits), actual.view(bits)):
                return block, None
        errors = (self._floats if is_float(self._dtype) else self._integers)(block, actual.ravel())
        if block.also_right is not None:
            errors.used[(errors.used > 1) & np.ravel(block.also_right(actual))] = 0
        return block, errors

    def _floats(self, block: Block, actual: Array) -> Errors:
        info = float_info(self._dtype)
        tolerance = self._tolerance or Tolerance(0.0, 0.0)
        derived = self._tolerance is None and block.bound is not None
        directed = derived and info.bits == 16 and self._node.reads(DIRECTED_ROUNDING)
        exact = loop_input(block.values.astype(np.float64, copy=False).ravel())
        bound = _NO_BOUND
        if derived and block.bound is not None:
            bound = loop_input(np.broadcast_to(block.bound, block.values.shape).astype(float, copy=False).ravel())
        used, allowed = np.empty(actual.size), np.empty(actual.size)
        max_abs, max_ulp = measure_floats(
            loop_input(actual),
            exact,
            bound,
            (float(info.eps), float(info.smallest_normal), float(info.max)),
            (
                derived,
                tolerance.either,
                float(tolerance.atol),
                float(tolerance.rtol),
                1.0 if directed else 0.5,
            ),
            used,
            allowed,
        )
        if self._node.reads(FLUSH_SUBNORMALS):
            used[(actual == 0) & (np.abs(exact) - allowed < float(info.smallest_normal))] = 0
        return Errors(used, allowed, max_abs, max_ulp)

    def _integers(self, block: Block, actual: Array) -> Errors:
        right = block.values.ravel()
        distance = _distance(actual, right)
        if (tolerance := self._tolerance) is not None:
            relative = tolerance.rtol * np.abs(right.astype(np.float64))
            allowed = np.maximum(tolerance.atol, relative) if tolerance.either else tolerance.atol + relative
        elif block.span is not None:
            allowed = _distance(np.where(actual < right, *(end.ravel() for end in block.span)), right)
        else:
            allowed = np.zeros(actual.size)
        largest = float(distance.max())
        return Errors(np.where(distance == 0, 0.0, distance / allowed), allowed, largest, largest)


def _distance(first: Array, second: Array) -> Array:
    """Subtracts as integers, so that neighbours above 2**53 still differ."""
    high, low = np.maximum(first, second), np.minimum(first, second)
    return (high.astype(np.uint64) - low.astype(np.uint64)).astype(np.float64)
