"""Plans filter.wgsl: one axis, any number of taps."""

import math

import numpy as np

from opverify.gpu.codegen.builder import Builder, Storage
from opverify.gpu.kernels.resampling.arithmetic import Arithmetic
from opverify.types.dtypes import Array

# Far below the 65,535 iterations after which old lavapipe ends all loops, and short enough that a huge
# window still spreads over many invocations.
_LONGEST_WINDOW = 256
_CHUNK = 64
_TILE = 16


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
        # Sum each window in chunks, then sum the chunks: two filters of the same kind.
        chunks = math.ceil(taps / _CHUNK)
        partial = build.scratch(arithmetic.sum_dtype, outer * resized * chunks * inner)
        starts = np.minimum(first[:, None] + _CHUNK * np.arange(chunks), length - 1).ravel()
        pieces = np.pad(weights, ((0, 0), (0, -taps % _CHUNK))).reshape(-1, _CHUNK)
        filter_axis(build, source, partial, shape, starts, pieces, arithmetic)
        ones = np.full((resized, chunks), arithmetic.one)
        summed = (outer, resized * chunks, inner)
        filter_axis(build, partial, target, summed, chunks * np.arange(resized), ones, arithmetic)
        return

    is_aligned = (length if inner == 1 else inner) % 4 == 0 and source.itemsize < 8
    quads = "along" if inner == 1 else "across" if is_aligned or source.itemsize < 4 else None
    # Aligned loads along the window start at a multiple of four, so the weights move right by the rest.
    lead = first % 4 if quads == "along" and is_aligned else np.zeros_like(first)
    # Where a group takes few loads, two groups keep enough of them in flight.
    unroll = 2 if taps > 4 and (quads is None or (quads == "along" and is_aligned)) else 1
    sum_count = {"across": 4, "along": max(4 // source.itemsize, 1), None: 1}[quads]
    groups = math.ceil((taps + lead.max()) / (4 * unroll)) * unroll
    padded = np.zeros((resized, groups * 4), weights.dtype)
    np.put_along_axis(padded, lead[:, None] + np.arange(taps), weights, 1)
    by_group = arithmetic.encode(padded.reshape(resized, groups, 4), source).transpose(1, 3, 0, 2)

    columns = math.ceil(inner / 4) if quads == "across" else inner
    tile = columns if columns < 4 * _TILE else _TILE if quads else 2 * _TILE
    tiles = math.ceil(columns / tile)
    uses = {
        "x": source.read(4 if is_aligned else 1),
        "y": target.write(4 if quads == "across" and is_aligned and target.itemsize < 8 else 1),
        "firsts": build.table((first - lead).astype(np.uint32)).read(),
        "weights": build.table(np.ascontiguousarray(by_group)).read(4),
    }
    sizes = {"outer": outer, "length": length, "resized": resized, "inner": inner, "last_tap": taps - 1}
    build.dispatch(
        "filter",
        (math.ceil(outer / sum_count) if quads == "along" else outer) * tiles * resized * tile,
        uses,
        {**sizes, "groups": groups, "tile": tile, "tiles": tiles, **arithmetic.uniforms},
        quads=quads,
        unroll=unroll,
        sum_count=sum_count,
        **arithmetic.constants(source, target),
    )
