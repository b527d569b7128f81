"""Plans map.wgsl, which computes one formula for every output element. Operands are read at any strides."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from opverify.gpu.codegen.builder import VECTOR_BYTES, Builder, Scalar, Storage
from opverify.oracle.core.broadcast import with_rank
from opverify.types.dtypes import Array, Shape

OPERAND_NAMES = "abcd"
"""What a formula calls its operands."""
_FEWEST_LANES = 4
_WORD_BITS, _VECTOR_BITS = 32, 8 * VECTOR_BYTES


@dataclass(frozen=True)
class Operand:
    storage: Storage | None
    """If this is None, the formula gets the position itself, as a u32 that wraps."""
    strides: tuple[int, ...]
    """In elements, for each axis of the output."""
    start: int = 0

    @classmethod
    def broadcast(cls, storage: Storage, own: Shape, shape: Shape) -> "Operand":
        """A dense tensor of shape `own`, broadcast to `shape`."""
        own = with_rank(own, len(shape))
        strides = [0 if length == 1 else math.prod(own[axis + 1 :]) for axis, length in enumerate(own)]
        return cls(storage, tuple(strides))

    @classmethod
    def constant(cls, build: Builder, value: Array, shape: Shape) -> "Operand":
        return cls(build.table(np.reshape(value, 1)), (0,) * len(shape))

    def as_bits(self) -> "Operand":
        return self if self.storage is None else replace(self, storage=as_bits(self.storage))


def as_bits(storage: Storage) -> Storage:
    """Unsigned integers keep NaNs and subnormals as they are, and let dtypes of one size share a pipeline."""
    return replace(storage, dtype=f"uint{storage.width}")


def merge_axes(shape: Shape, operands: Sequence[Operand]) -> tuple[Shape, list[Operand]]:
    """Drops axes of length 1, and joins those that every operand walks as one. At least one axis is left."""
    lengths: list[int] = []
    axis_strides: list[list[int]] = []  # For each axis that is left, every operand's stride.
    for axis, length in enumerate(shape):
        strides = [operand.strides[axis] for operand in operands]
        if lengths and axis_strides[-1] == [stride * length for stride in strides]:
            lengths[-1] *= length
            axis_strides[-1] = strides
        elif length != 1:
            lengths.append(length)
            axis_strides.append(strides)
    if not lengths:
        return (1,), [replace(operand, strides=(0,)) for operand in operands]
    by_operand = zip(*axis_strides, strict=True)
    return tuple(lengths), [replace(each, strides=own) for each, own in zip(operands, by_operand, strict=True)]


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
    lanes = _choose_lanes(storages, shape)
    # An invocation's lanes may cross the end of a row.
    straddles = len(shape) > 1 and shape[-1] % lanes != 0

    def per_unit(storage: Storage) -> int:
        return min(lanes, _VECTOR_BITS // storage.width)

    uses = {"y": target.write(per_unit(target))}
    fields: dict[str, Scalar | Sequence[Scalar]] = {"length": shape, "units": math.ceil(target.size / per_unit(target))}
    accesses = []
    for name, operand in zip(OPERAND_NAMES, operands, strict=False):
        access = _access(operand, shape, lanes, straddles)
        accesses.append((name, access))
        if operand.storage:
            uses[name] = operand.storage.read(per_unit(operand.storage) if access in ("flat", "vector") else 1)
        fields[f"start_{name}"] = operand.start
        fields[f"stride_{name}"] = [stride % 2**32 for stride in operand.strides]
    if any(each.width == 64 for each in storages) and libraries:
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


def _choose_lanes(storages: Sequence[Storage], shape: Shape) -> int:
    """A vector of the widest dtype, or fewer lanes where that keeps an invocation within one row."""
    widths = [storage.width for storage in storages]
    # The lanes fill a word with any of the dtypes, so that no store needs an atomic.
    fewest = max(_WORD_BITS // min(widths), _FEWEST_LANES)
    lanes = max(_VECTOR_BITS // max(*widths, 8), fewest)
    while len(shape) > 1 and shape[-1] % lanes != 0 and lanes > fewest:
        lanes //= 2
    return lanes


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
    is_aligned = all(offset % lanes == 0 for offset in [operand.start, *outer])
    return "vector" if operand.storage and is_aligned else "strided"
