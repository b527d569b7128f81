"""Notices errors that begin where a kernel's whole tiles end, or where its workgroups run out."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from opverify.oracle.core.operator import Operator
from opverify.oracle.judging.diagnosis.regions import MOSTLY
from opverify.oracle.judging.diagnosis.summation import TILE_WIDTHS
from opverify.oracle.judging.diagnosis.trial import Suspect, Trial, broad_suspects_of
from opverify.oracle.ops.block_quantised.product import QuantisedProduct
from opverify.oracle.ops.block_quantised.projections import Projections
from opverify.oracle.ops.elementwise.base import Elementwise
from opverify.oracle.ops.normalisations.base import Normalization
from opverify.oracle.ops.normalisations.softmax import Softmax
from opverify.oracle.ops.products.contraction.labelled_axes import Contraction
from opverify.oracle.ops.products.conv import Convolution
from opverify.oracle.ops.reductions.cum_sum import CumSum
from opverify.oracle.ops.reductions.reduce import Reduce
from opverify.oracle.ops.windows.pool import Pool
from opverify.types.dtypes import Array

_MOST_WORKGROUPS = 65535
"""In one dimension of a dispatch."""
# With fewer right elements, bits of evidence or zeros than these, a pattern could be chance.
_FEWEST_RIGHT = 8
_FEWEST_BITS = 9
_FEWEST_ZEROS = 4


class _Tail(NamedTuple):
    """Along some axes, all is right before `start` and most is wrong from there on."""

    start: int
    length: int
    where: str
    is_zero: bool


@broad_suspects_of(
    Contraction, QuantisedProduct, Projections, Convolution, Pool, Reduce, CumSum, Softmax, Normalization, Elementwise
)
def tile_suspects(op: Operator, trial: Trial) -> Iterator[Suspect]:
    if not trial.has_wrong_values:
        return
    mask = np.atleast_1d(trial.mask())
    count = int(np.count_nonzero(mask))
    # How unlikely it is that so many errors would all lie at the end by chance.
    bits = count * math.log2(mask.size / count)
    if bits >= _FEWEST_BITS and mask.size - count >= _FEWEST_RIGHT:
        for cause, detail in islice(_findings(mask, trial.outputs[0], count), 1):
            yield Suspect(cause, detail, lambda: True)


def _findings(mask: Array, actual: Array, count: int) -> Iterator[tuple[str, str]]:
    """Causes and details, the most telling first. `mask` marks the `count` wrong elements."""
    tails = list(_tails(mask, actual, count))
    for tail in tails:
        if words := _dispatch_words(tail.start, tail.length):
            yield "dispatch_limit", f"all is right before index {tail.start:,} of {tail.where}: {words}"
    for tail in tails:
        left_over = tail.length - tail.start
        for tile in TILE_WIDTHS:
            if left_over == tail.length % tile:
                yield "partial_tile", f"only the last {left_over} of {tail.where} are wrong: {tail.length:,} mod {tile}"
    if mask.ndim > 1:
        yield from _both_edges(mask, count)
    for tail in tails:
        if tail.is_zero and count >= _FEWEST_ZEROS:
            yield "output_cut_short", f"all is right before index {tail.start:,} of {tail.where}, and 0 from there on"


def _tails(mask: Array, actual: Array, count: int) -> Iterator[_Tail]:
    """Kernels tile one axis, or several neighbours taken as one. Single axes come first."""
    for axes in range(1, mask.ndim + 1):
        for first in range(mask.ndim - axes + 1):
            last = first + axes - 1
            length = math.prod(mask.shape[first : last + 1])
            view = (math.prod(mask.shape[:first]), length, -1)
            start = int(mask.reshape(view).any((0, 2)).argmax())
            if start > 0 and count >= MOSTLY * (length - start) * (mask.size // length):
                where = f"axis {first}" if axes == 1 else f"axes {first} to {last} taken as one"
                yield _Tail(start, length, where, is_zero=not actual.reshape(view)[:, start:].any())


def _dispatch_words(start: int, length: int) -> str | None:
    """How a limit on the number of workgroups could end the work at `start`, if it could."""
    for tile in (1, 2, *TILE_WIDTHS):
        needed, done = math.ceil(length / tile), start / tile
        if needed <= _MOST_WORKGROUPS:
            continue
        if done in (_MOST_WORKGROUPS, _MOST_WORKGROUPS + 1):
            return f"that is {done:,.0f} workgroups of {tile}, and one dimension of a dispatch holds 65,535"
        if done in (math.ceil(math.sqrt(needed)), math.ceil(math.cbrt(needed))):
            return f"that is one side of the grid into which {needed:,} workgroups of {tile} fold beyond 65,535"
    return None


def _both_edges(mask: Array, count: int) -> Iterator[tuple[str, str]]:
    """For square tiles over the last two axes: errors in all of the partial tiles, or only in the corner one."""
    rows, columns = mask.shape[-2:]
    for tile in (each for each in TILE_WIDTHS if each < min(rows, columns)):
        whole_rows, whole_columns = rows - rows % tile, columns - columns % tile
        whole = mask[..., :whole_rows, :whole_columns]
        corner = mask[..., whole_rows:, whole_columns:]
        is_edges = count >= MOSTLY * (mask.size - whole.size)
        is_corner = MOSTLY * corner.size <= count == np.count_nonzero(corner)
        if (is_edges or is_corner) and not whole.any():
            yield (
                "partial_tile",
                f"only tiles of {tile} x {tile} that reach past an edge of {rows} x {columns} are wrong",
            )
