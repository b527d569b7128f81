"""The Gather and Scatter operators."""

import math
from collections.abc import Mapping
from functools import partial

from gpu.builder import Builder, Storage, Use
from gpu.families.copy import copy
from gpu.families.fold import Fold
from gpu.families.runs import Runs
from gpu.kernels.reduce import FOLDS
from gpu.registry import kernel
from oracle.addressing import Addressing
from oracle.ops.gather import Gather
from oracle.ops.scatter import Scatter

_FOLDS = {
    "add": FOLDS["Sum"],
    "mul": FOLDS["Prod"],
    "max": FOLDS["Max"],
    "min": FOLDS["Min"],
    "mean": partial(Fold, "average"),
}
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


@kernel(Gather)
def gather(op: Gather, build: Builder) -> None:
    dtype, lanes, pieces = _cut(build.input(), op.addressing)
    count, total = 4 // lanes, op.addressing.slots * pieces
    uses = {"x": build.input().viewed_as(dtype).read(lanes), "y": build.output().viewed_as(dtype).write(4)}
    _dispatch(build, "gather", op.addressing, pieces, math.ceil(total / count), uses, {"last": total - 1}, count=count)


@kernel(Scatter, note="no mul or mean of float64")
def scatter(op: Scatter, build: Builder) -> None:
    y, updates, addressing = build.output(), build.input(2), op.addressing
    copy(build, build.input(), y)
    if not updates.size:
        return
    marks, slots = build.scratch("uint32", y.size // addressing.inner), addressing.slots
    _dispatch(build, "scatter_slices", addressing, 1, slots, {"marks": marks.write()}, step="clear")
    if op.reduction != "none":
        _fold_updates(op, build, marks)
        return
    _dispatch(build, "scatter_slices", addressing, 1, slots, {"marks": marks.atomic()}, step="claim")
    dtype, lanes, pieces = _cut(y, addressing)
    uses = {
        "marks": marks.read(),
        "updates": updates.viewed_as(dtype).read(lanes),
        "y": y.viewed_as(dtype).write(lanes),
    }
    _dispatch(build, "scatter_slices", addressing, pieces, slots * pieces, uses, step="replace")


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
