"""Copies that read at any strides, or write into part of each row."""

import math

from opverify.gpu.codegen.builder import Builder, Scalar, Storage
from opverify.gpu.kernels.elementwise.mapping import Operand, apply, as_bits, merge_axes
from opverify.types.dtypes import Shape

_TILE_INVOCATIONS = 256
_TILE_ACROSS, _TILE_DOWN = 64, 32
_SHORTEST_TILED = 12
"""Shorter axes leave most of a tile empty, and the cache serves their strided reads well enough."""
_ROW_UNROLL = 4


def strided_copy(build: Builder, source: Operand, target: Storage, shape: Shape) -> None:
    shape, (source,) = merge_axes(shape, [source.as_bits()])
    assert source.storage is not None
    storage, target, (*outer, inner) = source.storage, as_bits(target), source.strides
    per_word = 4 // target.itemsize
    if inner == 1 and per_word > 1 and not any(n % per_word for n in [source.start, shape[-1], *outer]):
        # Whole words move without being taken apart.
        source = Operand(storage.viewed_as("uint32"), (*(n // per_word for n in outer), 1), source.start // per_word)
        target, shape = target.viewed_as("uint32"), (*shape[:-1], shape[-1] // per_word)
    elif inner not in (0, 1) and 1 in outer and per_word and shape[-1] % per_word == 0:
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
    across, down = math.ceil(shape[-1] / _TILE_ACROSS), math.ceil(shape[axis] / _TILE_DOWN)
    uniforms: dict[str, Scalar | list[Scalar]] = {
        "start": source.start,
        "across": shape[-1],
        "down": shape[axis],
        "tiles_across": across,
        "tiles_down": down,
        "source_pitch": source.strides[-1] % 2**32,
        "target_pitch": strides[axis],
        "length": [shape[each] for each in outer],
        "source_stride": [source.strides[each] % 2**32 for each in outer],
        "target_stride": [strides[each] for each in outer],
    }
    build.dispatch(
        "transpose",
        across * down * math.prod(shape[each] for each in outer) * _TILE_INVOCATIONS,
        {"x": source.storage.read(), "y": target.write(4 if shape[-1] % 4 == 0 else 4 // target.itemsize)},
        uniforms,
        _TILE_INVOCATIONS,
        across=_TILE_ACROSS,
        down=_TILE_DOWN,
        outer=len(outer),
    )


def place_rows(build: Builder, source: Storage, target: Storage, row: int, pitch: int, start: int) -> None:
    """Writes each `row` elements of `source` at `start` within the next `pitch` elements of `target`."""
    itemsize = source.itemsize
    unit = math.gcd(row * itemsize, pitch * itemsize, start * itemsize, 16)
    dtype, lanes = f"uint{8 * min(unit, 4)}", max(unit // 4, 1)
    size, row, pitch, start = (n * itemsize // unit for n in (source.size, row, pitch, start))
    unroll = 1 if unit == 16 else _ROW_UNROLL
    build.dispatch(
        "place_rows",
        math.ceil(size / (unroll * build.workgroup_size)) * build.workgroup_size,
        {"x": source.viewed_as(dtype).read(lanes), "y": target.viewed_as(dtype).write(lanes)},
        {"size": size, "row": row, "gap": pitch - row, "start": start},
        unroll=unroll,
    )
