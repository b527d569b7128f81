"""Plans filter.wgsl: one axis, any number of taps."""

import math
from typing import Literal, NamedTuple

import numpy as np

from opverify.gpu.codegen.builder import Builder, Storage
from opverify.gpu.codegen.units import WORD_BYTES
from opverify.gpu.kernels.resampling.arithmetic import Arithmetic
from opverify.types.dtypes import Array

_LONGEST_WINDOW = 256
"""Far below the 65,535 turns after which old lavapipe ends all loops, and short enough that a huge window still
spreads over many invocations."""
_CHUNK = 64
"""The taps in each part of a longer window."""
_QUAD = 4
_QUAD_TILE = 16
_ELEMENT_TILE = 32
"""The neighbouring invocations that work on one output position, if each loads a quad or an element."""
_NARROWEST_TILED = 64
"""An inner axis with fewer invocations is one tile."""


class _Loads(NamedTuple):
    """How an invocation reads the input."""

    quads: Literal["along", "across"] | None
    """One load takes four taps along the window, or four neighbours across it, or else one element."""
    is_aligned: bool
    sum_count: int
    """The outputs that it computes."""
    unroll: int
    """The groups of four taps in one turn of its loop."""

    @classmethod
    def choose(cls, itemsize: int, length: int, inner: int, taps: int) -> "_Loads":
        contiguous = length if inner == 1 else inner
        is_aligned = contiguous % _QUAD == 0 and itemsize < 8
        # Where a group takes few loads, two groups keep enough of them in flight.
        unroll = 2 if taps > _QUAD else 1
        if inner == 1:
            return cls("along", is_aligned, max(WORD_BYTES // itemsize, 1), unroll if is_aligned else 1)
        if is_aligned or itemsize < WORD_BYTES:
            return cls("across", is_aligned, sum_count=_QUAD, unroll=1)
        return cls(None, is_aligned, sum_count=1, unroll=unroll)


def filter_axis(
    build: Builder,
    source: Storage,
    target: Storage,
    shape: tuple[int, int, int],
    first: Array,
    weights: Array,
    arithmetic: Arithmetic,
) -> None:
    """`source` is [outer, length, inner]. Output j weighs the window that starts at first[j]."""
    outer, length, inner = shape
    resized, taps = weights.shape
    if taps > _LONGEST_WINDOW:
        _filter_in_chunks(build, source, target, shape, first, weights, arithmetic)
        return

    loads = _Loads.choose(source.itemsize, length, inner, taps)
    # Aligned loads along the window start at a multiple of four, so the weights move right by the rest.
    lead = first % _QUAD if loads.quads == "along" and loads.is_aligned else np.zeros_like(first)
    groups = math.ceil((taps + lead.max()) / (_QUAD * loads.unroll)) * loads.unroll
    padded = np.zeros((resized, groups * _QUAD), weights.dtype)
    np.put_along_axis(padded, lead[:, None] + np.arange(taps), weights, 1)
    # As [group, word, output, tap], so that neighbouring invocations load neighbouring weights.
    by_group = arithmetic.encode(padded.reshape(resized, groups, _QUAD), source).transpose(1, 3, 0, 2)

    lines = math.ceil(outer / loads.sum_count) if loads.quads == "along" else outer
    columns = math.ceil(inner / _QUAD) if loads.quads == "across" else inner
    tile = _QUAD_TILE if loads.quads else _ELEMENT_TILE
    if columns < _NARROWEST_TILED:
        tile = columns
    tiles = math.ceil(columns / tile)
    stores_quads = loads.quads == "across" and loads.is_aligned and target.itemsize < 8
    uses = {
        "x": source.read(_QUAD if loads.is_aligned else 1),
        "y": target.write(_QUAD if stores_quads else 1),
        "firsts": build.table((first - lead).astype(np.uint32)).read(),
        "weights": build.table(np.ascontiguousarray(by_group)).read(_QUAD),
    }
    sizes = {"outer": outer, "length": length, "resized": resized, "inner": inner, "last_tap": taps - 1}
    build.dispatch(
        "filter",
        lines * tiles * resized * tile,
        uses,
        {**sizes, "groups": groups, "tile": tile, "tiles": tiles, **arithmetic.uniforms},
        quads=loads.quads,
        unroll=loads.unroll,
        sum_count=loads.sum_count,
        **arithmetic.constants(source, target),
    )


def _filter_in_chunks(
    build: Builder,
    source: Storage,
    target: Storage,
    shape: tuple[int, int, int],
    first: Array,
    weights: Array,
    arithmetic: Arithmetic,
) -> None:
    """Sums each window in chunks, and then sums the chunks. Both steps are filters."""
    outer, length, inner = shape
    resized, taps = weights.shape
    chunks = math.ceil(taps / _CHUNK)
    partials = build.scratch(arithmetic.sum_dtype, outer * resized * chunks * inner)
    chunk_starts = np.minimum(first[:, None] + _CHUNK * np.arange(chunks), length - 1).ravel()
    chunk_weights = np.pad(weights, ((0, 0), (0, -taps % _CHUNK))).reshape(-1, _CHUNK)
    filter_axis(build, source, partials, shape, chunk_starts, chunk_weights, arithmetic)
    ones = np.full((resized, chunks), arithmetic.one)
    partials_shape = (outer, resized * chunks, inner)
    filter_axis(build, partials, target, partials_shape, chunks * np.arange(resized), ones, arithmetic)
