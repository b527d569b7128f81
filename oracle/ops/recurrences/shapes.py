"""Refuses inputs of the wrong shape."""

from opverify.oracle.core.node import Node
from opverify.types.dtypes import Shape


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
