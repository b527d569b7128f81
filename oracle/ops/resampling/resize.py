"""Resize."""

import itertools
import math
from dataclasses import replace
from fractions import Fraction
from functools import partial

import numpy as np

from opverify.errors import LimitExceeded, quote
from opverify.oracle.compute.arrays import same_values
from opverify.oracle.compute.chunks import Chunk
from opverify.oracle.core.answer import Answer, Block
from opverify.oracle.core.node import Node
from opverify.oracle.core.operator import Operator
from opverify.oracle.core.readings import (
    EXACT_FLOAT_SCALE,
    FILTERS_UNCHANGED_AXES,
    FRACTIONAL_LENGTH,
    OPSET10_FLOOR,
    ROI_SCALES_LENGTH,
    UNIT_SCALE_SKIPS_AXIS,
    Reading,
)
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.ops.resampling.filters.axis import NEAREST_MODES, Axis, coordinate_modes
from opverify.oracle.ops.resampling.filters.interpolate import Interpolation
from opverify.oracle.ops.resampling.filters.simplest_fraction import simplest_fraction
from opverify.oracle.ops.resampling.filters.taps import Filter
from opverify.oracle.ops.resampling.remap import Remap, Sources
from opverify.oracle.ops.resampling.resize_cases import draw_resize
from opverify.types.case import Case
from opverify.types.dtypes import Array, is_float, round_floats, saturate

EITHER_SCALE_AT_TIES = Reading(
    "either_scale_at_ties", "each tie of nearest may follow the scale's exact float value or the fraction it stands for"
)
EXTRAPOLATION_WRAPS = Reading(
    "extrapolation_wraps", "an extrapolation_value that the integer dtype cannot hold wraps around, and is not clamped"
)
MAX_TAPS = 1 << 20
_COORDINATE_MODES_SINCE = 11
_LARGEST_CUBIC_A = 1000
_FLOAT32_RANGE = 2**128
_HALF = Fraction(1, 2)
_CROP = "tf_crop_and_resize"
_SHIFTING = (_CROP, "tf_half_pixel_for_nn")
"""The modes that move an axis even at scale 1."""


