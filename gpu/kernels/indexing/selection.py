"""Steps that the kernels with data-dependent shapes share."""

from typing import NamedTuple

from opverify.gpu.codegen.builder import Builder, Storage
from opverify.gpu.kernels.indexing.addressing import Pieces
from opverify.oracle.ops.indexing.slices import Slices
from opverify.types.dtypes import Shape


class Count(NamedTuple):
    """A number that an earlier pass has left in element `at` of a uint32 storage."""

    storage: Storage
    at: int


def report_shape(build: Builder, position: int, shape: Shape, axis: int | None, count: Count) -> None:
    """An output has `shape`, except that `count` is the length of `axis`."""
    uses = {"counts": count.storage.read(), "shape": build.shape(position).write()}
    build.dispatch("report_shape", 1, uses, {"at": count.at, "length": shape}, rank=len(shape), counted_axis=axis)


def take_slices(build: Builder, slices: Slices, positions: Storage, count: Count) -> None:
    """Makes the first output of the slices at the first `count` of the int64 `positions`."""
    report_shape(build, 0, slices.shape, slices.axis, count)
    y, (outer, length, inner) = build.output(), slices.stretch
    if not y.size:
        return
    pieces = Pieces.of(y, inner)
    build.dispatch(
        "take_slices",
        y.size // inner * pieces.per_slice,
        {"x": pieces.read(build.input()), "positions": positions.read(), "counts": count.storage.read()}
        | {"y": pieces.write(y)},
        {"at": count.at, "outer": outer, "length": length, "pieces": pieces.per_slice},
    )
