"""Draws cases of RNN, GRU and LSTM."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.ops.recurrences.cells.activations import PARAMETERS
from opverify.oracle.ops.recurrences.drawing import MODERATE, noise, short_lengths
from opverify.types.dtypes import Array
from opverify.types.tensor import Tensor

_BOUNDED = ("Sigmoid", "HardSigmoid", "Tanh", "Softsign", "ScaledTanh")
_MOST_UNBOUNDED_STEPS = 3
"""Gates without a bound multiply the state by itself, so it soon overflows."""
_GAIN, _UNBOUNDED_GAIN = 0.7, 0.3
"""How much R enlarges a state."""
_SATURATING = ("ramp", "offset", "channels", "subnormal", "non_finite")
"""Patterns for X that only the default activations are sure to cope with."""
_LARGE_BATCH = 65536
"""One more than the workgroups that a dimension can have."""


@dataclass(frozen=True)
class Drawn:
    inputs: list[Tensor | Array | None]
    outputs: list[str]
    attributes: dict[str, Any]


def draw_recurrent(generator: CaseGenerator, gates: int, activations: int) -> Drawn:
    """For a cell with so many gates and activations."""
    generator.opset(since=1 if generator.has("W_scale") else 7)
    dtype, (steps, batch, features, hidden) = generator.dtype(), _draw_lengths(generator)
    direction = generator.pick([None, "reverse", "bidirectional", "bidirectional", "forward"], "direction")
    directions = 2 if direction == "bidirectional" else 1
    attributes: dict[str, Any] = {"direction": direction, "hidden_size": hidden}
    if generator.has("layout") and generator.flag("layout", one_in=4):
        attributes["layout"] = 1
    for name in ("input_forget", "linear_before_reset"):
        if generator.has(name) and generator.flag(name, one_in=3):
            attributes[name] = 1
    attributes["clip"] = generator.pick([None, None, None, None, 0.5, 3.0], "clip")
    gain, patterns = _GAIN, (*MODERATE, *_SATURATING)
    if generator.flag("activations", one_in=4):
        attributes |= _draw_activations(generator, activations, directions, steps)
        gain, patterns = _UNBOUNDED_GAIN, MODERATE

    def optional(name: str, shape: tuple[int, ...], deviation: float) -> Tensor | None:
        return noise(generator, dtype, shape, deviation) if generator.has(name) and generator.flag(name) else None

    is_batch_major = "layout" in attributes
    x_shape = (batch, steps, features) if is_batch_major else (steps, batch, features)
    state_shape = (batch, directions, hidden) if is_batch_major else (directions, batch, hidden)
    inputs: list[Tensor | Array | None] = [
        generator.tensor(dtype, x_shape, patterns),
        noise(generator, dtype, (directions, gates * hidden, features), 1 / math.sqrt(features)),
        noise(generator, dtype, (directions, gates * hidden, hidden), gain / math.sqrt(hidden)),
        optional("B", (directions, 2 * gates * hidden), 0.5),
        _draw_sequence_lens(generator, steps, batch) if generator.flag("sequence_lens", one_in=3) else None,
        optional("initial_h", state_shape, 0.5),
        optional("initial_c", state_shape, 1.0),
        optional("P", (directions, 3 * hidden), gain / 2),
    ]
    choices = ["Y Y_h", "Y", "Y Y_h", "Y_h"]
    if generator.has("initial_c"):
        choices = ["Y Y_h Y_c"] * 3 + choices + ["Y Y_c", "Y_h Y_c", "Y_c"]
    return Drawn(inputs, generator.pick(choices).split(), attributes)


def _draw_lengths(generator: CaseGenerator) -> list[int]:
    """The steps, the batch, the input's size and the hidden size."""
    if generator.size == "large":
        return [generator.integer(2, 4), _LARGE_BATCH + generator.integer(1, 9), 3, generator.pick([16, 17])]
    if generator.size == "model":
        options = [(24, 1, 60, 200), (1, 1, 2), (64, 80, 257, 640), (64, 100, 128, 256)]
        return [generator.length(generator.pick(each)) for each in options]
    return short_lengths(generator, (1, 2, 2, 3, 4, 7), (1, 1, 2, 3, 5), (1, 2, 3, 4, 9), (1, 2, 3, 4, 5, 8))


def _draw_sequence_lens(generator: CaseGenerator, steps: int, batch: int) -> Array:
    shortest = 0 if generator.size == "small" and generator.flag("empty", one_in=4) else 1
    return generator.random().integers(shortest, steps + 1, batch).astype(np.int32)


def _draw_activations(generator: CaseGenerator, count: int, directions: int, steps: int) -> dict[str, Any]:
    for_gates = _BOUNDED if count > 1 and steps > _MOST_UNBOUNDED_STEPS else tuple(PARAMETERS)
    options = [for_gates, *[tuple(PARAMETERS)] * (count - 1)] * directions
    names = [generator.pick(each, "activation") for each in options]
    attributes: dict[str, Any] = {"activations": names}
    if "ScaledTanh" in names or not generator.flag("default_parameters", one_in=4):
        for parameter, values in (("alpha", (0.5, 0.25, 0.75)), ("beta", (0.5, 0.25, 1.0))):
            drawn = [generator.pick(values) for name in names if parameter in PARAMETERS[name]]
            attributes[f"activation_{parameter}"] = drawn or None
    return attributes