class Resize(Operator, ops=["Resize"]):
    """Either `remap` alone gives the output, or `filters` do and `remap` says what is extrapolated."""

    filter_kind: type[Filter] = Filter

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.x = node.input("X")
        self._has_coordinate_modes = node.version >= _COORDINATE_MODES_SINCE
        if self._has_coordinate_modes:
            self._mode = node.choice("mode", ["nearest", "linear", "cubic"])
            self._transform = node.choice("coordinate_transformation_mode", coordinate_modes(node.version))
        else:
            self._mode = node.choice("mode", ["nearest", "linear"])
            self._transform = "asymmetric"
        rank = len(self.x.shape)
        listed = node.numbers("axes")
        resizable = node.axes("axes", listed, rank) if listed else list(range(rank))
        regions = self._regions(len(resizable))
        targets = self.targets([self.x.shape[axis] for axis in resizable], regions)
        shape = list(self.x.shape)
        for axis, (_, resized) in zip(resizable, targets, strict=True):
            shape[axis] = resized
        self.outputs = [node.output(self.x.dtype, shape)]
        self._resizable, self._regions_of_axes = resizable, regions
        self.filters: dict[int, Filter] = {}
        sources = self._plan_axes([scale for scale, _ in targets])
        self._estimate_work(shape)
        self.remap = Remap(sources, self._fill())

    def _plan_axes(self, scales: list[Fraction]) -> list[Sources | None]:
        """Adds a filter for each axis that is interpolated. Returns the nearest sources of each axis that moves."""
        node, shape = self.node, self.outputs[0].shape
        # The spec does not allow this reading, so it is never tried. It holds only if the case asks for it.
        keeps_unit_scale_still = UNIT_SCALE_SKIPS_AXIS in node.readings or self._transform not in _SHIFTING
        make_filter, antialias = self._filter_maker(), node.flag("antialias")
        given = dict(zip(self._resizable, zip(scales, self._regions_of_axes, strict=True), strict=True))
        sources: list[Sources | None] = [None] * len(shape)
        for axis, length in enumerate(self.x.shape):
            scale, region = given.get(axis, (Fraction(1), None))
            rounding = self._nearest_mode(scale)  # This validates the attribute even for an empty output.
            if 0 in shape:
                continue
            if region is None or (scale == 1 and keeps_unit_scale_still):
                line = Axis(length, length, step=1, offset=0, denominator=1)
            else:
                line = self.axis(length, shape[axis], scale, region)
            squeeze = min(scale, Fraction(1)) if antialias else Fraction(1)
            interpolates = self._mode != "nearest"
            if line.is_identity and squeeze == 1:
                interpolates = interpolates and length > 1 and node.reads(FILTERS_UNCHANGED_AXES)
            else:
                sources[axis] = partial(line.nearest, rounding)
            if interpolates:
                self.filters[axis] = make_filter(line, squeeze=squeeze)
        return sources

    def answers(self) -> list[Answer]:
        (output,) = self.outputs
        if not self.filters:
            return [self._with_other_ties(self.remap.answer(self.x.numpy(), output))]
        return [Answer(output, Interpolation(self.node, self.x.numpy(), self.filters, self.remap.fill, output).block)]

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        return draw_resize(generator)

    def _fill(self) -> Array:
        value, dtype = self.node.attributes.get("extrapolation_value", 0.0), self.x.dtype
        if is_float(dtype):
            return round_floats(np.array(value), dtype)
        clamped = saturate(np.array(value), dtype)
        is_out_of_range = dtype != "bool" and math.isfinite(value) and int(clamped) != int(value)
        if is_out_of_range and self.node.reads(EXTRAPOLATION_WRAPS):
            return np.array(int(value) % 2**64, np.uint64).astype(dtype)
        return clamped

    def _with_other_ties(self, answer: Answer) -> Answer:
        """Under EITHER_SCALE_AT_TIES, accepts what the stored scale picks and what the fraction it stands for picks.

        A kernel divides by the stored scale and rounds, so it follows the one at some ties and the other elsewhere.
        """
        scales = [{Fraction(value), simplest_fraction(value, "float32")} for value in self.node.numbers("scales") or []]
        is_open = self._mode == "nearest" and answer.type.size and any(len(both) == 2 for both in scales)
        if not (is_open and self.node.reads(EITHER_SCALE_AT_TIES)):
            return answer
        choices = [[sources] for sources in self.remap.sources]
        for axis, both, region in zip(self._resizable, scales, self._regions_of_axes, strict=True):
            if len(both) == 2:
                lines = [self.axis(self.x.shape[axis], answer.type.shape[axis], scale, region) for scale in both]
                choices[axis] = [partial(line.nearest, self._nearest_mode(min(both))) for line in lines]
        x, fill = self.x.numpy(), self.remap.fill
        others = [Remap(sources, fill).answer(x, answer.type) for sources in itertools.product(*choices)]

        def block(chunk: Chunk, bounded: bool) -> Block:
            def follows_another(actual: Array) -> Array:
                accepted = np.zeros(actual.shape, bool)
                for other in others:
                    accepted |= same_values(actual, other.block(chunk, False).values)
                return accepted

            return replace(answer.block(chunk, bounded), also_right=follows_another)

        return replace(answer, block=block)

    def _fractions(self, name: str) -> list[Fraction]:
        """The floats of an input, as the simplest fractions that they stand for."""
        values = self.node.numbers(name) or []
        if not all(map(math.isfinite, values)):
            self.node.refuse(name, f"must be finite, not {quote(values)}")
        tensor = self.node.optional(name)
        simplest = [simplest_fraction(value, tensor.dtype if tensor else "float32") for value in values]
        if simplest != values and self.node.reads(EXACT_FLOAT_SCALE):
            return [Fraction(value) for value in values]
        return simplest

    def _regions(self, count: int) -> list[tuple[Fraction, Fraction]]:
        if self._transform != _CROP:
            return [(Fraction(0), Fraction(1))] * count
        roi = self._fractions("roi")
        if len(roi) != 2 * count:
            self.node.refuse("roi", f"{_CROP} needs {2 * count} entries (starts, then ends), not {len(roi)}")
        return list(zip(roi[:count], roi[count:], strict=True))

    def targets(self, lengths: list[int], regions: list[tuple[Fraction, Fraction]]) -> list[tuple[Fraction, int]]:
        """The scale and the output length of each resizable axis."""
        node = self.node
        scales, sizes = self._fractions("scales"), node.numbers("sizes") or []
        policy = "stretch"
        if "keep_aspect_ratio_policy" in node.attributes:
            policy = node.choice("keep_aspect_ratio_policy", ["stretch", "not_larger", "not_smaller"])
        if lengths and bool(scales) == bool(sizes):
            node.refuse("scales", "give exactly one of scales and sizes")
        count = len(scales or sizes)
        if count != len(lengths):
            node.refuse(
                "scales" if scales else "sizes", f"needs one entry for each of {len(lengths)} axes, not {count}"
            )
        if scales:
            return self._targets_from_scales(scales, lengths, regions)
        return self._targets_from_sizes(sizes, lengths, policy)

    def _targets_from_scales(
        self, scales: list[Fraction], lengths: list[int], regions: list[tuple[Fraction, Fraction]]
    ) -> list[tuple[Fraction, int]]:
        if min(scales) <= 0:
            self.node.refuse("scales", f"must be above 0, not {float(min(scales))}")
        extents = [end - start for start, end in regions]
        if any(extent != 1 for extent in extents) and self.node.reads(ROI_SCALES_LENGTH):
            spans = [length * abs(extent) for length, extent in zip(lengths, extents, strict=True)]
            return [(scale, math.floor(span * scale)) for scale, span in zip(scales, spans, strict=True)]
        return [(scale, math.floor(length * scale)) for scale, length in zip(scales, lengths, strict=True)]

    def _targets_from_sizes(self, sizes: list[int], lengths: list[int], policy: str) -> list[tuple[Fraction, int]]:
        if min(sizes, default=0) < 0:
            self.node.refuse("sizes", f"must not be negative, and one is {min(sizes)}")
        pairs = list(zip(sizes, lengths, strict=True))
        if policy == "stretch":
            if any(size and not length for size, length in pairs):
                self.node.refuse("sizes", f"an empty axis of {self.x} cannot be given a length")
            return [(Fraction(size, length or 1), size) for size, length in pairs]
        pick = min if policy == "not_larger" else max
        scale = pick((Fraction(size, length) for size, length in pairs if length), default=Fraction(1))
        return [(scale, math.floor(scale * length + _HALF)) for length in lengths]

    def axis(self, length: int, resized: int, scale: Fraction, region: tuple[Fraction, Fraction]) -> Axis:
        """The coordinates of one axis under the coordinate_transformation_mode."""
        step, offset, cancelled = 1 / scale, Fraction(0), 0.0
        match self._transform:
            case "half_pixel":
                offset = step / 2 - _HALF
            case "pytorch_half_pixel" if resized > 1:
                offset = step / 2 - _HALF
            case "half_pixel_symmetric":
                offset = (length - resized * step) / 2 + step / 2 - _HALF
                cancelled = length / 2
            case "tf_half_pixel_for_nn":
                offset = step / 2
            case "align_corners":
                span = Fraction(resized)
                if length * scale != resized and self.node.reads(FRACTIONAL_LENGTH):
                    span = length * scale
                step = (length - 1) / (span - 1) if resized > 1 else Fraction(0)
            case "tf_crop_and_resize":
                start, end = (each * (length - 1) for each in region)
                step = (end - start) / (resized - 1) if resized > 1 else Fraction(0)
                offset = start if resized > 1 else (start + end) / 2
                if max(abs(start), abs(end)) > _FLOAT32_RANGE:
                    self.node.refuse("roi", "its coordinates are beyond float32's range")
                cancelled = float(abs(start))
        return Axis.of(length, resized, step, offset, self._transform == _CROP, cancelled)

    def _nearest_mode(self, scale: Fraction) -> str:
        if self._has_coordinate_modes:
            return self.node.choice("nearest_mode", NEAREST_MODES)
        # Opset 10 does not say; its node tests and ONNX Runtime round up when shrinking.
        shrinks = self._mode == "nearest" and scale < 1
        return "ceil" if shrinks and not self.node.reads(OPSET10_FLOOR) else "floor"

    def _filter_maker(self) -> partial[Filter]:
        cubic_a = None
        if self._mode == "cubic":
            a = self.node.attributes["cubic_coeff_a"]
            if not abs(a) <= _LARGEST_CUBIC_A:
                self.node.refuse(
                    "cubic_coeff_a", f"must lie between -{_LARGEST_CUBIC_A} and {_LARGEST_CUBIC_A}, not {a}"
                )
            cubic_a = simplest_fraction(a, "float32")
        return partial(self.filter_kind, cubic_a=cubic_a, exclude_outside=self.node.flag("exclude_outside"))

    def _estimate_work(self, shape: list[int]) -> None:
        for axis, each in self.filters.items():
            if 2 * each.reach > MAX_TAPS:
                raise LimitExceeded(
                    "attributes.antialias",
                    f"axis {axis} needs {2 * each.reach:,} taps for each output, above the limit of {MAX_TAPS:,}",
                )
            longest = max(self.x.size, math.prod(shape))
            self.work += longest // max(each.axis.length, each.axis.resized) * each.axis.resized * each.width
