"""One large row for every operator: 16 million float32 elements, unless the operator needs something else."""

from collections.abc import Iterator
from contextlib import suppress
from random import Random
from typing import Any

import numpy as np

from benchmarks.rows import case, family_rows, fixed_rows, noise
from opverify.errors import InvalidCase
from opverify.oracle.core.operator import operators, resolve
from opverify.oracle.core.type_codes import TYPE_CODES
from opverify.oracle.generation.generator import CaseGenerator, Excluded, int64s
from opverify.spec.schemas import allowed_dtypes, find_schema, newest_opset
from opverify.types.case import Case
from opverify.types.tensor import Tensor

_SHAPE = [16, 64, 128, 128]
_X, _CHANNELS = noise(_SHAPE), noise([64], seed=2)
_MOST_FIXED_INPUTS = 9
"""An operator that allows more inputs than this is variadic."""
# The range of the inputs, where the default would leave the function's domain or make a product overflow.
_DOMAINS = {"Acosh": (1, 9), "ReduceProd": (0.9, 1.1)}
_DOMAINS |= dict.fromkeys(["Log", "Sqrt", "Pow", "ReduceLogSum"], (0.1, 9))
_DOMAINS |= dict.fromkeys(["Acos", "Asin", "Atanh", "Log1p"], (-0.99, 0.99))
_ATTRIBUTES: dict[str, dict[str, Any]] = {
    "BitCast": {"to": TYPE_CODES["int32"]},
    "BitShift": {"direction": "LEFT"},
    "Cast": {"to": TYPE_CODES["int32"]},
    "GroupNormalization": {"num_groups": 8},
    "LRN": {"size": 5},
    "LpPool": {"kernel_shape": [2, 2], "strides": [2, 2]},
    "Mod": {"fmod": 1},
    "SpaceToDepth": {"blocksize": 2},
}


def _special_inputs() -> dict[str, list[Any]]:
    """The inputs of the operators that do not take tensors of one shape and dtype."""
    picks = np.random.default_rng(1).integers(0, 128, _SHAPE)
    return {
        "BitShift": [noise(_SHAPE, "int32"), (picks % 32).astype(np.int32)],
        "CastLike": [noise(_SHAPE, "int64"), np.float32(0)],
        "Clip": [_X, np.float32(-0.5), np.float32(0.5)],
        "ConstantOfShape": [int64s(_SHAPE)],
        "Expand": [noise([16, 1, 128, 128]), int64s(_SHAPE)],
        "EyeLike": [noise([4096, 4096])],
        "GatherND": [noise([128, 128, 128]), picks.reshape(-1, 2)[: 1 << 17]],
        "GroupNormalization": [_X, _CHANNELS, _CHANNELS],
        "OneHot": [picks[..., 0], np.int64(128), np.array([0, 1], np.float32)],
        "RMSNormalization": [_X, noise([128], seed=2)],
        "Range": [np.float32(0), np.float32(1 << 23), np.float32(0.5)],
        "Reshape": [_X, int64s([4096, -1])],
        "Scatter": [_X, picks % 16, noise(_SHAPE, seed=2)],
        "Slice": [_X, int64s([1, 1]), int64s([-1, -1]), int64s([2, 3])],
        "Squeeze": [noise([1, *_SHAPE])],
        "Tile": [noise([16, 64, 64, 64]), int64s([1, 1, 2, 2])],
        "TopK": [noise([512, 32768]), int64s([50])],
        "Unsqueeze": [_X, int64s([0])],
    }


def _uniform_inputs(op: str) -> list[Any]:
    schema = find_schema(op, None)
    allowed = allowed_dtypes(schema, schema.inputs[0].type_str)
    dtype = next(each for each in ("float32", "int32", "bool") if each in allowed)
    ends = dict(zip(("low", "high"), _DOMAINS.get(op, ()), strict=False))
    count = 2 if schema.max_input > _MOST_FIXED_INPUTS else schema.min_input
    inputs: list[Any] = [noise(_SHAPE, dtype, seed + 1, **ends) for seed in range(count)]
    if op.startswith("Reduce"):
        inputs.append(int64s([-1]))
    return inputs


def operator_rows() -> Iterator[Case]:
    """An operator that has rows in the other tables takes the first of those."""
    inputs = _special_inputs()
    of_families = [each for table in ("rows", "language_rows") for _, each in family_rows(table)]
    known = {each.op: each for each in reversed([*fixed_rows(for_cpu=True), *of_families])}
    known["Constant"] = case("", "Constant", []).model_copy(update={"attributes": {"value": Tensor.model_validate(_X)}})
    known["Upsample"] = case("", "Upsample", [noise([16, 64, 64, 64]), np.array([1, 1, 2, 2], np.float32)], 9)
    for op in operators():
        if op in known and op not in _ATTRIBUTES:
            yield known.pop(op).model_copy(update={"name": op})
            continue
        try:
            opset = 10 if op == "Scatter" else newest_opset(op)
            row = case(op, op, inputs.get(op) or _uniform_inputs(op), opset, **_ATTRIBUTES.get(op, {}))
            resolve(row)
        except (InvalidCase, StopIteration):
            row = _drawn(op)
        yield row


def _drawn(op: str) -> Case:
    """A seeded case of a model's size, for an operator whose inputs must fit one another."""
    random = Random(op)
    while True:
        with suppress(Excluded, InvalidCase):
            row = operators()[op].draw(CaseGenerator(op, random.randint, size="model"))
            return resolve(row).node.case.model_copy(update={"name": op})
