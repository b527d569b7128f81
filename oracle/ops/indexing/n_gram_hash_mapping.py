"""NGramHashMapping: for each token, the rows of Engram's tables that the n-grams which end in it look up."""

from functools import cache

import numpy as np

from opverify.oracle.compute.chunks import Chunk
from opverify.oracle.core.answer import Answer, Block
from opverify.oracle.core.node import Node
from opverify.oracle.core.operator import Operator
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.ops.recurrences.shapes import require_rank, require_shape, within_range
from opverify.types.case import Case
from opverify.types.dtypes import Array, integer_range

_TABLE_SIZES = (7, 1, 101, 256, 646403, 16777259, 2**31 - 1)
_VOCABULARIES = (4, 4, 50, 129280)
"""In the smallest, the end of a sequence comes up often."""


class NGramHashMapping(Operator, ops=["com.microsoft.NGramHashMapping"]):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.dtype = node.input("input_ids").dtype
        self.batch, self.length = require_rank(node, "input_ids", 2)
        self.history = within_range(node, "max_ngram_size", 2) - 1
        """How many earlier tokens the longest n-gram holds."""
        self.heads_per_order = within_range(node, "n_head_per_ngram", 1)
        self.pad = within_range(node, "pad_id", *integer_range(self.dtype))
        heads = self.history * self.heads_per_order
        if require_rank(node, "multipliers", 1)[0] <= self.history:
            node.refuse("multipliers", f"needs one for each of the {self.history + 1} tokens of an n-gram")
        for name in ("vocab_sizes", "head_offsets"):
            require_shape(node, name, (heads,))
        require_shape(node, "past_ids", (self.batch, self.history))
        require_shape(node, "segment_ids", (self.batch, self.length))
        self.eos = node.scalar("eos_token_id")
        self.resets_on_eos = bool(node.attributes["reset_on_eos"]) and self.eos is not None
        shapes = (self.batch, self.length, heads), (self.batch, self.history)
        self.outputs = [node.output(self.dtype, shape) for shape in shapes[: len(node.wanted_outputs(default=2))]]

    @property
    def filler(self) -> Array:
        """What stands for a token that is missing, or that lies beyond a boundary."""
        return np.array(self.pad, self.dtype) if self.eos is None else self.eos

    def tokens(self) -> Array:
        """The history, and then input_ids."""
        past = self.node.optional("past_ids")
        history = past.numpy() if past else np.full((self.batch, self.history), self.filler)
        return np.concatenate([history, self.node.input("input_ids").numpy()], axis=1)

    def mixes(self) -> Array:
        """[batch, token, order]: the exclusive or of the products, which wrap."""
        tokens, multipliers = self.tokens(), self.node.input("multipliers").numpy()
        ends_something = (tokens == self.filler) & self.resets_on_eos
        if segments := self.node.optional("segment_ids"):
            ends_something[:, self.history : -1] |= segments.numpy()[:, :-1] != segments.numpy()[:, 1:]
        mixes = np.empty((self.batch, self.length, self.history), self.dtype)
        mix, is_cut_off = tokens[:, self.history :] * multipliers[0], np.zeros((self.batch, self.length), bool)
        for shift in range(1, self.history + 1):
            earlier = np.s_[:, self.history - shift : -shift]
            is_cut_off |= ends_something[earlier]
            mix ^= np.where(is_cut_off, self.filler, tokens[earlier]) * multipliers[shift]
            mixes[..., shift - 1] = mix
        return mixes

    def reduced(self, mixes: Array, sizes: Array) -> Array:
        """A table without rows gives 0, as the schema says of GPUs."""
        return np.asarray(mixes % np.maximum(sizes, 1))

    def answers(self) -> list[Answer]:
        mixes, sizes = cache(self.mixes), self.node.input("vocab_sizes").numpy()
        offsets = given.numpy() if (given := self.node.optional("head_offsets")) else np.zeros_like(sizes)
        orders = np.arange(sizes.size) // self.heads_per_order

        def hashes(chunk: Chunk, bounded: bool) -> Block:
            heads = chunk[2]
            return Block(self.reduced(mixes()[chunk[:2]][..., orders[heads]], sizes[heads]) + offsets[heads])

        present = [Answer.whole(output, self.tokens()[:, -self.history :]) for output in self.outputs[1:]]
        return [Answer(self.outputs[0], hashes, shares_work=True), *present]

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        dtype, (batch, length), random = generator.dtype(), generator.shape(2), generator.random()
        is_huge = generator.size == "large"
        history = 1 if is_huge else generator.pick([1, 2, 2, 3, 7])
        per_order = 1 if is_huge else generator.pick([1, 2, 3, 8])
        vocabulary, (lowest, highest) = generator.pick(_VOCABULARIES), integer_range(dtype)
        ends = generator.pick([(1, 20), (1, highest // vocabulary), (lowest, highest)])
        sizes = random.choice([*_TABLE_SIZES, highest // 3], history * per_order)

        def optional(name: str, values: Array, dtype: str = dtype) -> Array | None:
            return np.asarray(values).astype(dtype) if generator.flag(name, one_in=3) else None

        inputs = [
            random.integers(0, vocabulary, (batch, length)).astype(dtype),
            random.integers(*ends, history + generator.pick([1, 1, 1, 2])).astype(dtype) | 1,
            sizes.astype(dtype),
            optional("past_ids", random.integers(0, vocabulary, (batch, history))),
            optional("head_offsets", np.minimum(np.arange(sizes.size) * 1000, highest - sizes)),
            optional("eos_token_id", np.array(2)),
            optional("segment_ids", (random.random((batch, length)) < 1 / 3).cumsum(1), "int32"),
        ]
        return generator.case(
            inputs,
            generator.pick([2, 1]),
            max_ngram_size=history + 1,
            n_head_per_ngram=per_order,
            pad_id=generator.pick([0, 9, -1]),
            reset_on_eos=int(generator.flag("reset_on_eos")) or None,
        )
