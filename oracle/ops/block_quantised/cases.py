"""Draws the shapes and the weights of quantised products."""

import math
from dataclasses import dataclass

from opverify.oracle.compute.shapes import ceil_div
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.generation.patterns import ORDINARY
from opverify.oracle.ops.block_quantised.weights import middle_level
from opverify.types.dtypes import Shape
from opverify.types.packing import BYTE_BITS
from opverify.types.tensor import MAX_LISTED_ELEMENTS, Tensor

# Rows, terms and columns: around the edges of tiles, and with sums that take many turns.
_EXTENTS = {
    "medium": ((1, 1024, 63), (4, 256, 128), (8, 512, 31), (31, 128, 64), (64, 256, 128), (2, 4096, 7), (17, 96, 255)),
    "large": ((1, 70000, 15), (1, 64, 70000), (2, 1 << 20, 3), (70000, 32, 15), (255, 512, 255), (256, 1024, 512)),
}
_MODEL_ROWS = (1, 1, 2, 4, 5, 8, 17, 32, 40, 130)
_LONGEST_MODEL_SUM = 28672
_MODEL_WORK, _MODEL_WEIGHTS = 1 << 24, 1 << 20
_LARGEST_SEED = 255
_WEIGHT_SIZE = 0.1
"""The weights of a drawn case reach about this far, which keeps long sums within float16's range."""


@dataclass(frozen=True)
class Extents:
    leading: Shape
    """The axes of A before the summed one."""
    terms: int
    columns: int
    block: int

    @property
    def blocks(self) -> int:
        return ceil_div(self.terms, self.block)


def draw_bits(generator: CaseGenerator) -> int:
    return generator.pick([4, 4, 4, 8, 2], "bits")


def draw_block_size(generator: CaseGenerator) -> int:
    return generator.pick([16, 32, 32, 32, 64, 128, 256], "block_size")


def draw_extents(generator: CaseGenerator) -> Extents:
    block = draw_block_size(generator)
    if generator.size == "small":
        leading = generator.shape(generator.pick([1, 1, 2, 2, 0, 3]))
        terms, columns = block * generator.pick([1, 2, 3, 4, 5]), generator.pick([1, 2, 3, 4, 5, 8, 9, 16, 20])
    else:
        rows, terms, columns = _draw_long_extents(generator)
        batch = generator.pick([(), (1,), (2,)] if rows % 2 == 0 else [(), (1,)])
        leading = (*batch, generator.length(rows // math.prod(batch)))
    terms = ceil_div(terms, block) * block
    if generator.flag("short_last_block", one_in=4):
        terms -= generator.pick([block // 2, 4, 1, block - 1])
    return Extents(leading, generator.length(terms), generator.length(columns), block)


def _draw_long_extents(generator: CaseGenerator) -> tuple[int, int, int]:
    if generator.size != "model":
        rows, terms, columns = generator.pick(_EXTENTS[generator.size])
        return rows + generator.pick([0, 0, 1]), terms, columns + generator.pick([0, 1, 2, 5])
    rows, terms = generator.in_turn(_MODEL_ROWS), generator.model_length(high=_LONGEST_MODEL_SUM)
    most_columns = min(_MODEL_WORK // (rows * terms), _MODEL_WEIGHTS // terms)
    return rows, terms, min(generator.pick([16, 64, 33, 128, 260, 1024]), most_columns)


def _made(dtype: str, shape: Shape, **recipe: object) -> Tensor:
    """A small tensor lists its values, and a large one keeps its recipe."""
    tensor = Tensor.model_validate({"dtype": dtype, "shape": shape, "generate": recipe})
    return Tensor.from_numpy(tensor.numpy()) if tensor.size < MAX_LISTED_ELEMENTS else tensor


def draw_uniform(generator: CaseGenerator, dtype: str, shape: Shape, **ends: float) -> Tensor:
    """From `low` to `high`. Without them, integers fill their dtype's range."""
    return _made(dtype, shape, kind="random", seed=generator.integer(0, _LARGEST_SEED), **ends)


def draw_levels(generator: CaseGenerator, shape: Shape) -> Tensor:
    """Packed bytes: mostly noise, and sometimes one byte throughout, on which roundings lean."""
    if not generator.prefers_noise and generator.flag("equal_levels", one_in=12):
        return _made("uint8", shape, kind="constant", value=generator.pick([0x9A, 0xFF, 0x07]))
    return draw_uniform(generator, "uint8", shape)


def draw_scales(generator: CaseGenerator, dtype: str, shape: Shape, largest_level: int) -> Tensor:
    """Quantisers give scales of one sign or of both. Small cases also get those that no model has."""
    kind = generator.pick(["positive", "signed"] * 2 + ([] if generator.is_big else ["any"]), "scales")
    if kind == "any":
        return generator.tensor(dtype, shape)
    high = _WEIGHT_SIZE / largest_level
    return draw_uniform(generator, dtype, shape, low=high / 4 if kind == "positive" else -high, high=high)


def draw_weights(generator: CaseGenerator, dtype: str, extents: Extents, bits: int) -> tuple[Tensor, Tensor]:
    """Levels and scales, as MatMulNBits takes them."""
    shape = (extents.columns, extents.blocks)
    levels = draw_levels(generator, (*shape, extents.block * bits // BYTE_BITS))
    return levels, draw_scales(generator, dtype, shape, middle_level(bits))


def draw_bias(generator: CaseGenerator, dtype: str, columns: int) -> Tensor | None:
    return generator.tensor(dtype, [columns], among=ORDINARY) if generator.flag("bias", one_in=3) else None


def draw_accuracy_level(generator: CaseGenerator) -> int | None:
    return generator.pick([0, 0, 0, 0, 0, 0, 0, 4, 4, 1, 2, 3], "accuracy_level") or None
