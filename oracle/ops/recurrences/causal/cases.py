"""What the generated cases of the causal convolutions share."""

from dataclasses import dataclass
from typing import Any

from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.ops.recurrences.drawing import short_lengths
from opverify.types.tensor import Tensor

_LARGE_LENGTH = 4099


@dataclass(frozen=True)
class Drawn:
    dtype: str
    batch: int
    length: int
    channels: int
    reach: int
    weight: Tensor
    bias: Tensor | None
    attributes: dict[str, Any]


def draw_filter(generator: CaseGenerator, is_plain_pair: bool = False) -> Drawn:
    """`is_plain_pair` asks for two neighbouring taps, with neither a bias nor an activation."""
    dtype = generator.dtype()
    if generator.size == "large":
        batch, length, channels = 1, _LARGE_LENGTH, generator.pick([1024, 1027])
    elif generator.size == "model":
        options = [(1, 2), (64, 1, 2, 131), (1536, 2048, 770)]
        batch, length, channels = (generator.length(generator.pick(each)) for each in options)
    else:
        batch, length, channels = short_lengths(generator, (1, 2, 3), (1, 2, 3, 4, 5, 8, 17), (1, 2, 3, 4, 5, 8))
    taps, dilation, activation, bias = 2, None, None, None
    if not is_plain_pair:
        taps = generator.pick([2, 1, 3, 4, 4, 4, 9], "taps")
        dilation = generator.pick([None, None, 2, 3], "dilation") if generator.has("dilation") else None
        activation = generator.pick([None, "silu", "silu", "swish", "none"], "activation")
        bias = generator.tensor(dtype, (channels,)) if generator.flag("bias") else None
    weight, attributes = generator.tensor(dtype, (channels, 1, taps)), {"dilation": dilation, "activation": activation}
    return Drawn(dtype, batch, length, channels, (taps - 1) * (dilation or 1), weight, bias, attributes)
