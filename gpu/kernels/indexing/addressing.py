"""Plans addressing.wgsl, with which gathers and scatters find the slice of the data that each index tuple names."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from opverify.gpu.codegen.builder import VECTOR_BYTES, Builder, Storage, Use
from opverify.gpu.codegen.index_runs import Runs
from opverify.gpu.codegen.units import unit_of
from opverify.oracle.ops.indexing.addressing import Addressing


class Pieces(NamedTuple):
    """The largest units in which a slice can be moved."""

    dtype: str
    lanes: int
    per_slice: int

    @classmethod
    def of(cls, data: Storage, inner: int) -> "Pieces":
        """For slices of `inner` elements."""
        slice_bytes = inner * data.itemsize
        piece_bytes = math.gcd(slice_bytes, VECTOR_BYTES)
        return cls(*unit_of(piece_bytes), per_slice=slice_bytes // piece_bytes)

    def read(self, storage: Storage) -> Use:
        return storage.viewed_as(self.dtype).read(self.lanes)

    def write(self, storage: Storage) -> Use:
        return storage.viewed_as(self.dtype).write(self.lanes)


def dispatch_addressed(
    build: Builder,
    template: str,
    addressing: Addressing,
    threads: int,
    uses: Mapping[str, Use],
    uniforms: Mapping[str, int] | None = None,
    pieces: int = 1,
    **constants: object,
) -> None:
    """Adds a pass that includes addressing.wgsl, with each slice cut into `pieces`. Input 1 holds the indices."""
    indices, depth = build.input(1), len(addressing.lengths)
    grid = Runs.of(addressing.grid, addressing.steps)
    tuples = indices.size // depth if depth else addressing.slots
    build.dispatch(
        template,
        threads,
        {**uses, "indices": indices.read()},
        {
            "pieces": pieces,
            "tuples": tuples,
            "length": addressing.lengths,
            "stride": addressing.strides,
            **grid.uniforms("grid"),
            **(uniforms or {}),
        },
        workgroup_size=None,
        grid=grid.form,
        depth=depth,
        repeats=tuples < addressing.slots,
        is_cut=pieces > 1,
        **constants,
    )
