"""Faults in how an operand is read, whatever is then done with it."""

import math
from collections.abc import Callable, Iterator, Sequence
from operator import itemgetter

import numpy as np

from opverify.oracle.bounds.precision import SHORT_FLOATS
from opverify.oracle.core.node import Node
from opverify.oracle.judging.diagnosis.scanning import pieces
from opverify.oracle.judging.diagnosis.trial import Change, Trial
from opverify.types.dtypes import Array, Shape, round_floats

Lookup = Callable[[Sequence[Array]], Array]
"""Gives an operand's elements for the outputs at these coordinates, which broadcast together."""


def input_name(node: Node, position: int) -> str:
    """ONNX's name for an input. Variadic inputs have none of their own, and go by number."""
    formals = node.schema.inputs
    return str(formals[position].name) if node.schema.max_input == len(formals) else f"input {position}"


def rounded_inputs(trial: Trial, positions: Sequence[int]) -> Iterator[Change]:
    """The faults in which the inputs at `positions` have been rounded to 16 bits on their way."""
    node = trial.node
    # Tiny inputs vanish in float16, but an output of zeros has likelier causes.
    if not trial.outputs[0].any():
        return
    wide = [position for position in positions if node.input(position).dtype in ("float32", "float64")]
    if not wide:
        return
    for narrow in SHORT_FLOATS:
        inputs: dict[str | int, Array] = {each: _rounded_through(node.input(each).numpy(), narrow) for each in wide}
        yield Change("precision_lost", f"the inputs have passed through {narrow}", inputs)


def _rounded_through(array: Array, narrow: str) -> Array:
    result = np.empty(array.shape, array.dtype)
    for source, target in pieces(array, result):
        target[...] = round_floats(source, narrow)
    return result


def stored_as(array: Array, order: Sequence[int]) -> Array:
    """What is read from the array's memory by a kernel that takes its axes to be stored in this order."""
    return array.reshape([array.shape[axis] for axis in order]).transpose(np.argsort(order))


def broadcast_lookups(operand: Array, shape: Shape) -> Iterator[tuple[str, Lookup]]:
    """Wrong ways to spread `operand` over an output of `shape`. The words complete a sentence about the operand."""
    flat, size = operand.reshape(-1), operand.size
    if size > 1:
        yield "gives its first element to every output", lambda at: flat[:1]
    if size == math.prod(shape):
        return

    def flat_index(coordinates: Sequence[Array]) -> Array:
        return np.asarray(sum(each * math.prod(shape[axis + 1 :]) for axis, each in enumerate(coordinates)))

    def lookups_at(index: Callable[[Sequence[Array]], Array], words: str) -> Iterator[tuple[str, Lookup]]:
        """One for each thing that can happen when `index` lies past the operand's end."""

        def zero_past_end(at: Sequence[Array]) -> Array:
            return np.asarray(np.append(flat, flat.dtype.type(0)).take(index(at), mode="clip"))

        yield f"{words}, and as 0 past its end", zero_past_end
        if size > 1:
            yield f"{words}, up to its last element", lambda at: flat.take(index(at), mode="clip")
            yield f"{words} mod its size", lambda at: flat[index(at) % size]

    yield from lookups_at(flat_index, "is read at the output's flat index")
    for axis, length in enumerate(shape):
        if length > 1 and size > 1:
            yield from lookups_at(itemgetter(axis), f"is read at the index along axis {axis}")
