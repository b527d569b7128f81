"""Reads the shapes, counts and offsets that several recurrences have, and refuses wrong ones."""

import numpy as np

from opverify.errors import quote
from opverify.oracle.core.node import Node
from opverify.types.dtypes import Array, Shape

MOST_SLOTS = 8
"""Of a window of states, or of a record of updates."""


def require_rank(node: Node, name: str, rank: int) -> Shape:
    """Returns the input's shape."""
    shape = node.input(name).shape
    if len(shape) != rank:
        node.refuse(name, f"must have rank {rank}, not shape {list(shape)}")
    return shape


def require_shape(node: Node, name: str, *allowed: Shape) -> None:
    """An input that is left out passes."""
    given = node.optional(name)
    if given is not None and given.shape not in allowed:
        shapes = " or ".join(str(list(shape)) for shape in dict.fromkeys(allowed))
        node.refuse(name, f"must have shape {shapes}, not {list(given.shape)}")


def within_range(node: Node, name: str, low: int, high: int | None = None) -> int:
    """An integer attribute. At an opset that lacks it, it is `low`."""
    value: int = node.attributes.get(name, low)
    if value < low or (high is not None and value > high):
        node.refuse(name, f"must be {f'{low} or more' if high is None else f'from {low} to {high}'}, not {value}")
    return value


def read_offsets(node: Node, name: str, tokens: int, shortest: int) -> Array:
    """Where each of the packed sequences starts, and where the last ends."""
    (count,) = require_rank(node, name, 1)
    offsets = node.input(name).numpy().astype(np.int64)
    if count < 2 or offsets[0] != 0 or offsets[-1] != tokens:
        node.refuse(name, f"must run from 0 to the {tokens} tokens, not {quote(offsets.tolist())}")
    if (np.diff(offsets) < shortest).any():
        node.refuse(name, f"must {'rise' if shortest else 'not fall'} from each entry to the next")
    return offsets


def read_capacity(node: Node, batch: int) -> int:
    """How many tokens of each sequence `state_update` can hold."""
    capacity = within_range(node, "state_update_capacity", 0, MOST_SLOTS)
    if bool(capacity) != (node.optional("capture_count") is not None):
        node.refuse("capture_count", "must be given exactly when state_update_capacity is above 0")
    require_shape(node, "capture_count", (batch,))
    return capacity


def read_window(node: Node, length: int) -> Shape:
    """The leading axis that `state_window` gives to the states, if it gives one."""
    window = within_range(node, "state_window", 0, MOST_SLOTS)
    if window and not length:
        node.refuse("state_window", "needs at least one token, since its slots hold the states after tokens")
    return (window,) if window else ()
