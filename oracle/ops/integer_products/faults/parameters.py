"""How a quantised product goes wrong in its zero points, its scales, and the way back to levels."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from opverify.oracle.compute.chunks import Chunk
from opverify.oracle.judging.diagnosis.operands import input_name
from opverify.oracle.judging.diagnosis.trial import Suspect, Trial, suspects_of
from opverify.oracle.ops.integer_products.base import Y_SCALE, Y_ZERO_POINT, IntegerProduct
from opverify.oracle.ops.integer_products.requantising import Requantising, ToLevels
from opverify.oracle.ops.products.contraction.sum_of_products import Prepare
from opverify.oracle.ops.quantisation.faults.quantize import ROUNDINGS
from opverify.types.dtypes import Array, integer_range, saturate

_OTHER_SIGN = {"int8": "uint8", "uint8": "int8"}
_Centre = Callable[[Array, Array], Array]
"""Takes levels and their zero points."""


@suspects_of(IntegerProduct)
def parameter_suspects(op: IntegerProduct, trial: Trial) -> Iterator[Suspect]:
    if not trial.has_wrong_values:
        return
    yield from _left_out_or_shared(op, trial)
    for factor in range(len(op.factors)):
        yield from _centring_suspects(op, trial, factor)
    if op.is_padded and (zero := op.zero_points[0]):
        kind = _padded_with(op, -int(op.parameter(zero)))
        yield trial.suspect("padding_leaks", "the padding holds the level 0, not the zero point", kind=kind)
    if op.scales:
        inverse = 1 / op.node.input(Y_SCALE).numpy()
        yield trial.suspect("scale_inverted", "the sums are multiplied by y_scale", {Y_SCALE: np.asarray(inverse)})
        for cause, detail, to_levels in _level_faults(*integer_range(trial.dtype)):
            yield trial.suspect(cause, detail, kind=_with_levels(op, to_levels))


def _left_out_or_shared(op: IntegerProduct, trial: Trial) -> Iterator[Suspect]:
    node, zeros = op.node, [each.position for each in op.zero_points if each]
    # Without scales the zero points are optional inputs, which are left out for every operator.
    for position in [*zeros, Y_ZERO_POINT] if op.scales else []:
        name, nothing = input_name(node, position), np.zeros_like(node.input(position).numpy())
        yield trial.suspect(f"{name}_ignored", f"computed as if {name} were 0", {position: nothing})
    several = [at for at in [*zeros, *(each.position for each in op.scales)] if node.input(at).size > 1]
    groups = [[position] for position in several] + [several] * (len(several) > 1)
    for group in groups:
        firsts: dict[str | int, Array] = {at: node.input(at).numpy().ravel()[:1] for at in group}
        names = " and of ".join(input_name(node, position) for position in group)
        yield trial.suspect("wrong_broadcast", f"every output takes the first element of {names}", firsts)


def _centring_suspects(op: IntegerProduct, trial: Trial, factor: int) -> Iterator[Suspect]:
    position, zero = op.factor_positions[factor], op.zero_points[factor]
    name, dtype = input_name(op.node, position), op.factors[factor].dtype
    other = _OTHER_SIGN[dtype]
    misread: dict[str | int, Array] = {
        at: op.node.input(at).numpy().view(other) for at in ([position, zero.position] if zero else [position])
    }
    yield trial.suspect("wrong_signedness", f"{name} is read as {other}", misread)
    if zero is None:
        return
    faults: list[tuple[str, str, _Centre]] = [
        ("zero_point_misapplied", f"{name}'s zero point is added", partial(np.add, dtype=np.int16)),
        ("unsigned_wrap", f"{name} less its zero point wraps around in uint8", partial(_wrapped_in, np.uint8)),
        ("overflow", f"{name} less its zero point wraps around in int8", partial(_wrapped_in, np.int8)),
    ]
    for cause, detail, centre in faults:
        yield trial.suspect(cause, detail, kind=_centred_by(op, factor, centre))


def _wrapped_in(dtype: type, levels: Array, zero: Array) -> Array:
    return np.asarray(levels - zero).view(dtype)


def _level_faults(low: int, high: int) -> Iterator[tuple[str, str, ToLevels]]:
    def rounded_by(rounding: Callable[[Array], Array], steps: Array, zero: Array) -> Array:
        return saturate(np.asarray(rounding(steps) + zero), zero.dtype.name)

    def kept_within(lowest: int, highest: int, steps: Array, zero: Array) -> Array:
        return np.asarray(np.clip(rounded_by(np.rint, steps, zero), lowest, highest))

    def wrapped(steps: Array, zero: Array) -> Array:
        return np.asarray(np.rint(steps) + zero).astype(np.int64).astype(zero.dtype)

    def shifted_first(steps: Array, zero: Array) -> Array:
        return saturate(np.asarray(np.rint(steps + zero)), zero.dtype.name)

    for words, rounding in ROUNDINGS.items():
        yield "wrong_rounding", words, partial(rounded_by, rounding)
    yield "saturation_missing", "a level outside the output's dtype wraps around", wrapped
    for lowest, highest in ((low + 1, high), (low, high - 1), (low, high // 2), (max(low, 0), high)):
        yield (
            "wrong_saturation",
            f"levels are kept within {lowest} and {highest}",
            partial(kept_within, lowest, highest),
        )
    yield "zero_point_misapplied", "y_zero_point is added before rounding", shifted_first


def _centred_by(op: IntegerProduct, changed: int, wrongly: _Centre) -> type[IntegerProduct]:
    def centre(self: IntegerProduct, factor: int, levels: Array, zero: Array) -> Array:
        return np.asarray(wrongly(levels, zero)) if factor == changed else type(op).centre(self, factor, levels, zero)

    return type("Miscentred", (type(op),), {"centre": centre})


def _padded_with(op: IntegerProduct, value: int) -> type[IntegerProduct]:
    def contract(self: IntegerProduct, chunk: Chunk, name: str, prepare: Prepare, padding: float) -> Array:
        return type(op).contract(self, chunk, name, prepare, padding + value)

    return type("Mispadded", (type(op),), {"contract": contract})


def _with_levels(op: IntegerProduct, to_levels: ToLevels) -> type[IntegerProduct]:
    def requantising(self: IntegerProduct) -> Requantising:
        return replace(type(op).requantising(self), to_levels=to_levels)

    return type("Misrounded", (type(op),), {"requantising": requantising})
