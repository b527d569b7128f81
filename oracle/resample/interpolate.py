"""Applies the filters of all axes to one box of the output, with its error bound."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from opverify.dtypes import Array, is_float
from opverify.tensor import TensorType
from oracle.answer import Block
from oracle.bounds.precision import FLOAT32_ROUNDOFF, Precision
from oracle.bounds.sums import worst_share
from oracle.boxes import Box, box_shape
from oracle.jit import loop_input
from oracle.node import Node
from oracle.readings import NON_FINITE_SPREADS
from oracle.resample.integers import integer_block
from oracle.resample.loops import spread, weigh
from oracle.resample.taps import Filter

# In a weight, its product with the others and with the element, and a division by the sum of weights.
_ROUNDINGS_PER_AXIS = 4
_THICKEST_SLICE = 1 << 17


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

        def cost(axis: int) -> tuple[bool, bool, int]:
            # An axis that every box cuts thin goes first: the other passes then have the least to do.
            # The bound follows the order, so the output's shape decides that, and not the box at hand.
            is_thin = math.prod(output.shape[axis + 1 :]) > _THICKEST_SLICE
            # Shrink first, by whole rows. Then grow from the last axis, whose pass does not vectorise.
            grows = filters[axis].axis.resized >= filters[axis].axis.length
            return not is_thin, grows, -axis if grows else axis

        self._order = sorted(filters, key=cost)

    def block(self, box: Box, bounded: bool) -> Block:
        integers = not is_float(self._dtype)
        reach = self._reach(box, bounded or integers)
        x = loop_input(self._x[reach])
        # A reading about non-finite values counts under a case's own tolerance too.
        has_tolerance = self._node.case.atol is not None or self._node.case.rtol is not None
        magnitudes = np.abs(x) if bounded or integers or has_tolerance else None
        block = Block(*self._passes(box, reach, x, magnitudes if bounded or integers else None))
        if magnitudes is not None and integers:
            block = integer_block(self._node, self._x, self._filters, box, block, self._largest)
        elif magnitudes is not None:
            self._allow_for_non_finite(block, box, reach, x, float(magnitudes.max()))
        self._extrapolate(block, box)
        return block

    @cached_property
    def _largest(self) -> float:
        return max(float(self._x.max()), -float(self._x.min()))

    def _reach(self, box: Box, bounded: bool) -> Box:
        """The part of the input that the box reads."""
        reach = list(box)
        for axis, each in self._filters.items():
            start, stop = box[axis].start, box[axis].stop
            if bounded:
                sensitivity = each.sensitivity(start, stop, self._coordinate_roundoff)
                first, width = sensitivity.first, sensitivity.gains.shape[1]
            else:
                first, width = each.taps(start, stop).first, each.width
            # Coordinates run one way, so the ends hold the extremes.
            reach[axis] = slice(min(first[0], first[-1]), max(first[0], first[-1]) + width)
        return tuple(reach)

    def _passes(self, box: Box, reach: Box, x: Array, magnitudes: Array | None) -> tuple[Array, Array | None]:
        errors, pending = magnitudes, self._relative_error
        if magnitudes is not None and self._precision.flushed_below:
            flushed = np.where(magnitudes < self._precision.flushed_below, magnitudes, 0)
            errors = magnitudes + flushed / x.dtype.type(pending)
        floor = (self._terms + len(self._filters)) * self._precision.underflow
        for axis in self._order:
            each, start, stop = self._filters[axis], box[axis].start, box[axis].stop
            lines = (math.prod(x.shape[:axis]), x.shape[axis], -1)
            shape = (*x.shape[:axis], stop - start, *x.shape[axis + 1 :])
            source = loop_input(x.reshape(lines))
            if errors is not None:
                sensitivity = each.sensitivity(start, stop, self._coordinate_roundoff)
                first = sensitivity.first - reach[axis].start
                incoming = loop_input(errors.reshape(lines))
                leaks = sensitivity.leaks * self._precision.roundoff
                errors = spread(source, incoming, first, sensitivity.gains * pending, leaks, sensitivity.slopes, floor)
                errors, pending = errors.reshape(shape), 1.0
            taps = each.taps(start, stop)
            x = weigh(source, taps.first - reach[axis].start, taps.weights).reshape(shape)
        return x, errors

    def _allow_for_non_finite(self, block: Block, box: Box, reach: Box, x: Array, largest: float) -> None:
        # Below this no partial sum or difference of neighbours overflows.
        safe = self._precision.largest / 2 ** (len(self._filters) + 1)
        if largest < safe:
            return
        if block.bound is not None:
            finite = np.nan_to_num(x, posinf=0, neginf=0)
            block.bound = self._passes(box, reach, finite, np.abs(finite))[1]
        if self._node.reads(NON_FINITE_SPREADS):
            block.also_right = self._near_non_finite(box, safe)

    def _near_non_finite(self, box: Box, safe: float) -> Callable[[Array], Array]:
        def accepts(actual: Array) -> Array:
            reach = self._reach(box, bounded=True)
            touched = loop_input(~(np.abs(loop_input(self._x[reach])) < np.float64(safe)))
            for axis, each in self._filters.items():
                windows = each.sensitivity(box[axis].start, box[axis].stop, self._coordinate_roundoff)
                lines = loop_input(touched.reshape(math.prod(touched.shape[:axis]), touched.shape[axis], -1))
                counts = weigh(lines, windows.first - reach[axis].start, np.ones_like(windows.gains))
                touched = counts.reshape(*touched.shape[:axis], -1, *touched.shape[axis + 1 :])
            return np.asarray((touched > 0) & ~np.isfinite(actual))

        return accepts

    def _extrapolate(self, block: Block, box: Box) -> None:
        for axis, each in self._filters.items():
            if each.axis.leaves_the_input:
                outside = each.axis.locate(np.arange(box[axis].start, box[axis].stop))[2]
                for array in (block.values, block.unrounded, *(block.span or ())):
                    if array is not None:
                        np.moveaxis(array, axis, 0)[outside] = self._fill
                if block.bound is not None:
                    # A separable implementation goes on to filter the value along the other axes.
                    error = abs(float(self._fill)) * self._error_of_constant(box)
                    np.moveaxis(block.bound, axis, 0)[outside] = np.moveaxis(error, axis, 0)[outside]

    def _error_of_constant(self, box: Box) -> Array:
        error = np.full(box_shape(box), self._relative_error)
        for axis, each in self._filters.items():
            leaks = each.sensitivity(box[axis].start, box[axis].stop, self._coordinate_roundoff).leaks.sum(1)
            np.moveaxis(error, axis, -1)[...] += leaks * self._precision.roundoff
        return error
