"""Plans filter.wgsl: one axis, any number of taps."""

import math

import numpy as np

from gpu.builder import Builder, Storage
from gpu.families.arithmetic import Arithmetic
from opverify.dtypes import Array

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

    vectors = None
    if arithmetic.name != "fixed":
        vectors = "across" if inner % 4 == 0 else "along" if inner == 1 and length % 4 == 0 and taps > 4 else None
    # Vectors along the window start at a multiple of four, so the weights move right by the rest.
    lead = first % 4 if vectors == "along" else np.zeros_like(first)
    unroll = 2 if vectors == "along" else 1
    groups = math.ceil((taps + lead.max()) / (4 * unroll)) * unroll
    padded = np.zeros((resized, groups * 4), weights.dtype)
    np.put_along_axis(padded, lead[:, None] + np.arange(taps), weights, 1)
    by_group = arithmetic.encode(np.ascontiguousarray(padded.reshape(resized, groups, 4).swapaxes(0, 1)))

    lanes = 4 if vectors == "across" else 1
    columns = inner // lanes
    tile = columns if columns < 4 * _TILE else _TILE
    tiles = math.ceil(columns / tile)
    uses = {
        "x": source.read(4 if vectors else 1),
        "y": target.write(lanes),
        "firsts": build.table((first - lead).astype(np.uint32)).read(),
        "weights": build.table(by_group).read(1 if arithmetic.name == "fixed" else 4),
    }
    sizes = {"length": length, "resized": resized, "inner": inner, "groups": groups, "last_tap": taps - 1}
    build.dispatch(
        "filter",
        outer * tiles * resized * tile,
        uses,
        {**sizes, "tile": tile, "tiles": tiles, **arithmetic.uniforms},
        arithmetic=arithmetic.name,
        vectors=vectors,
        unroll=unroll,
        from_tensor=source.dtype != arithmetic.sum_dtype,
        to_tensor=target.dtype != arithmetic.sum_dtype,
    )
