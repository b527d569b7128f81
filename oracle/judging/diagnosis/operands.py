"""How an operand is misread, whatever is then done with it."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from opverify.oracle.core.node import Node
from opverify.oracle.judging.diagnosis.scanning import pieces
from opverify.oracle.judging.diagnosis.trial import Change, Trial
from opverify.types.dtypes import Array, Shape, round_floats

Lookup = Callable[[Sequence[Array]], Array]
"""Gives an operand's elements for the outputs at these coordinates, which broadcast together."""


def input_name(node: Node, position: int) -> str:
    formals = node.schema.inputs
    return str(formals[position].name) if node.schema.max_input == len(formals) else f"input {position}"


def rounded_inputs(trial: Trial, positions: Sequence[int]) -> Iterator[Change]:
    node = trial.node
    # Tiny inputs vanish in float16, but an output of zeros has likelier causes.
    if not trial.outputs[0].any():
        return
    wide = [position for position in positions if node.input(position).dtype in ("float32", "float64")]
    for narrow in ("float16", "bfloat16") if wide else ():
        inputs: dict[str | int, Array] = {each: _through(node.input(each).numpy(), narrow) for each in wide}
        yield Change("precision_lost", f"the inputs have passed through {narrow}", inputs)


def _through(array: Array, narrow: str) -> Array:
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

    def readers(index: Callable[[Sequence[Array]], Array], words: str) -> Iterator[tuple[str, Lookup]]:
        yield (
            f"{words}, and as 0 past its end",
            lambda at: np.append(flat, flat.dtype.type(0)).take(index(at), mode="clip"),
        )
        if size > 1:
            yield f"{words}, up to its last element", lambda at: flat.take(index(at), mode="clip")
            yield f"{words} mod its size", lambda at: flat[index(at) % size]

    yield from readers(flat_index, "is read at the output's flat index")
    for axis in (axis for axis, length in enumerate(shape) if length > 1 and size > 1):
        yield from readers(lambda at, axis=axis: at[axis], f"is read at the index along axis {axis}")  # type: ignore[misc]
