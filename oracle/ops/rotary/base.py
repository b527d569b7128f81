"""What the rotary embeddings share: heads of tokens, and caches that hold a row of angles for each position."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from opverify.oracle.bounds.estimate import Estimate
from opverify.oracle.bounds.precision import Precision
from opverify.oracle.compute.chunks import Chunk, fits_a_chunk
from opverify.oracle.core.answer import Answer, Block
from opverify.oracle.core.node import Node
from opverify.oracle.core.operator import Operator, checked
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.ops.rotary.rotation import Rotation
from opverify.types.dtypes import Array, Shape
from opverify.types.tensor import Tensor

_MODEL_HEAD_SIZES = (64, 128, 80, 96, 256)
_MODEL_SEQUENCES = (32, 1024)
_MOST_MODEL_HEADS = 8


class RotaryOperator(Operator):
    """x is (batch, sequence, heads * head_size), or (batch, heads, sequence, head_size)."""

    scale = 1.0
    """What the cosines and the sines are multiplied by."""

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.x, self.cos, self.sin = node.input(0), node.input("cos_cache"), node.input("sin_cache")
        self.position_ids = node.optional("position_ids")
        if len(self.x.shape) not in (3, 4):
            node.refuse(0, f"must have rank 3 or 4, not shape {list(self.x.shape)}")
        self.are_heads_first = len(self.x.shape) == 4
        self.batch, self.sequence = self.x.shape[0], self.x.shape[-2]
        self.heads, self.head_size = (
            (self.x.shape[1], self.x.shape[3]) if self.are_heads_first else self._split_hidden()
        )
        self.rotation = Rotation(self._turned_length() // 2, node.flag("interleaved"))
        self._check_caches()
        self.outputs = [node.output(self.x.dtype, self.x.shape)]
        self._configure()
        # Check the limits before reading the positions, which may be many.
        checked(self)
        self._check_positions()

    @abstractmethod
    def _configure(self) -> None:
        """Validates the shape of position_ids, and whatever else the operator has."""

    @abstractmethod
    def positions(self) -> Array:
        """The row of the caches for each token. Its last two axes are the batch and the sequence."""

    def _split_hidden(self) -> tuple[int, int]:
        """The heads and their size, for an input of rank 3."""
        heads, hidden = self.node.attributes["num_heads"], self.x.shape[2]
        if not heads:
            self.node.refuse("num_heads", "must be given for an input of rank 3")
        if heads < 0 or hidden % heads:
            self.node.refuse("num_heads", f"{heads} does not divide the hidden size {hidden}")
        return heads, hidden // heads

    def _turned_length(self) -> int:
        given: int = self.node.attributes["rotary_embedding_dim"] or 0
        if not 0 <= given <= self.head_size or given % 2:
            self.node.refuse("rotary_embedding_dim", f"must be even and from 0 to {self.head_size}, not {given}")
        if not given and self.head_size % 2:
            self.node.refuse(0, f"heads of the odd size {self.head_size} cannot be rotated whole")
        return given or self.head_size

    def _check_caches(self) -> None:
        shape, pairs = self.cos.shape, self.rotation.pairs
        if self.position_ids is None:
            if shape != (wanted := (self.batch, self.sequence, pairs)):
                self.node.refuse("cos_cache", f"without position_ids must have shape {list(wanted)}, not {list(shape)}")
        elif shape[1:] != (pairs,):
            self.node.refuse("cos_cache", f"must have rows of {pairs}, one for each pair, not shape {list(shape)}")
        if self.sin.shape != shape:
            self.node.refuse("sin_cache", f"must have cos_cache's shape {list(shape)}, not {list(self.sin.shape)}")

    def _check_positions(self) -> None:
        if self.position_ids is None or not (positions := self.positions()).size:
            return
        for position in (int(positions.min()), int(positions.max())):
            if not 0 <= position < self.cos.shape[0]:
                self.node.refuse("position_ids", f"position {position} is outside the {self.cos.shape[0]} cached")

    def _look_up(self, cache: Array, positions: Array) -> Array:
        """(batch, sequence, pairs), from a part of `positions()`."""
        return np.asarray(cache.reshape(-1, self.rotation.pairs)[positions])

    def answers(self) -> list[Answer]:
        x, positions, caches = self.x.numpy(), self.positions(), (self.cos.numpy(), self.sin.numpy())
        precision, head_size = Precision.of(self.node, self.x.dtype), self.head_size
        head_axis = 1 if self.are_heads_first else 2

        def block(chunk: Chunk, bounded: bool) -> Block:
            working = precision.tracking(bounded)
            *rows, columns = chunk
            # An element's partner may lie outside the chunk, so whole heads are turned.
            start, stop = columns.start - columns.start % head_size, columns.stop + -columns.stop % head_size
            part = x[(*rows, slice(start, stop))]
            heads = Estimate.read(working, part.reshape(*part.shape[:2], -1, head_size))
            angles = (self._look_up(cache, positions[..., rows[0], rows[-1]]) for cache in caches)
            cos, sin = (Estimate.read(working, np.expand_dims(each, head_axis)) for each in angles)
            if self.scale != 1:
                cos, sin = cos * self.scale, sin * self.scale

            def as_chunk(array: Array) -> Array:
                return array.reshape(part.shape)[..., columns.start - start : columns.stop - start]

            size = as_chunk(self.rotation.natural_size(heads.value, cos.value, sin.value)) if bounded else None
            return self.rotation.apply(heads, cos, sin).rearranged(as_chunk).block(self.x.dtype, size)

        return [Answer(self.outputs[0], block, uncut=() if fits_a_chunk(head_size) else (x.ndim - 1,))]


@dataclass(frozen=True)
class DrawnHeads:
    """The input of a rotary embedding, and the attributes that describe it."""

    x: Tensor
    tokens: Shape
    """The batch and the sequence."""
    pairs: int
    attributes: dict[str, int | None]

    @classmethod
    def draw(cls, generator: CaseGenerator, may_omit_heads: bool = False) -> "DrawnHeads":
        """With `may_omit_heads`, an input of rank 3 that is rotated whole sometimes has no num_heads."""
        batch, heads, sequence, head_size = draw_head_shape(generator)
        head_size += head_size % 2
        is_partial = generator.flag("partial", one_in=3)
        pairs = head_size // 2
        if is_partial:
            pairs = max(generator.pick([pairs // 2, pairs // 4, pairs - 1, pairs]), 1)
        are_heads_first = generator.pick([3, 4], "rank") == 4
        shape = (batch, heads, sequence, head_size) if are_heads_first else (batch, sequence, heads * head_size)
        omits_heads = not is_partial and (are_heads_first or may_omit_heads) and generator.flag()
        attributes = {
            "num_heads": None if omits_heads else heads,
            "rotary_embedding_dim": 2 * pairs if is_partial else None,
            "interleaved": int(generator.flag("interleaved")),
        }
        return cls(generator.tensor(generator.dtype(), shape), (batch, sequence), pairs, attributes)


def draw_head_shape(generator: CaseGenerator) -> Shape:
    """(batch, heads, sequence, head_size)."""
    if generator.size != "model":
        return generator.shape(4, filled=[1, 3])
    lengths = (
        generator.integer(1, 2),
        generator.integer(1, _MOST_MODEL_HEADS),
        generator.model_length(*_MODEL_SEQUENCES),
        generator.pick(_MODEL_HEAD_SIZES),
    )
    return tuple(map(generator.length, lengths))


def draw_cache_rows(generator: CaseGenerator, sequence: int) -> int:
    """At least as many as the sequence is long, which ONNX Runtime insists on."""
    return max(sequence, 1) + generator.pick([0, 1] if generator.size == "large" else [0, 1, 5, 300])
