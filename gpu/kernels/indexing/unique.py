"""Unique: sorts the slices, marks the first of each run of equal ones, and numbers those by a scan."""

import math
from functools import partial

import numpy as np

from opverify.gpu.codegen.builder import Builder, Storage
from opverify.gpu.codegen.registry import kernel
from opverify.gpu.kernels.indexing.selection import Count, report_shape, take_slices
from opverify.gpu.kernels.reductions.cum_sum import exclusive_sums
from opverify.gpu.kernels.reductions.fold import Fold
from opverify.gpu.kernels.reductions.top_k import best_first
from opverify.oracle.ops.indexing.slices import Slices
from opverify.oracle.ops.indexing.unique import Unique


@kernel(Unique)
def unique(op: Unique, build: Builder) -> None:
    count = op.slices.count
    keys = _keys(build, op.slices)
    fold = Fold("rank", keys.dtype, order="ascending")
    in_order = {"sorted": best_first(build, fold, keys, (1, count, 1), count).read(fold.words)}
    dispatch = partial(build.dispatch, "unique", uniforms={"count": count}, fold=fold, is_sorted=op.is_sorted)

    # One more mark, which is 0, so that the sum before it is the number of distinct slices.
    marks = build.scratch("uint32", count + 1)
    dispatch(count + 1, in_order | {"marks": marks.write()}, step="mark")
    numbers = exclusive_sums(build, marks)
    distinct = Count(numbers, count)

    results = {name: build.output(position) for position, name in enumerate(op.output_names) if position}
    firsts = results.get("indices") or build.scratch("int64", count)
    written = {name: storage.write() for name, storage in (results | {"indices": firsts}).items()}
    dispatch(count, in_order | {"numbers": numbers.read()} | written, step="number")
    take_slices(build, op.slices, firsts, distinct)
    for position, name in enumerate(results, 1):
        report_shape(build, position, (count,), None if name == "inverse_indices" else 0, distinct)


def _keys(build: Builder, slices: Slices) -> Storage:
    """One number for each slice, which compares as the slice does.

    Comparing long slices would take too many turns of a loop. Instead each element becomes its rank among the
    slices' elements in the same column, and two neighbouring ranks become one element, until one column is left.
    """
    keys, (outer, count, inner) = build.input(), slices.stretch
    if not keys.size:
        return build.table(np.zeros(count + 1, np.uint32))
    while (columns := outer * inner) > 1:
        fold = Fold("rank", keys.dtype, order="ascending")
        in_order = best_first(build, fold, keys, (outer, count, inner), count)
        outer, inner = 1, math.ceil(columns / 2)
        keys = build.scratch("uint64", count * inner)
        uses = {"sorted": in_order.read(fold.words), "ranks": keys.viewed_as("uint32").write()}
        build.dispatch("unique", columns * count, uses, {"count": count, "columns": columns}, fold=fold, step="rank")
    return keys
