"""Copies that read at any strides: through transpose.wgsl where tiles pay, and otherwise through map.wgsl."""

import math

from opverify.gpu.codegen.builder import Builder, Scalar, Storage
from opverify.gpu.codegen.units import WORD_BYTES, lanes_within
from opverify.gpu.kernels.elementwise.map import Operand, apply, as_bits, merge_axes
from opverify.types.dtypes import Array, Shape

_TILE_INVOCATIONS = 256
_TILE_ACROSS, _TILE_DOWN = 64, 32
_MOST_TILE_LANES = _TILE_ACROSS * _TILE_DOWN // _TILE_INVOCATIONS
_SHORTEST_TILED = 12
"""Shorter axes leave most of a tile empty, and the cache serves their strided reads well enough."""


def fill(build: Builder, value: Array, target: Storage) -> None:
    shape = (target.size,)
    strided_copy(build, Operand.constant(build, value, shape), target, shape)


def strided_copy(build: Builder, source: Operand, target: Storage, shape: Shape) -> None:
    shape, (source,) = merge_axes(shape, [source.as_bits()])
    assert source.storage is not None
    target = as_bits(target)
    *outer, inner = source.strides
    per_word = 8 * WORD_BYTES // target.width  # 0 for 64-bit elements, which take neither special path.
    rows_are_words = per_word > 0 and shape[-1] % per_word == 0
    if rows_are_words and inner == 1 and per_word > 1 and all(n % per_word == 0 for n in [source.start, *outer]):
        # Whole words move without being taken apart.
        word_strides = [stride // per_word for stride in outer]
        source = Operand(source.storage.viewed_as("uint32"), (*word_strides, 1), source.start // per_word)
        target, shape = target.viewed_as("uint32"), (*shape[:-1], shape[-1] // per_word)
    elif rows_are_words and per_word <= WORD_BYTES and inner not in (0, 1) and 1 in outer:
        axis = outer.index(1)
        if min(shape[axis], shape[-1]) >= _SHORTEST_TILED:
            _transpose(build, source, target, shape, axis)
            return
    apply(build, "a", [source], target, shape)


def _transpose(build: Builder, source: Operand, target: Storage, shape: Shape, axis: int) -> None:
    """`axis` is the output's axis that is contiguous in the source."""
    assert source.storage is not None
    strides = [math.prod(shape[each + 1 :]) for each in range(len(shape))]
    outer = [each for each in range(len(shape) - 1) if each != axis]
    # Narrow elements go through the tile in whole words if those are aligned. A word then holds several rows.
    stacked, loaded = WORD_BYTES // target.itemsize, source.storage.viewed_as("uint32")
    if any(n % stacked for n in [shape[axis], source.start, *(source.strides[each] for each in [*outer, -1])]):
        stacked, loaded = 1, source.storage
    across, down = math.ceil(shape[-1] / _TILE_ACROSS), math.ceil(shape[axis] // stacked / _TILE_DOWN)
    uniforms: dict[str, Scalar | list[Scalar]] = {
        "start": source.start // stacked,
        "across": shape[-1],
        "down": shape[axis] // stacked,
        "tiles_across": across,
        "tiles_down": down,
        "source_pitch": source.strides[-1] // stacked % 2**32,
        "target_pitch": strides[axis],
        "length": [shape[each] for each in outer],
        "source_stride": [source.strides[each] // stacked % 2**32 for each in outer],
        "target_stride": [strides[each] for each in outer],
    }
    lanes = lanes_within(target, shape[-1], _MOST_TILE_LANES)
    build.dispatch(
        "transpose",
        across * down * math.prod(shape[each] for each in outer) * _TILE_INVOCATIONS,
        {"x": loaded.read(), "y": target.write(lanes)},
        uniforms,
        _TILE_INVOCATIONS,
        across=_TILE_ACROSS,
        down=_TILE_DOWN,
        outer=len(outer),
        stacked=stacked,
    )
