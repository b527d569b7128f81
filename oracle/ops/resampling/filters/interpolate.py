"""Applies the filters of all axes to one chunk of the output, with its error bound."""

import math
from collections.abc import Callable

import numpy as np

from opverify.caching import cached_property
from opverify.oracle.bounds.precision import FLOAT32_ROUNDOFF, Precision
from opverify.oracle.bounds.sums import worst_share
from opverify.oracle.compute.chunks import Chunk, chunk_shape
from opverify.oracle.compute.jit import loop_input
from opverify.oracle.core.answer import Block
from opverify.oracle.core.node import Node
from opverify.oracle.core.readings import NON_FINITE_SPREADS
from opverify.oracle.ops.resampling.filters.compiled_loops import spread, weigh
from opverify.oracle.ops.resampling.filters.integer_outputs import integer_block
from opverify.oracle.ops.resampling.filters.taps import Filter
from opverify.types.dtypes import Array, is_float
from opverify.types.tensor import TensorType

# One each in a weight, its product with the other weights, that with the element, and a division by the weights' sum.
_ROUNDINGS_PER_AXIS = 4
_THICKEST_SLICE = 1 << 17
"""If one position of an axis spans more output elements than this, every chunk holds only a few of its positions."""


class Interpolation:
    def __init__(self, node: Node, x: Array, filters: dict[int, Filter], fill: Array, output: TensorType) -> None:
        self._node, self._x, self._filters, self._fill, self._dtype = node, x, filters, fill, output.dtype
        self._precision = precision = Precision.of(node, output.dtype)
        # Half-precision arithmetic is a reading for values only: as a coordinate it is a fault.
        self._coordinate_roundoff = min(precision.roundoff, FLOAT32_ROUNDOFF)
        self._terms = math.prod(each.width for each in filters.values())
        self._relative_error = (
            worst_share(precision, self._terms) + _ROUNDINGS_PER_AXIS * len(filters) * precision.roundoff
        )

        def priority(axis: int) -> tuple[bool, bool, int]:
            # An axis that every chunk cuts thin goes first: the other passes then have the least to do.
            # The bound follows the order, so the output's shape decides that, and not the chunk at hand.
            is_thin = math.prod(output.shape[axis + 1 :]) > _THICKEST_SLICE
            # Shrink first, by whole rows. Then grow from the last axis, whose pass does not vectorise.
            grows = filters[axis].axis.resized >= filters[axis].axis.length
            return not is_thin, grows, -axis if grows else axis

        self._order = sorted(filters, key=priority)

    def block(self, chunk: Chunk, bounded: bool) -> Block:
        is_integer = not is_float(self._dtype)
        # Integers always need the error, to know which of them lie near a step.
        needs_error = bounded or is_integer
        reach = self._reach(chunk, needs_error)
        x = loop_input(self._x[reach])
        magnitudes = np.abs(x) if needs_error else None
        block = Block(*self._passes(chunk, reach, x, magnitudes))
        # A reading about non-finite values counts under a case's own tolerance too.
        has_tolerance = self._node.case.has_tolerance
        if is_integer:
            block = integer_block(self._node, self._x, self._filters, chunk, block, self._largest)
        elif bounded or has_tolerance:
            largest = (np.abs(x) if magnitudes is None else magnitudes).max()
            self._allow_for_non_finite(block, chunk, reach, x, float(largest))
        self._extrapolate(block, chunk)
        return block

    @cached_property
    def _largest(self) -> float:
        return max(float(self._x.max()), -float(self._x.min()))

    def _reach(self, chunk: Chunk, bounded: bool) -> Chunk:
        """The part of the input that the chunk reads."""
        reach = list(chunk)
        for axis, each in self._filters.items():
            start, stop = chunk[axis].start, chunk[axis].stop
            if bounded:
                sensitivity = each.sensitivity(start, stop, self._coordinate_roundoff)
                first, width = sensitivity.first, sensitivity.gains.shape[1]
            else:
                first, width = each.taps(start, stop).first, each.width
            # Coordinates run one way, so the ends hold the extremes.
            reach[axis] = slice(min(first[0], first[-1]), max(first[0], first[-1]) + width)
        return tuple(reach)

    def _passes(self, chunk: Chunk, reach: Chunk, x: Array, magnitudes: Array | None) -> tuple[Array, Array | None]:
        """Filters x along each axis in turn. Given the `magnitudes` of x, it also gives the error."""
        # The incoming error is `errors * error_scale`. The first pass applies the scale, which saves a copy.
        errors, error_scale = magnitudes, self._relative_error
        if magnitudes is not None and self._precision.flushed_below:
            flushed = np.where(magnitudes < self._precision.flushed_below, magnitudes, 0)
            errors = magnitudes + flushed / x.dtype.type(error_scale)
        floor = (self._terms + len(self._filters)) * self._precision.underflow
        for axis in self._order:
            each, start, stop = self._filters[axis], chunk[axis].start, chunk[axis].stop
            lines = (math.prod(x.shape[:axis]), x.shape[axis], -1)
            shape = (*x.shape[:axis], stop - start, *x.shape[axis + 1 :])
            source = loop_input(x.reshape(lines))
            if errors is not None:
                sensitivity = each.sensitivity(start, stop, self._coordinate_roundoff)
                first = sensitivity.first - reach[axis].start
                incoming = loop_input(errors.reshape(lines))
                leaks = sensitivity.leaks * self._precision.roundoff
                errors = spread(
                    source, incoming, first, sensitivity.gains * error_scale, leaks, sensitivity.slopes, floor
                )
                errors, error_scale = errors.reshape(shape), 1.0
            taps = each.taps(start, stop)
            x = weigh(source, taps.first - reach[axis].start, taps.weights).reshape(shape)
        return x, errors

    def _allow_for_non_finite(self, block: Block, chunk: Chunk, reach: Chunk, x: Array, largest: float) -> None:
        # Below this no partial sum or difference of neighbours overflows.
        safe = self._precision.largest / 2 ** (len(self._filters) + 1)
        if largest < safe:
            return
        if block.bound is not None:
            finite = np.nan_to_num(x, posinf=0, neginf=0)
            block.bound = self._passes(chunk, reach, finite, np.abs(finite))[1]
        if self._node.reads(NON_FINITE_SPREADS):
            block.also_right = self._near_non_finite(chunk, safe)

    def _near_non_finite(self, chunk: Chunk, safe: float) -> Callable[[Array], Array]:
        """Accepts a non-finite output wherever a tap may read an input that is not below `safe`."""

        def accepts(actual: Array) -> Array:
            reach = self._reach(chunk, bounded=True)
            touched = loop_input(~(np.abs(loop_input(self._x[reach])) < np.float64(safe)))
            for axis, each in self._filters.items():
                windows = each.sensitivity(chunk[axis].start, chunk[axis].stop, self._coordinate_roundoff)
                lines = loop_input(touched.reshape(math.prod(touched.shape[:axis]), touched.shape[axis], -1))
                counts = weigh(lines, windows.first - reach[axis].start, np.ones_like(windows.gains))
                touched = counts.reshape(*touched.shape[:axis], -1, *touched.shape[axis + 1 :])
            return np.asarray((touched > 0) & ~np.isfinite(actual))

        return accepts

    def _extrapolate(self, block: Block, chunk: Chunk) -> None:
        """Writes the extrapolation value where a coordinate lies outside the input."""
        for axis, each in self._filters.items():
            if not each.axis.leaves_the_input:
                continue
            _, _, outside = each.axis.locate(np.arange(chunk[axis].start, chunk[axis].stop))
            for array in (block.values, block.unrounded, *(block.span or ())):
                if array is not None:
                    np.moveaxis(array, axis, 0)[outside] = self._fill
            if block.bound is not None:
                # A separable implementation goes on to filter the value along the other axes.
                error = abs(float(self._fill)) * self._error_of_constant(chunk)
                np.moveaxis(block.bound, axis, 0)[outside] = np.moveaxis(error, axis, 0)[outside]

    def _error_of_constant(self, chunk: Chunk) -> Array:
        error = np.full(chunk_shape(chunk), self._relative_error)
        for axis, each in self._filters.items():
            leaks = each.sensitivity(chunk[axis].start, chunk[axis].stop, self._coordinate_roundoff).leaks.sum(1)
            np.moveaxis(error, axis, -1)[...] += leaks * self._precision.roundoff
        return error
