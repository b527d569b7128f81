"""How elementwise kernels go wrong."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from opverify.oracle.compute.chunks import Chunk
from opverify.oracle.judging.diagnosis.operands import Lookup, broadcast_lookups, input_name, rounded_inputs
from opverify.oracle.judging.diagnosis.trial import Suspect, Trial, suspects_of
from opverify.oracle.ops.elementwise.base import Elementwise
from opverify.types.dtypes import Array

# Operators that are easily taken for each other.
_SIBLINGS = (
    ("Floor", "Ceil", "Round"),
    ("Less", "LessOrEqual"),
    ("Greater", "GreaterOrEqual"),
    ("Min", "Max"),
    ("Add", "Sub"),
    ("Sum", "Mean"),
    ("Or", "Xor"),
    ("Sigmoid", "HardSigmoid"),
    ("Exp", "Expm1"),
    ("Log", "Log1p"),
    ("com.microsoft.Gelu", "com.microsoft.FastGelu", "com.microsoft.QuickGelu"),
)
# The positions of two operands whose order matters.
_SWAPPABLE = {"Where": (1, 2)} | dict.fromkeys(
    (
        "SwiGLU",
        "com.microsoft.GatedAdd",
        "Sub",
        "Div",
        "Pow",
        "Mod",
        "Less",
        "LessOrEqual",
        "Greater",
        "GreaterOrEqual",
        "BitShift",
    ),
    (0, 1),
)


def misreading(op: Elementwise, lookups: dict[int, Lookup]) -> type[Elementwise]:
    """The operator's class, changed so that the operands at these positions come from the lookups."""

    def part(self: Elementwise, position: int, chunk: Chunk) -> Array:
        if position not in lookups:
            return type(op).part(self, position, chunk)
        values = lookups[position](np.ix_(*(np.arange(cut.start, cut.stop) for cut in chunk)))
        return values.reshape((1,) * (len(chunk) - values.ndim) + values.shape)

    return type("Misreading", (type(op),), {"part": part})


@suspects_of(Elementwise)
def elementwise_suspects(op: Elementwise, trial: Trial) -> Iterator[Suspect]:
    if not trial.has_wrong_values:
        return
    node, shape = op.node, op.outputs[0].shape
    if node.op in _SWAPPABLE:
        first, second = _SWAPPABLE[node.op]
        swapped = {first: node.input(second).numpy(), second: node.input(first).numpy()}
        yield trial.suspect("operands_swapped", "the operands are taken the other way round", swapped)
    for sibling in _siblings_of(node.op):
        yield trial.suspect("wrong_operator", f"this is {sibling}", op=sibling)
    if op.operands[0].dtype.startswith(("int", "uint")):
        dtype = op.operands[0].dtype
        yield Suspect(
            "wrong_signedness", f"{dtype} is read as {_other_sign(dtype)}", partial(_has_other_sign, op, trial)
        )
    for position, (operand, own_shape) in enumerate(zip(op.operands, op.shapes, strict=False)):
        if operand.size != math.prod(own_shape):
            continue  # The operator does not simply broadcast it.
        for words, lookup in broadcast_lookups(operand.numpy(), shape):
            detail = f"{input_name(node, position)} {words}"
            yield trial.suspect("wrong_broadcast", detail, kind=misreading(op, {position: lookup}))
    if op.rounds:
        yield from map(trial.suspect_of, rounded_inputs(trial, range(min(len(op.operands), len(node.inputs)))))


def _siblings_of(name: str) -> list[str]:
    group = next((group for group in _SIBLINGS if name in group), ())
    return [each for each in group if each != name]


def _other_sign(dtype: str) -> str:
    return dtype.removeprefix("u") if dtype.startswith("u") else f"u{dtype}"


def _has_other_sign(op: Elementwise, trial: Trial) -> bool:
    dtype = op.operands[0].dtype
    reinterpreted: dict[str | int, Array] = {}
    for position, tensor in enumerate(op.node.inputs):
        if tensor is not None and tensor.dtype == dtype:
            reinterpreted[position] = tensor.numpy().view(_other_sign(dtype))
    variant = trial.variant(reinterpreted)
    actual = trial.outputs[0]
    return trial.fits(variant, [actual.view(variant.outputs[0].dtype) if op.dtype == dtype else actual])
