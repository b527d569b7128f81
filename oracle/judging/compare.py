"""Compares one output with its Answer, element by element."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from opverify.oracle.compute.chunks import Chunk, Returned, chunk_shape, run_all, within
from opverify.oracle.compute.jit import loop_input
from opverify.oracle.core.answer import Answer, Block
from opverify.oracle.core.node import Node
from opverify.oracle.core.readings import DIRECTED_ROUNDING, FLUSH_SUBNORMALS
from opverify.oracle.judging.compare_loops import FloatFormat, Rule, find_worst, measure_floats
from opverify.spec.schemas import allowed_dtypes
from opverify.types.case import Case, OutputTolerance
from opverify.types.dtypes import SMALL_FLOATS, Array, float_info, is_float, round_floats, widened
from opverify.types.verdict import Diff, Element

WORST_ELEMENTS = 8
"""How many a Diff lists."""
_JUST_ABOVE_ONE = 1.000001
_NO_BOUND = loop_input(np.empty(0))


@dataclass(frozen=True)
class Tolerance:
    atol: float
    rtol: float
    either: bool = False
    """Allow the larger of the two, not their sum."""

    @classmethod
    def of(cls, given: Case | OutputTolerance) -> "Tolerance | None":
        """What `atol` and `rtol` say. None leaves it to `of_output`, and then to the derived bound."""
        return None if given.atol is None and given.rtol is None else cls(given.atol or 0.0, given.rtol or 0.0)

    @classmethod
    def of_output(cls, case: Case, position: int) -> "Tolerance | None":
        """The tolerance that the case gives to this output alone."""
        tolerances = case.output_tolerances or []
        return cls.of(tolerances[position]) if position < len(tolerances) else None


@dataclass
class _Errors:
    """The errors within one chunk. The arrays are flat."""

    used: Array
    """The share of its allowed error that each element uses. Above 1 it is a mismatch."""
    allowed: Array
    max_abs: float
    max_ulp: float


class _Ranked(NamedTuple):
    """The fields of an Element. Each chunk lists its worst, and few of those are worth validating."""

    used: float
    place: list[int]
    oracle: float
    actual: float
    allowed: float

    def element(self) -> Element:
        return Element(index=self.place, oracle=self.oracle, actual=self.actual, allowed=self.allowed, used=self.used)


@dataclass
class _Summary:
    """Of one chunk."""

    mismatches: int = 0
    max_abs: float = 0.0
    max_ulp: float = 0.0
    worst: list[_Ranked] = field(default_factory=list)

    @property
    def worst_miss(self) -> Element | None:
        return self.worst[0].element() if self.mismatches else None


def _is_quantity(node: Node, dtype: str) -> bool:
    """False for truth values, indices and shapes. Those are wrong even if they are nearly right."""
    if dtype != "int64":
        return dtype != "bool"
    return all(allowed_dtypes(node.schema, output.type_str) != ["int64"] for output in node.schema.outputs)


class Comparison:
    """Judges by the bounds of `answer` alone, or by a tolerance. `OutputCheck` adds the second look at sums."""

    def __init__(self, node: Node, answer: Answer, actual: Array, tolerance: Tolerance | None) -> None:
        self._node = node
        self._answer = answer
        self._actual = actual
        self._dtype = answer.type.dtype
        self._tolerance = tolerance if _is_quantity(node, self._dtype) else None

    def first_miss(self, suspect: Sequence[int] = ()) -> Element | None:
        """Stops soon after the first mismatch. The element at `suspect`, if there is one, is looked at first."""
        if miss := self._suspected_miss(suspect):
            return miss
        return next((part.worst_miss for part in self._each_chunk(self._summarise) if part.mismatches), None)

    @np.errstate(all="ignore")
    def sampled_miss(self, suspect: Sequence[int]) -> Element | None:
        """As `first_miss`, but it looks no further than the first chunk."""
        if not self._actual.size:
            return None
        return self._suspected_miss(suspect) or self._summarise(self._answer.first_chunk()).worst_miss

    def _suspected_miss(self, suspect: Sequence[int]) -> Element | None:
        shape = self._actual.shape
        is_inside = len(suspect) == len(shape) and all(at < length for at, length in zip(suspect, shape, strict=True))
        return self.miss_at(suspect) if is_inside and self._answer.is_costly else None

    @np.errstate(all="ignore")
    def miss_at(self, index: Sequence[int]) -> Element | None:
        """The element at `index`, if it is wrong."""
        return self._summarise(tuple(slice(at, at + 1) for at in index)).worst_miss

    def against(self, other: Array) -> "Comparison":
        """The same answer and bounds, for another output."""
        return Comparison(self._node, self._answer, other, self._tolerance)

    def diff(self) -> Diff:
        return self._diff_of(list(self._each_chunk(self._summarise)))

    def diff_if_right(self, suspect: Sequence[int]) -> Diff | None:
        """`diff` if `first_miss` finds none, in one pass."""
        if self._suspected_miss(suspect):
            return None
        parts = []
        for part in self._each_chunk(self._summarise):
            if part.mismatches:
                return None
            parts.append(part)
        return self._diff_of(parts)

    def _diff_of(self, parts: list[_Summary]) -> Diff:
        ranked = sorted((each for part in parts for each in part.worst), key=lambda each: -each.used)
        worst = [each.element() for each in ranked[:WORST_ELEMENTS]]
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
            shares[chunk] = np.where(used > 1, np.maximum(used, _JUST_ABOVE_ONE), used)

        run_all(self._each_chunk(fill))
        return shares

    def misses(self) -> Array:
        """Marks the wrong elements, in a quarter of the memory that `shares` takes."""
        marks = np.zeros(self._actual.shape, bool)

        def fill(chunk: Chunk) -> None:
            marks[chunk] = self.used(chunk) > 1

        run_all(self._each_chunk(fill))
        return marks

    def used(self, chunk: Chunk) -> Array:
        """As `shares`, within a chunk."""
        _, errors = self._measure(chunk)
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
        # A scalar is unravelled as one element, and its index is then cut back to no axes.
        in_chunk = np.transpose(np.unravel_index(positions, chunk_shape(chunk) or (1,)))[:, : len(chunk)]
        indices = in_chunk + np.array([part.start for part in chunk], int)
        columns = (errors.used[positions], indices, right, actual, errors.allowed[positions])
        worst = [_Ranked(*row) for row in zip(*(column.tolist() for column in columns), strict=True)]
        return _Summary(mismatches, errors.max_abs, errors.max_ulp, worst)

    def _measure(self, chunk: Chunk) -> tuple[Block, _Errors | None]:
        """The chunk's block and its errors. There are none to work out if the output has the very same bits."""
        block = self._answer.block(chunk, self._tolerance is None)
        actual = within(self._actual, chunk)
        if block.values.dtype == actual.dtype:
            bits = f"u{actual.itemsize}"
            if np.array_equal(block.values.view(bits), actual.view(bits)):
                return block, None
        measure = self._float_errors if is_float(self._dtype) else self._integer_errors
        errors = measure(block, actual.ravel())
        if block.also_right is not None:
            errors.used[(errors.used > 1) & np.ravel(block.also_right(actual))] = 0
        return block, errors

    def _float_errors(self, block: Block, actual: Array) -> _Errors:
        info = float_info(self._dtype)
        dtype = FloatFormat(float(info.eps), float(info.smallest_normal), float(info.max))
        exact = loop_input(block.values.astype(np.float64, copy=False).ravel())
        if self._tolerance is None and block.bound is not None:
            bound = loop_input(np.broadcast_to(block.bound, block.values.shape).astype(float, copy=False).ravel())
            is_directed = info.bits == 16 and self._node.reads(DIRECTED_ROUNDING)
            rule = Rule(True, either=False, atol=0.0, rtol=0.0, last_rounding_ulps=1.0 if is_directed else 0.5)
        else:
            # Without a bound or a tolerance, only the correctly rounded value is right.
            bound, tolerance = _NO_BOUND, self._tolerance or Tolerance(0.0, 0.0)
            rule = Rule(False, tolerance.either, float(tolerance.atol), float(tolerance.rtol), last_rounding_ulps=0.0)
        used, allowed = np.empty(actual.size), np.empty(actual.size)
        max_abs, max_ulp = measure_floats(loop_input(actual), exact, bound, dtype, rule, used, allowed)
        # No device flushes the small floats, since shaders make their bits themselves.
        if self._dtype not in SMALL_FLOATS and self._node.reads(FLUSH_SUBNORMALS):
            may_be_subnormal = np.abs(exact) - allowed < dtype.smallest_normal
            used[(actual == 0) & may_be_subnormal] = 0
        return _Errors(used, allowed, max_abs, max_ulp)

    def _integer_errors(self, block: Block, actual: Array) -> _Errors:
        right, actual = widened(block.values.ravel()), widened(actual)
        distance = _distance(actual, right)
        tolerance = self._tolerance
        if tolerance is not None:
            relative = tolerance.rtol * np.abs(right.astype(np.float64))
            allowed = np.maximum(tolerance.atol, relative) if tolerance.either else tolerance.atol + relative
        elif block.span is not None:
            lowest, highest = (widened(end.ravel()) for end in block.span)
            allowed = _distance(np.where(actual < right, lowest, highest), right)
        else:
            allowed = np.zeros(actual.size)
        used = np.where(distance == 0, 0.0, distance / allowed)
        largest = float(distance.max())
        return _Errors(used, allowed, max_abs=largest, max_ulp=largest)


def _distance(first: Array, second: Array) -> Array:
    """Subtracts as integers, so that neighbours above 2**53 still differ."""
    high, low = np.maximum(first, second), np.minimum(first, second)
    return (high.astype(np.uint64) - low.astype(np.uint64)).astype(np.float64)
