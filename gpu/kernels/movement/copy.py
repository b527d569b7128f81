"""A plain copy."""

import math

from opverify.gpu.codegen.builder import VECTOR_BYTES, Builder, Storage
from opverify.types.packing import packed_size


def copy(build: Builder, source: Storage, target: Storage) -> None:
    uses = {"x": source.viewed_as("uint32").read(4), "y": target.viewed_as("uint32").write(4)}
    build.dispatch("copy", math.ceil(packed_size(target.dtype, target.size) / VECTOR_BYTES), uses)
