"""TopK, as a merge sort that keeps only the best k of each run."""

import math
from functools import partial

from opverify.gpu.codegen.builder import Builder, Storage
from opverify.gpu.codegen.registry import kernel
from opverify.gpu.codegen.units import lanes_within
from opverify.gpu.kernels.reductions.fold import Fold
from opverify.gpu.kernels.reductions.fold_axes import stretches
from opverify.oracle.ops.reductions.top_k import TopK

_FIRST_RUN = 16
"""The elements that one invocation sorts in its registers."""
_FAN = 4
"""Runs that one pass merges."""


def _exchanges(count: int) -> tuple[tuple[int, int], ...]:
    """A bitonic sorting network for a power of two, in which the better element always moves to the front."""
    # In each round, every position is compared with the one that differs from it in the bits of a mask.
    masks: list[int] = []
    for level in range(1, count.bit_length()):
        masks.append(2**level - 1)
        masks.extend(2**lower for lower in reversed(range(level - 1)))
    pairs = [(position, position ^ mask) for mask in masks for position in range(count)]
    return tuple((front, back) for front, back in pairs if front < back)


@kernel(TopK)
def top_k(op: TopK, build: Builder) -> None:
    fold = Fold("rank", op.x.dtype, order="largest" if op.largest else "ascending")
    ((outer, length, inner),) = stretches(op.x.shape, [op.axis])
    states = best_first(build, fold, build.input(), (outer, length, inner), op.k)
    uses = {
        "x": build.input().read(),
        "sorted": states.read(fold.words),
        "y": build.output().write(),
        "indices": build.output(1).write(),
    }
    uniforms = {"length": length, "inner": inner, "k": op.k}
    build.dispatch("top_k", outer * inner * op.k, uses, uniforms, fold=fold, lifts="x", finishes=False, step="fetch")


def best_first(build: Builder, fold: Fold, x: Storage, stretch: tuple[int, int, int], k: int) -> Storage:
    """For each line along the middle axis of `stretch`, the States of its best `k` elements, in order."""
    outer, length, inner = stretch
    lines, words = outer * inner, fold.words
    shared = {"length": length, "inner": inner, "k": k}
    dispatch = partial(build.dispatch, "top_k", fold=fold, lifts="x", finishes=False)

    # A run covers `covered` positions of its line, and has room for the States of the best `room` of them.
    covered = _FIRST_RUN
    runs, room = math.ceil(length / covered), min(covered, k)
    states = fold.states(build, lines * runs * room)
    dispatch(
        lines * runs,
        {"x": x.read(lanes_within(x, length) if inner == 1 else 1), "y": states.write(words)},
        shared | {"runs": runs, "room": room},
        step="sort",
        covered=covered,
        exchanges=_exchanges(covered),
    )
    while runs > 1:
        merged_runs, merged_room = math.ceil(runs / _FAN), min(covered * _FAN, k)
        merged = fold.states(build, lines * merged_runs * merged_room)
        sizes = {"runs": runs, "room": room, "covered": covered, "merged_runs": merged_runs, "merged_room": merged_room}
        uses = {"sorted": states.read(words), "y": merged.write(words)}
        dispatch(lines * runs * room, uses, shared | sizes, step="merge", fan=_FAN)
        states, runs, room = merged, merged_runs, merged_room
        covered *= _FAN
    return states
