"""Plans reduce_rows.wgsl and reduce_columns.wgsl: the passes that fold the elements along some axes into one."""

import math
from collections.abc import Collection, Mapping
from itertools import groupby
from typing import NamedTuple

from opverify.gpu.codegen.builder import Builder, Scalar, Storage
from opverify.gpu.codegen.teams import BUSY_THREADS, team_for
from opverify.gpu.codegen.units import lanes_within
from opverify.gpu.kernels.reductions.fold import Fold
from opverify.types.dtypes import Shape

_MOST_LANES = 8
_ROW_UNROLL = 2
_ROW_TURNS = 2
"""The turns of one invocation's loop. A longer row is cut into chunks, whose States another pass folds."""
_SHORT_ROW = 64
_COLUMN_UNROLL = 4
_FEWEST_COLUMN_STEPS = 16
_MOST_COLUMN_STEPS = 256
"""The elements of a column that one invocation folds. It takes more the more columns there are."""


class Stretch(NamedTuple):
    """A tensor seen as three axes, of which the middle one is folded."""

    outer: int
    length: int
    inner: int


class _Layout(NamedTuple):
    """How one pass shares a Stretch among invocations."""

    threads: int
    chunks: int
    """The pass leaves this many States of each line."""
    uniforms: dict[str, int]


def stretches(shape: Shape, axes: Collection[int]) -> list[Stretch]:
    """One for each run of neighbouring `axes`, from the last to the first. Each assumes the earlier ones are folded."""
    long_axes = [axis for axis, length in enumerate(shape) if length != 1]
    runs = []
    for is_folded, run in groupby(long_axes, lambda axis: axis in axes):
        runs.append((math.prod(shape[axis] for axis in run), is_folded))
    found, inner = [], 1
    while runs:
        length, is_folded = runs.pop()
        if is_folded:
            found.append(Stretch(math.prod(earlier for earlier, _ in runs), length, inner))
        else:
            inner *= length
    return found or [Stretch(1, 1, inner)]


def fold_axes(
    build: Builder,
    fold: Fold,
    shape: Shape,
    axes: Collection[int],
    output: Storage | None,
    uniforms: Mapping[str, Scalar] | None = None,
    source: Storage | None = None,
) -> Storage:
    """Folds `source` or else input 0, seen as `shape`, into `output`. Without an output, it returns the States."""
    source, reads_elements = source or build.input(), True
    shared = {"count": math.prod(shape[axis] for axis in axes), **(uniforms or {})}
    pending = _long_columns_first(stretches(shape, axes))
    while pending:
        stretch = pending.pop(0)
        is_row = stretch.inner == 1 and stretch.length > 1
        width = 1
        if reads_elements:
            # The kernel for rows copes with vectors that cross a row's end.
            width = lanes_within(source, 0 if is_row else stretch.inner, _MOST_LANES)
        layout = _rows(stretch, width, build.workgroup_size) if is_row else _columns(stretch, width)
        if layout.chunks > 1:
            pending.insert(0, stretch._replace(length=layout.chunks))
        if output is not None and not pending:
            stores_vectors = not is_row and output.dtype == source.dtype
            y = output.write(width if stores_vectors else 1)
        else:
            y = fold.states(build, stretch.outer * layout.chunks * stretch.inner).write(fold.words)
        build.dispatch(
            "reduce_rows" if is_row else "reduce_columns",
            layout.threads,
            {"x": source.read(width if reads_elements else fold.words), "y": y},
            {"length": stretch.length, "chunks": layout.chunks, **layout.uniforms, **shared},
            fold=fold,
            lifts="x" if reads_elements else "",
            finishes=y.storage is output,
            width=width,
            unroll=_ROW_UNROLL if is_row else _COLUMN_UNROLL,
            aligned=not is_row or stretch.length % width == 0,
        )
        source, reads_elements = y.storage, False
    return source


def _long_columns_first(found: list[Stretch]) -> list[Stretch]:
    """Folding short rows first would write almost as many States as it reads elements."""
    if len(found) != 2 or found[0].inner != 1 or not found[0].length < _SHORT_ROW <= found[1].length:
        return found
    row, column = found
    return [column._replace(inner=column.inner * row.length), row._replace(outer=column.outer * column.inner)]


def _rows(stretch: Stretch, width: int, workgroup_size: int) -> _Layout:
    team = team_for(math.ceil(stretch.length / (width * _ROW_UNROLL)), workgroup_size)
    chunk_length = team * width * _ROW_UNROLL * _ROW_TURNS
    chunks = math.ceil(stretch.length / chunk_length)
    return _Layout(stretch.outer * chunks * team, chunks, {"team": team, "chunk_length": chunk_length})


def _columns(stretch: Stretch, width: int) -> _Layout:
    units = stretch.inner // width
    busy_steps = stretch.length * max(stretch.outer * units, 1) // BUSY_THREADS
    steps = min(max(busy_steps, _FEWEST_COLUMN_STEPS), _MOST_COLUMN_STEPS)
    chunks = max(math.ceil(stretch.length / steps), 1)
    return _Layout(stretch.outer * chunks * units, chunks, {"units": units})
