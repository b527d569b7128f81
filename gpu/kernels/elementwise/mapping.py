"""Plans map.wgsl: one formula for every output element, of operands that are read at any strides."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from opverify.gpu.codegen.builder import VECTOR_BYTES, Builder, Scalar, Storage
from opverify.oracle.core.broadcast import with_rank
from opverify.types.dtypes import Array, Shape

NAMES = "abcd"
"""What a formula calls its operands."""
_FEWEST_LANES = 4
"""Enough to fill a word with any dtype, so that no store needs an atomic."""


@dataclass(frozen=True)
class Operand:
    storage: Storage | None
    """None: the formula gets the position itself, as a u32 that wraps."""
    strides: tuple[int, ...]
    """In elements, for each axis of the output."""
    start: int = 0

    @classmethod
    def broadcast(cls, storage: Storage, own: Shape, shape: Shape) -> "Operand":
        own = with_rank(own, len(shape))
        return cls(storage, tuple(0 if n == 1 else math.prod(own[axis + 1 :]) for axis, n in enumerate(own)))

    @classmethod
    def constant(cls, build: Builder, value: Array, shape: Shape) -> "Operand":
        return cls(build.table(np.reshape(value, 1)), (0,) * len(shape))

    def as_bits(self) -> "Operand":
        return replace(self, storage=self.storage and as_bits(self.storage))


def as_bits(storage: Storage) -> Storage:
    """Unsigned integers keep NaNs and subnormals as they are, and let dtypes of one size share a pipeline."""
    return storage.viewed_as(f"uint{8 * storage.itemsize}")


def merge_axes(shape: Shape, operands: Sequence[Operand]) -> tuple[Shape, list[Operand]]:
    """Drops axes of length 1, and joins those that every operand walks as one. At least one axis is left."""
    axes: list[tuple[int, list[int]]] = []
    for axis, length in enumerate(shape):
        strides = [operand.strides[axis] for operand in operands]
        if axes and axes[-1][1] == [stride * length for stride in strides]:
            axes[-1] = (axes[-1][0] * length, strides)
        elif length != 1:
            axes.append((length, strides))
    axes = axes or [(1, [0] * len(operands))]
    merged = [replace(each, strides=tuple(strides[n] for _, strides in axes)) for n, each in enumerate(operands)]
    return tuple(length for length, _ in axes), merged


def apply(
    build: Builder,
    formula: str,
    operands: Sequence[Operand],
    target: Storage,
    shape: Shape,
    uniforms: Mapping[str, Scalar] | None = None,
    libraries: Sequence[str] = (),
) -> None:
    """Fills `target`, of `shape`. `formula` is a WGSL expression, and may call the templates in `libraries`."""
    shape, operands = merge_axes(shape, operands)
    storages = [target, *(each.storage for each in operands if each.storage)]
    lanes = max(VECTOR_BYTES // max(each.itemsize for each in storages), _FEWEST_LANES)
    while len(shape) > 1 and shape[-1] % lanes and lanes > _FEWEST_LANES:
        lanes //= 2
    straddles = len(shape) > 1 and shape[-1] % lanes != 0

    def per_unit(storage: Storage) -> int:
        return min(lanes, VECTOR_BYTES // storage.itemsize)

    uses = {"y": target.write(per_unit(target))}
    fields: dict[str, Scalar | Sequence[Scalar]] = {"length": shape, "units": math.ceil(target.size / per_unit(target))}
    accesses = []
    for name, operand in zip(NAMES, operands, strict=False):
        access = _access(operand, shape, lanes, straddles)
        accesses.append((name, access))
        if operand.storage:
            uses[name] = operand.storage.read(per_unit(operand.storage) if access in ("flat", "vector") else 1)
        fields[f"start_{name}"] = operand.start
        fields[f"stride_{name}"] = [stride % 2**32 for stride in operand.strides]
    if any(each.itemsize == 8 for each in storages) and libraries:
        libraries = ["int64", *libraries]
    build.dispatch(
        "map",
        math.ceil(target.size / lanes),
        uses,
        {**fields, **(uniforms or {})},
        formula=formula,
        accesses=tuple(accesses),
        located=tuple(name for name, access in accesses if access not in ("scalar", "flat")),
        lanes=lanes,
        rank=len(shape),
        straddles=straddles,
        libraries=tuple(libraries),
    )


def _access(operand: Operand, shape: Shape, lanes: int, straddles: bool) -> str:
    """How an invocation's lanes lie in the operand; map.wgsl describes each way."""
    if not any(operand.strides):
        return "scalar"
    if operand.storage and operand == Operand.broadcast(operand.storage, shape, shape):
        return "flat"
    *outer, inner = operand.strides
    if straddles or inner not in (0, 1):
        return "strided"
    if inner == 0:
        return "shared"
    return "vector" if operand.storage and not any(n % lanes for n in [operand.start, *outer]) else "strided"
