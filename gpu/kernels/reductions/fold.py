"""Folds the elements along some axes into one: the passes behind every reduction."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

from opverify.errors import Unsupported
from opverify.gpu.codegen.builder import Builder, Scalar, Storage, Use
from opverify.types.dtypes import NUMPY_DTYPES, Shape, is_float

BUSY_THREADS = 1 << 17
"""Enough invocations to keep a large GPU's memory busy."""
_ROW_UNROLL, _COLUMN_UNROLL = 2, 4
_ROW_TURNS = 2
"""Of one invocation's loop. A longer row is cut into chunks, whose States another pass folds."""
_COLUMN_STEPS = (16, 256)
"""The elements that one invocation folds when there are few columns, and at the most."""


@dataclass(frozen=True)
class Fold:
    """How elements of `dtype` are combined. fold.wgsl holds the arithmetic."""

    kind: Literal["sum", "product", "average", "extreme", "rank", "exponentials", "moments"]
    """`average` counts its own elements, and rounds integers down."""
    dtype: str
    power: int | Literal["p"] | None = None
    """A sum adds this power of the magnitudes: 1, 2, or the uniform `power`."""
    last_step: Literal["", "mean", "sqrt", "log", "root"] = ""
    order: Literal["largest", "smallest", "ascending"] = "largest"
    """Which element is best. A NaN beats all numbers, except in `ascending`."""
    prefers_last: bool = False
    skips_nan: bool = False

    def __post_init__(self) -> None:
        if self.is_real and self.bits == 64:
            raise Unsupported(f"WGSL has no floats that can hold {self.dtype}")

    @property
    def bits(self) -> int:
        return 8 * NUMPY_DTYPES[self.dtype].itemsize

    @property
    def is_float(self) -> bool:
        return is_float(self.dtype)

    @property
    def is_signed(self) -> bool:
        return self.dtype.startswith("int")

    @property
    def is_real(self) -> bool:
        """Whether it computes in float32."""
        if (self.kind, self.dtype, self.last_step) == ("sum", "float64", "") and self.power != 2:
            return False
        if self.kind in ("sum", "product", "average"):
            return self.is_float or self.last_step not in ("", "mean")
        return self.kind in ("exponentials", "moments")

    @property
    def words(self) -> int:
        """Of a State."""
        if self.kind == "average":
            return 2 if self.is_real else 4
        return {"rank": 2, "exponentials": 2, "moments": 4}.get(self.kind, 1) * (2 if self.bits == 64 else 1)

    def states(self, build: Builder, count: int) -> Storage:
        """Scratch, to be used with `words` lanes."""
        return build.scratch("uint32", count * self.words)


def lanes_within(storage: Storage, length: int = 0, most: int = 16) -> int:
    """The most neighbours that one load can take, if their number must divide `length`."""
    lanes = math.gcd(length, 16 // storage.itemsize, most)
    return lanes if storage.itemsize < 8 and lanes * storage.itemsize >= 4 else 1


def team_for(members: int, workgroup_size: int) -> int:
    """The power of two that covers `members`, as far as teams do not straddle workgroups."""
    return min(workgroup_size & -workgroup_size, 1 << (max(members, 1) - 1).bit_length())


def stretches(shape: Shape, axes: Collection[int]) -> list[tuple[int, int, int]]:
    """(outer, length, inner) of each run of neighbouring `axes`, as they are folded away from the last on."""
    longer = [(length, axis in axes) for axis, length in enumerate(shape) if length != 1]
    runs = [(math.prod(each[0] for each in run), folded) for folded, run in groupby(longer, lambda each: each[1])]
    found, inner = [], 1
    while runs:
        length, folded = runs.pop()
        if folded:
            found.append((math.prod(each[0] for each in runs), length, inner))
        else:
            inner *= length
    return found or [(1, 1, inner)]


def fold_axes(
    build: Builder,
    fold: Fold,
    shape: Shape,
    axes: Collection[int],
    output: Storage | None,
    uniforms: Mapping[str, Scalar] | None = None,
) -> Storage:
    """Folds input 0, seen as `shape`, into `output`. Without one, returns the States."""
    source, lifts, left = build.input(), "x", stretches(shape, axes)
    shared = {"count": math.prod(shape[axis] for axis in axes), **(uniforms or {})}
    while left:
        outer, length, inner = left.pop(0)
        is_row = inner == 1 and length > 1
        width = lanes_within(source, 0 if is_row else inner, 8) if lifts else 1
        if is_row:
            team = team_for(math.ceil(length / (width * _ROW_UNROLL)), build.workgroup_size)
            chunk_length = team * width * _ROW_UNROLL * _ROW_TURNS
            chunks = math.ceil(length / chunk_length)
            threads, layout = outer * chunks * team, {"team": team, "chunk_length": chunk_length}
        else:
            columns = max(outer * inner // width, 1)
            steps = min(max(length * columns // BUSY_THREADS, _COLUMN_STEPS[0]), _COLUMN_STEPS[1])
            chunks = max(math.ceil(length / steps), 1)
            threads, layout = outer * chunks * inner // width, {"units": inner // width}
        if chunks > 1:
            left.insert(0, (outer, chunks, inner))
        y: Use
        if output is not None and not left:
            y = output.write(width if not is_row and output.dtype == source.dtype and output.itemsize < 8 else 1)
        else:
            y = fold.states(build, outer * chunks * inner).write(fold.words)
        build.dispatch(
            "reduce_rows" if is_row else "reduce_columns",
            threads,
            {"x": source.read(width if lifts else fold.words), "y": y},
            {"length": length, "chunks": chunks, **layout, **shared},
            fold=fold,
            lifts=lifts,
            finishes=y.storage is output,
            width=width,
            unroll=_ROW_UNROLL if is_row else _COLUMN_UNROLL,
            aligned=not is_row or length % width == 0,
        )
        source, lifts = y.storage, ""
    return source
