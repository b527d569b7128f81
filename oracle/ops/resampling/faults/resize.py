"""How Resize kernels go wrong."""

import dataclasses
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import partial

import numpy as np

from opverify.oracle.core.readings import UNIT_SCALE_SKIPS_AXIS
from opverify.oracle.generation.generator import int64s
from opverify.oracle.judging.diagnosis.trial import Suspect, Trial, suspects_of
from opverify.oracle.ops.resampling.filters.axis import Axis
from opverify.oracle.ops.resampling.filters.taps import Filter
from opverify.oracle.ops.resampling.resize import Resize
from opverify.types.dtypes import Array

_Region = tuple[Fraction, Fraction]
_LARGEST_FLOAT16 = 65504
_FLOAT16_FRACTION_BITS = 24
"""Every float16 is a multiple of 2^-24."""
_NUDGES_PER_UNIT = 1 << 21
"""A nudge is 2^-21 of a coordinate and of the terms that cancel in it, which is eight float32 roundings."""
_MOST_NUDGED_AXES = 3


@suspects_of(Resize)
def resize_suspects(op: Resize, trial: Trial) -> Iterator[Suspect]:
    attributes = op.node.attributes
    mode, shape = attributes["mode"], op.outputs[0].shape
    if mode == "cubic":
        for a in {-0.75, -0.5, -1.0, 0.75, 0.5} - {attributes["cubic_coeff_a"]}:
            yield trial.suspect("wrong_cubic_coeff_a", f"computed with cubic_coeff_a = {a}", cubic_coeff_a=a)
    if any(axis < 0 for axis in attributes.get("axes") or []):
        yield trial.suspect(
            "negative_axes_mishandled",
            "the aspect ratio policy skips axes given as negative",
            kind=_NegativeAxesSkipped,
        )
    yield trial.suspect(
        "scale_from_shapes", "coordinates use output length / input length, not the scale", kind=_ScaleFromShapes
    )
    skipped = frozenset({UNIT_SCALE_SKIPS_AXIS})
    yield Suspect(
        UNIT_SCALE_SKIPS_AXIS.name,
        UNIT_SCALE_SKIPS_AXIS.meaning,
        lambda: trial.fits(trial.variant().under(skipped)),
    )
    if mode == "nearest" or attributes.get("coordinate_transformation_mode") == "tf_crop_and_resize":
        detail = "each wrong element is what a coordinate gives that float32 rounding has moved across a tie or an edge"
        yield Suspect("tie_lost_to_float32", detail, partial(_ties_lost, trial))
    if mode != "nearest":
        yield trial.suspect("zeros_beyond_edges", "taps beyond an edge read 0, not the edge's value", kind=_ZeroEdges)
    yield trial.suspect("float16_coordinates", "coordinates are rounded to float16", kind=_Float16Coordinates)
    if len(shape) > 2 and shape[:-2] != op.x.shape[:-2]:
        detail = "channels-last data is treated as channels-first"
        if shape[-1] == op.x.shape[-1]:
            yield Suspect(
                "channels_last_as_first",
                f"{detail}: its memory is read in that order",
                partial(_reads_as_channels_first, op, trial),
            )
        yield Suspect(
            "channels_last_as_first",
            f"{detail}: only the last two axes are resized",
            partial(_resizes_only_last_two, op, trial),
        )


class _ScaleFromShapes(Resize):
    def axis(self, length: int, resized: int, scale: Fraction, region: _Region) -> Axis:
        return super().axis(length, resized, Fraction(resized, length), region)


class _NegativeAxesSkipped(Resize):
    def targets(self, lengths: list[int], regions: list[_Region]) -> list[tuple[Fraction, int]]:
        sizes, policy = self.node.numbers("sizes"), self.node.attributes["keep_aspect_ratio_policy"]
        if not sizes or policy == "stretch":
            return super().targets(lengths, regions)
        counted = [axis >= 0 for axis in self.node.attributes["axes"]]
        ratios = [
            Fraction(size, length or 1)
            for size, length, is_counted in zip(sizes, lengths, counted, strict=True)
            if is_counted
        ]
        choose = min if policy == "not_larger" else max
        scale = choose(ratios, default=Fraction(1))
        scales = [scale if is_counted else Fraction(1) for is_counted in counted]
        return [
            (each, math.floor(each * length + Fraction(1, 2))) for each, length in zip(scales, lengths, strict=True)
        ]


@dataclass(frozen=True)
class _Float16Axis(Axis):
    def locate(self, positions: Array) -> tuple[Array, Array, Array]:
        floors, rest, outside = super().locate(positions)
        rounded = (
            np.minimum(floors + rest.astype(float) / self.denominator, _LARGEST_FLOAT16)
            .astype(np.float16)
            .astype(float)
        )
        whole = np.floor(rounded)
        return whole.astype(np.int64), np.frompyfunc(int, 1, 1)((rounded - whole) * self.denominator), outside


