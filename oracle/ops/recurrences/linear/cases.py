"""What the generated cases of the linear attentions share."""

import math
from dataclasses import dataclass

from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.ops.recurrences.drawing import noise, short_lengths, uniform
from opverify.types.dtypes import Shape
from opverify.types.tensor import Tensor

_RULES = ("linear", "gated", "delta", "gated_delta", None, None)
_LARGE_BATCH = 1 << 15


@dataclass(frozen=True)
class Sizes:
    batch: int
    length: int
    heads: int
    group: int
    """The heads of one kind that share each head of another."""
    key_width: int
    value_width: int


def draw_sizes(generator: CaseGenerator) -> Sizes:
    group = generator.pick([1, 1, 2, 3], "group")
    if generator.size == "large":
        return Sizes(_LARGE_BATCH + generator.integer(1, 9), 2, 2, min(group, 2), 2, 33)
    if generator.size == "model":
        options = [(1, 1, 2), (70, 1, 130, 300), (2, 4), (64, 128, 48), (64, 128, 96)]
        batch, length, heads, *widths = (generator.length(generator.pick(each)) for each in options)
    else:
        short = (1, 2, 3, 4, 5, 8)
        length, *widths = short_lengths(generator, (1, 2, 3, 5, 9), short, short)
        batch, heads = (generator.length(generator.pick([1, 2, 3])) for _ in range(2))
    return Sizes(batch, length, heads, group, *widths)


def draw_rule(generator: CaseGenerator) -> tuple[str | None, bool, bool]:
    """`update_rule`, and whether it takes a decay and a beta."""
    rule = generator.pick(_RULES, "update_rule")
    return rule, rule is None or "gated" in rule, rule is None or "delta" in rule


def draw_keys(generator: CaseGenerator, dtype: str, shape: Shape, width: int) -> Tensor:
    """A little shorter than unit vectors, so that the delta rule does not diverge. They may all point one way."""
    unit = 0.8 / math.sqrt(width)
    if generator.flag("aligned_keys", one_in=4):
        return noise(generator, dtype, shape, unit / 4, mean=unit)
    return noise(generator, dtype, shape, unit)


def draw_log_decay(generator: CaseGenerator, dtype: str, shape: Shape) -> Tensor:
    return uniform(generator, dtype, shape, -generator.pick([1.0, 0.1, 0.01, 8.0], "decay"), 0.0)
