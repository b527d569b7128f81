"""Notices errors that begin where a kernel's whole tiles end, or where its workgroups run out."""

import math
from collections.abc import Iterator

import numpy as np

from opverify.oracle.core.operator import Operator
from opverify.oracle.judging.diagnosis.trial import Suspect, Trial, broad_suspects_of
from opverify.oracle.ops.elementwise.base import Elementwise
from opverify.oracle.ops.normalisations.base import Normalization
from opverify.oracle.ops.normalisations.softmax import Softmax
from opverify.oracle.ops.products.contraction.labelled_axes import Contraction
from opverify.oracle.ops.products.conv import Convolution
from opverify.oracle.ops.reductions.cum_sum import CumSum
from opverify.oracle.ops.reductions.reduce import Reduce
from opverify.oracle.ops.windows.pool import Pool
from opverify.types.dtypes import Array

_TILES = (4, 8, 16, 32, 64, 128, 256, 512, 1024)
_MOST_WORKGROUPS = 65535
_WRONG_SHARE = 0.75
_FEWEST_RIGHT, _FEWEST_BITS, _FEWEST_ZEROS = 8, 9, 4


@broad_suspects_of(Contraction, Convolution, Pool, Reduce, CumSum, Softmax, Normalization, Elementwise)
def tile_suspects(op: Operator, trial: Trial) -> Iterator[Suspect]:
    if not trial.has_wrong_values:
        return
    mask = np.atleast_1d(trial.mask())
    count = int(np.count_nonzero(mask))
    # How unlikely it is that so many errors would all lie at the end by chance.
    bits = count * math.log2(mask.size / count)
    if bits >= _FEWEST_BITS and mask.size - count >= _FEWEST_RIGHT:
        for cause, detail in _findings(mask, trial.outputs[0], count):
            yield Suspect(cause, detail, lambda: True)
            return


def _findings(mask: Array, actual: Array, count: int) -> Iterator[tuple[str, str]]:
    shape = mask.shape
    # Kernels tile one axis, or several neighbours taken as one.
    spans = [(first, first + more) for more in range(mask.ndim) for first in range(mask.ndim - more)]
    tails = []
    for first, last in spans:
        view = (math.prod(shape[:first]), math.prod(shape[first : last + 1]), -1)
        start, length = int(mask.reshape(view).any((0, 2)).argmax()), view[1]
        if start and count >= _WRONG_SHARE * (length - start) * (mask.size // length):
            where = f"axis {first}" if first == last else f"axes {first} to {last} taken as one"
            tails.append((start, length, where, not actual.reshape(view)[:, start:].any()))
    for start, length, where, _ in tails:
        if words := _dispatch_words(start, length):
            yield "dispatch_limit", f"all is right before index {start:,} of {where}: {words}"
    for start, length, where, _ in tails:
        for tile in (each for each in _TILES if start == length - length % each):
            yield "partial_tile", f"only the last {length - start} of {where} are wrong: {length:,} mod {tile}"
    if mask.ndim > 1:
        yield from _both_edges(mask, count)
    for start, _, where, is_zero in tails:
        if is_zero and count >= _FEWEST_ZEROS:
            yield "output_cut_short", f"all is right before index {start:,} of {where}, and 0 from there on"


def _dispatch_words(start: int, length: int) -> str | None:
    for tile in (1, 2, *_TILES):
        needed, done = math.ceil(length / tile), start / tile
        if needed > _MOST_WORKGROUPS and done in (_MOST_WORKGROUPS, _MOST_WORKGROUPS + 1):
            return f"that is {done:,.0f} workgroups of {tile}, and one dimension of a dispatch holds 65,535"
        if needed > _MOST_WORKGROUPS and done in (math.ceil(math.sqrt(needed)), math.ceil(math.cbrt(needed))):
            return f"that is one side of the grid into which {needed:,} workgroups of {tile} fold beyond 65,535"
    return None


def _both_edges(mask: Array, count: int) -> Iterator[tuple[str, str]]:
    rows, columns = mask.shape[-2:]
    for tile in (each for each in _TILES if each < min(rows, columns)):
        whole = mask[..., : rows - rows % tile, : columns - columns % tile]
        corner = mask[..., rows - rows % tile :, columns - columns % tile :]
        is_edges = count >= _WRONG_SHARE * (mask.size - whole.size)
        is_corner = _WRONG_SHARE * corner.size <= count == np.count_nonzero(corner)
        if (is_edges or is_corner) and not whole.any():
            yield (
                "partial_tile",
                f"only tiles of {tile} x {tile} that reach past an edge of {rows} x {columns} are wrong",
            )
