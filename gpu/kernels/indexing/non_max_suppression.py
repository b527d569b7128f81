"""NonMaxSuppression: sorts each class by score, and goes through it a tile at a time."""

from functools import partial

import numpy as np

from opverify.gpu.codegen.builder import Builder
from opverify.gpu.codegen.registry import kernel
from opverify.gpu.kernels.indexing.selection import Count, report_shape
from opverify.gpu.kernels.reductions.cum_sum import exclusive_sums
from opverify.gpu.kernels.reductions.fold import Fold
from opverify.gpu.kernels.reductions.top_k import best_first
from opverify.oracle.ops.indexing.non_max_suppression import KEEPS_THRESHOLD_SCORE, NonMaxSuppression

_TILE, _TEAM = 1024, 64
"""A team settles a tile in at most _TILE ** 2 / _TEAM turns of its loops."""


@kernel(NonMaxSuppression)
def non_max_suppression(op: NonMaxSuppression, build: Builder) -> None:
    batch, classes, count = op.scores.shape
    lines = batch * classes
    # One more tally, which stays 0, so that the sum before it is the length of the output.
    tallies = build.scratch("uint32", lines + 1)
    queue, picks = build.scratch("uint32", lines * count), build.scratch("uint32", lines * op.most)
    sizes = {"count": count, "classes": classes, "lines": lines, "most": op.most}
    dispatch = partial(build.dispatch, "non_max_suppression", is_centred=op.is_centred, tile=_TILE)

    fold, scores = Fold("rank", "float32"), build.input("scores")
    in_order = best_first(build, fold, scores, (lines, count, 1), count)
    dispatch(
        max(lines * count, lines + 1),
        {"scores": scores.read(), "sorted": in_order.read(fold.words), "queue": queue.write()}
        | {"tallies": tallies.write()},
        sizes | {"least_score": float(-np.inf if op.score_threshold is None else op.score_threshold)},
        step="queue",
        fold=fold,
        drops_equal=op.score_threshold is not None and KEEPS_THRESHOLD_SCORE not in op.node.readings,
    )

    earlier = build.scratch("uint32", lines)
    shared = {"boxes": build.input("boxes").read(4), "queue": queue.write()}
    for start in range(0, count if op.most else 0, _TILE):
        stop = min(start + _TILE, count)
        uniforms = sizes | {"start": start, "stop": stop, "threshold": op.iou_threshold}
        results = {"picks": picks, "tallies": tallies, "earlier": earlier}
        written = {name: storage.write() for name, storage in results.items()}
        dispatch(lines * _TEAM, shared | written, uniforms, workgroup_size=_TEAM, step="settle")
        read = {name: storage.read() for name, storage in results.items()}
        dispatch(lines * (count - stop), shared | read, uniforms, step="suppress")

    starts = exclusive_sums(build, tallies)
    uses = {"picks": picks.read(), "starts": starts.read(), "y": build.output().write()}
    dispatch(lines * op.most, uses, sizes, step="list")
    report_shape(build, 0, op.largest_outputs[0].shape, 0, Count(starts, lines))
