"""Scatter, ScatterElements and ScatterND."""

import math
from functools import partial

from opverify.gpu.codegen.builder import Builder, Storage
from opverify.gpu.codegen.registry import kernel
from opverify.gpu.kernels.indexing.addressing import Pieces, dispatch_addressed
from opverify.gpu.kernels.indexing.gather import fetch_slices
from opverify.gpu.kernels.movement.copy import copy
from opverify.gpu.kernels.reductions.fold import Fold
from opverify.gpu.kernels.reductions.reduce import FOLDS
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
_ROW_CAPACITIES = (1024, 4096)
"""The sizes of workgroup memory, in elements, for which scatter_rows.wgsl is compiled."""
_LONGEST_LIST = 4096
"""The most updates that one invocation should fold."""
_LEADER_BITS = 8
"""Each level of folding makes a list 2 ** this times shorter."""


@kernel(Scatter, note="no mean of float64")
def scatter(op: Scatter, build: Builder) -> None:
    y, updates, addressing = build.output(), build.input(2), op.addressing
    if capacity := _row_capacity(op):
        _scatter_rows(op, build, capacity)
        return
    is_dense = updates.size * _DENSE_FROM >= y.size
    if not is_dense or op.reduction != "none":
        copy(build, build.input(), y)
    if not updates.size:
        return

    marks = build.scratch("uint32", y.size // addressing.inner)
    dispatch = partial(dispatch_addressed, build, "scatter_slices", addressing)
    if is_dense:
        dispatch(math.ceil(marks.size / 4), {"marks": marks.write(4)}, step="clear_all")
    else:
        dispatch(addressing.slots, {"marks": marks.write()}, step="clear")
    if op.reduction != "none":
        _fold_updates(op, build, marks)
        return

    dispatch(addressing.slots, {"marks": marks.atomic()}, step="claim")
    if is_dense:
        fetch_slices(build, addressing, marks)
    else:
        pieces = Pieces.of(y, addressing.inner)
        uses = {"updates": pieces.read(updates), "y": pieces.write(y), "marks": marks.read()}
        dispatch(addressing.slots * pieces.per_slice, uses, pieces=pieces.per_slice, step="replace")


def _row_capacity(op: Scatter) -> int | None:
    """The workgroup memory that a row needs, if each row of updates replaces elements in one row of the data."""
    data, updates = op.data.shape, op.updates.shape
    if op.node.op == "ScatterND" or op.reduction != "none":
        return None
    is_last_axis = op.node.attributes["axis"] % len(data) == len(data) - 1
    if not is_last_axis or data[:-1] != updates[:-1] or data[-1] < _ROW_WORKGROUP:
        return None
    for capacity in _ROW_CAPACITIES:
        if data[-1] <= capacity:
            return capacity if updates[-1] <= capacity else None
    return None


def _scatter_rows(op: Scatter, build: Builder, capacity: int) -> None:
    *rows, length = op.data.shape
    build.dispatch(
        "scatter_rows",
        math.prod(rows) * _ROW_WORKGROUP,
        {
            "x": build.input(0).read(),
            "indices": build.input(1).read(),
            "updates": build.input(2).read(),
            "y": build.output().write(),
        },
        {"length": length, "count": op.updates.shape[-1]},
        _ROW_WORKGROUP,
        longest=capacity,
    )


def _fold_updates(op: Scatter, build: Builder, marks: Storage) -> None:
    """Links each slice's updates into a list, and folds it. WGSL has atomic arithmetic only for 32-bit integers."""
    fold, addressing = _FOLDS[op.reduction](op.data.dtype), op.addressing
    dispatch = partial(dispatch_addressed, build, "scatter_slices", addressing)
    links, updates = build.scratch("uint32", addressing.slots), build.input(2).read()
    dispatch(addressing.slots, {"marks": marks.atomic(), "next": links.write()}, step="link")

    # Slots can point to the same slice only if they agree on every axis that has a step.
    longest = math.prod(length for length, step in zip(addressing.grid, addressing.steps, strict=True) if not step)
    levels = 1 + max(math.ceil(math.log2(longest / _LONGEST_LIST) / _LEADER_BITS), 0)
    for level in range(1, levels + 1):
        uses = {"marks": marks.read(), "next": links.read(), "updates": updates}
        if level == levels:
            uses["y"] = build.output().write()
            lifts = "y"
        else:
            states, links = fold.states(build, op.updates.size), build.scratch("uint32", addressing.slots)
            uses |= {"y": states.write(fold.words), "shortened": links.write()}
            updates = states.read(fold.words)
            lifts = "updates" if level == 1 else ""
        dispatch(
            op.updates.size,
            uses,
            {"leaders_below": 2 ** (32 - _LEADER_BITS * level)},
            pieces=addressing.inner,
            step="fold",
            fold=fold,
            is_first=level == 1,
            lifts=lifts,
            finishes=level == levels,
        )