class _Float16Coordinates(Resize):
    def axis(self, length: int, resized: int, scale: Fraction, region: _Region) -> Axis:
        exact = super().axis(length, resized, scale, region)
        step, offset, denominator = (
            each << _FLOAT16_FRACTION_BITS for each in (exact.step, exact.offset, exact.denominator)
        )
        return _Float16Axis(length, resized, step, offset, denominator, exact.crops)


@dataclass(frozen=True)
class _ZeroEdgeFilter(Filter):
    @property
    def only_picks(self) -> bool:
        return self.axis.is_identity

    @property
    def weight_denominator(self) -> None:
        return None

    def weights(self, floors: Array, distances: Array) -> Array:
        return np.asarray(super().weights(floors, distances) * self.inside(floors, distances.shape[1]))


class _ZeroEdges(Resize):
    filter_kind = _ZeroEdgeFilter


def _nudged(signs: tuple[int, ...]) -> type[Resize]:
    """A Resize whose inexact axes, in turn, have their coordinates moved slightly down (-1), up (1) or not at all."""
    turns = iter(signs)

    class Nudged(Resize):
        def axis(self, length: int, resized: int, scale: Fraction, region: _Region) -> Axis:
            exact = super().axis(length, resized, scale, region)
            # Float32 computes such an axis exactly, so a tie on the wrong side has another cause.
            if exact.is_identity or exact.is_dyadic:
                return exact
            sign = next(turns, 0)
            shift = abs(exact.offset) + math.ceil(1 + exact.cancelled) * exact.denominator
            step = exact.step * _NUDGES_PER_UNIT + sign * abs(exact.step)
            offset = exact.offset * _NUDGES_PER_UNIT + sign * shift
            return dataclasses.replace(
                exact, step=step, offset=offset, denominator=exact.denominator * _NUDGES_PER_UNIT
            )

    return Nudged


def _ties_lost(trial: Trial) -> bool:
    """Rounding goes either way from one position to the next, so each element may follow any nudge."""

    assert isinstance(trial.operator, Resize)
    moved = min(sum(sources is not None for sources in trial.operator.remap.sources), _MOST_NUDGED_AXES)
    unexplained = trial.wrong(trial.variant(), trial.outputs[0])
    if not unexplained.any():
        return False
    for signs in itertools.product((-1, 1, 0), repeat=moved):
        unexplained &= trial.wrong(trial.variant(kind=_nudged(signs)), trial.outputs[0])
    return not unexplained.any()


def _rearranged(op: Resize, trial: Trial, x: Array, sources: list[int | None]) -> Resize:
    """The node on `x`, whose axis n is resized as the node's axis sources[n] is."""
    node = op.node
    listed = [axis % len(op.x.shape) for axis in node.attributes.get("axes") or range(len(op.x.shape))]
    places = [listed.index(source) if source in listed else None for source in sources]
    inputs: dict[str | int, Array | None] = {"X": x}
    if scales := node.numbers("scales"):
        inputs["scales"] = np.array([1 if place is None else scales[place] for place in places], np.float32)
    else:
        shape = op.outputs[0].shape
        inputs["sizes"] = int64s(
            [n if source is None else shape[source] for n, source in zip(x.shape, sources, strict=True)]
        )
    if len(roi := node.numbers("roi") or []) == 2 * len(listed):
        starts = [0 if place is None else roi[place] for place in places]
        ends = [1 if place is None else roi[len(listed) + place] for place in places]
        inputs["roi"] = np.array(starts + ends, np.float32)
    variant = trial.variant(inputs, axes=None, keep_aspect_ratio_policy=None)
    assert isinstance(variant, Resize)
    return variant


def _reads_as_channels_first(op: Resize, trial: Trial) -> bool:
    rank = len(op.x.shape)
    order = [0, rank - 1, *range(1, rank - 1)]
    variant = _rearranged(op, trial, op.x.numpy().reshape([op.x.shape[axis] for axis in order]), list(order))
    actual = trial.outputs[0]
    return actual.shape == op.outputs[0].shape and trial.fits(variant, [actual.reshape(variant.outputs[0].shape)])


def _resizes_only_last_two(op: Resize, trial: Trial) -> bool:
    """The other axes' output indices are used as input indices. Reads past the input's end may give anything."""
    x, actual = op.x.numpy(), trial.outputs[0]
    if actual.shape != op.outputs[0].shape or not actual.size:
        return False
    planes = x.reshape(-1, *x.shape[-2:])
    strides = [math.prod(x.shape[axis + 1 : -2]) for axis in range(x.ndim - 2)]
    read = np.tensordot(strides, np.indices(actual.shape[:-2]), 1).ravel()
    inside = read < len(planes)
    variant = _rearranged(op, trial, planes[read[inside]], [None, x.ndim - 2, x.ndim - 1])
    got = actual.reshape(-1, *actual.shape[-2:])
    # The first plane is right under many faults, so alone it counts only if the rest read as zeros.
    return bool(inside.sum() > 1 or not got[~inside].any()) and trial.fits(variant, [got[inside]])
