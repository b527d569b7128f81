"""A plain copy."""

import math

from opverify.gpu.codegen.builder import VECTOR_BYTES, Builder, Storage


def copy(build: Builder, source: Storage, target: Storage) -> None:
    uses = {"x": source.viewed_as("uint32").read(4), "y": target.viewed_as("uint32").write(4)}
    build.dispatch("copy", math.ceil(target.size * target.itemsize / VECTOR_BYTES), uses)
