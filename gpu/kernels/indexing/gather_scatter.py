"""The Gather and Scatter operators."""

import math
from collections.abc import Mapping
from functools import partial

from opverify.gpu.codegen.builder import Builder, Storage, Use
from opverify.gpu.codegen.index_runs import Runs
from opverify.gpu.codegen.registry import kernel
from opverify.gpu.kernels.movement.copy import copy
from opverify.gpu.kernels.reductions.fold import Fold
from opverify.gpu.kernels.reductions.reduce import FOLDS
from opverify.oracle.ops.indexing.addressing import Addressing
from opverify.oracle.ops.indexing.gather import Gather
from opverify.oracle.ops.indexing.scatter import Scatter

_FOLDS = {
    "add": FOLDS["Sum"],
    "mul": FOLDS["Prod"],
    "max": FOLDS["Max"],
    "min": FOLDS["Min"],
    "mean": partial(Fold, "average"),
}
_DENSE_FROM = 8
"""With an update for one in so many elements, sweeping the output costs less than visiting each update again."""
_ROW_WORKGROUP = 256
_ROW_LIMITS = (1024, 4096)
_LONGEST_LIST = 4096
_LEADER_BITS = 8


def _dispatch(
    build: Builder,
    template: str,
    addressing: Addressing,
    pieces: int,
    threads: int,
    uses: Mapping[str, Use],
    uniforms: Mapping[str, int] | None = None,
    **constants: object,
) -> None:
    """A pass that includes addressing.wgsl, with slices cut into `pieces`."""
    indices, depth, grid = build.input(1), len(addressing.lengths), Runs.of(addressing.grid, addressing.steps)
    tuples = indices.size // depth if depth else addressing.slots
    build.dispatch(
        template,
        threads,
        {**uses, "indices": indices.read()},
        {
            "pieces": pieces,
            "tuples": tuples,
            "length": addressing.lengths,
            "stride": addressing.strides,
            **grid.uniforms("grid"),
            **(uniforms or {}),
        },
        None,
        grid=grid.form,
        depth=depth,
        repeats=tuples < addressing.slots,
        is_cut=pieces > 1,
        **constants,
    )


def _cut(data: Storage, addressing: Addressing) -> tuple[str, int, int]:
    """The largest pieces that a slice can be moved in: their dtype and lanes, and how many a slice has."""
    size = addressing.inner * data.itemsize
    piece = math.gcd(size, 16)
    return f"uint{8 * min(piece, 4)}", max(piece // 4, 1), size // piece


def _fetch(build: Builder, addressing: Addressing, marks: Storage | None = None) -> None:
    """Fills the output in order: with a gather, or with the slices that a scatter has left in `marks`."""
    y = build.output()
    dtype, lanes, pieces = _cut(y, addressing)
    count, total = 4 // lanes, y.size // addressing.inner * pieces
    uses = {"x": build.input().viewed_as(dtype).read(lanes), "y": y.viewed_as(dtype).write(4)}
    threads, last = math.ceil(total / count), {"last": total - 1}
    if marks is None:
        _dispatch(build, "gather", addressing, pieces, threads, uses, last, count=count)
    else:
        uses |= {"marks": marks.read(), "updates": build.input(2).viewed_as(dtype).read(lanes)}
        build.dispatch("gather", threads, uses, last | {"pieces": pieces}, count=count, is_cut=pieces > 1)


@kernel(Gather)
def gather(op: Gather, build: Builder) -> None:
    _fetch(build, op.addressing)


@kernel(Scatter, note="no mul or mean of float64")
def scatter(op: Scatter, build: Builder) -> None:
    y, updates, addressing, slots = build.output(), build.input(2), op.addressing, op.addressing.slots
    if _scatter_rows(op, build):
        return
    is_dense = updates.size * _DENSE_FROM >= y.size
    if not is_dense or op.reduction != "none":
        copy(build, build.input(), y)
    if not updates.size:
        return
    marks = build.scratch("uint32", y.size // addressing.inner)
    step = partial(_dispatch, build, "scatter_slices", addressing)
    if is_dense:
        step(1, math.ceil(marks.size / 4), {"marks": marks.write(4)}, step="clear_all")
    else:
        step(1, slots, {"marks": marks.write()}, step="clear")
    if op.reduction != "none":
        _fold_updates(op, build, marks)
        return
    step(1, slots, {"marks": marks.atomic()}, step="claim")
    if is_dense:
        _fetch(build, addressing, marks)
        return
    dtype, lanes, pieces = _cut(y, addressing)
    uses = {"updates": updates.viewed_as(dtype).read(lanes), "y": y.viewed_as(dtype).write(lanes)}
    step(pieces, slots * pieces, uses | {"marks": marks.read()}, step="replace")


def _scatter_rows(op: Scatter, build: Builder) -> bool:
    """Takes the case if each row of updates goes to one row of the data that fits a workgroup's memory."""
    shape, updates = op.data.shape, op.updates.shape
    is_row_wise = op.node.op != "ScatterND" and shape[:-1] == updates[:-1]
    if not is_row_wise or op.reduction != "none" or op.node.attributes["axis"] % len(shape) != len(shape) - 1:
        return False
    longest = next((limit for limit in _ROW_LIMITS if shape[-1] <= limit), None)
    if longest is None or shape[-1] < _ROW_WORKGROUP or updates[-1] > longest:
        return False
    uses = {name: build.input(n).read() for n, name in enumerate(("x", "indices", "updates"))}
    threads, sizes = math.prod(shape[:-1]) * _ROW_WORKGROUP, {"length": shape[-1], "count": updates[-1]}
    build.dispatch(
        "scatter_rows", threads, uses | {"y": build.output().write()}, sizes, _ROW_WORKGROUP, longest=longest
    )
    return True


def _fold_updates(op: Scatter, build: Builder, marks: Storage) -> None:
    """Lists need no atomic arithmetic, which WGSL has only for 32-bit integers."""
    fold, addressing = _FOLDS[op.reduction](op.data.dtype), op.addressing
    links, updates = build.scratch("uint32", addressing.slots), build.input(2).read()
    uses = {"marks": marks.atomic(), "next": links.write()}
    _dispatch(build, "scatter_slices", addressing, 1, addressing.slots, uses, step="link")
    # Only slots that differ in no axis with a step can point to one slice.
    longest = math.prod(length for length, step in zip(addressing.grid, addressing.steps, strict=True) if not step)
    levels = 1 + max(math.ceil(math.log2(longest / _LONGEST_LIST) / _LEADER_BITS), 0)
    for level in range(1, levels + 1):
        uses = {"marks": marks.read(), "next": links.read(), "updates": updates, "y": build.output().write()}
        if level < levels:
            states, links = fold.states(build, op.updates.size), build.scratch("uint32", addressing.slots)
            uses |= {"y": states.write(fold.words), "shortened": links.write()}
            updates = states.read(fold.words)
        _dispatch(
            build,
            "scatter_slices",
            addressing,
            addressing.inner,
            op.updates.size,
            uses,
            {"leaders_below": 2 ** (32 - _LEADER_BITS * level)},
            step="fold",
            fold=fold,
            is_first=level == 1,
            lifts="y" if level == levels else "updates" if level == 1 else "",
            finishes=level == levels,
        )
