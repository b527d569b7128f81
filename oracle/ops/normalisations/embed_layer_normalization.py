"""EmbedLayerNormalization: BERT's first layer, which normalises the sum of a token's embeddings."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from opverify.caching import cached_property
from opverify.oracle.compute.chunks import Chunk
from opverify.oracle.core.answer import Answer
from opverify.oracle.core.operator import checked
from opverify.oracle.core.readings import Reading
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.judging.twins import Counting, Twins, counting_twins
from opverify.oracle.ops.normalisations.base import RowNormalization, draw_parameter
from opverify.oracle.ops.normalisations.elements import Elements
from opverify.types.case import Case
from opverify.types.dtypes import Array
from opverify.types.tensor import TensorType

MASK_INDEX_COUNTS_ONES = Reading(
    "mask_index_counts_ones", "mask_index is the number of ones in the mask, not the position of its first 0"
)
_IDS = {"word_embedding": "input_ids", "position_embedding": "position_ids", "segment_embedding": "segment_ids"}
"""For each table, the input that picks its rows."""
_WORDS, _POSITIONS, _SEGMENTS, _GAMMA, _BETA = range(2, 7)
_DRAWN_OUTPUTS = {
    "mask_index": ["output", "mask_index"],
    "all": ["output", "mask_index", "embedding_sum"],
    "output": ["output"],
    "sum": ["output", "embedding_sum"],
}


class EmbedLayerNormalization(RowNormalization, ops=["com.microsoft.EmbedLayerNormalization"]):
    def _type_of_x(self) -> TensorType:
        node = self.node
        for name in ("input_ids", "word_embedding"):
            if len(given := node.input(name).shape) != 2:
                node.refuse(name, f"must have rank 2, not shape {list(given)}")
        words = node.input("word_embedding")
        return node.output(words.dtype, (*node.input("input_ids").shape, words.shape[1]))

    def _configure(self, rank: int) -> None:
        node, (batch, sequence, hidden) = self.node, self.x.shape
        self.axes, self.casts = [2], True
        self._require_shape([_GAMMA, _BETA], (hidden,))
        self.parameter_shapes = dict.fromkeys([_GAMMA, _BETA], (1, 1, hidden))
        self.tables = [name for name in _IDS if node.optional(name) is not None]
        for name in self.tables:
            if (given := node.input(name).shape)[1:] != (hidden,):
                node.refuse(name, f"must have rows of {hidden}, not shape {list(given)}")
        if node.optional("segment_ids") is not None and "segment_embedding" not in self.tables:
            node.refuse("segment_ids", "needs segment_embedding")
        for name in ("segment_ids", "mask", "position_ids"):
            shapes = [(batch, sequence), (1 if name == "position_ids" else batch, sequence)]
            if (tensor := node.optional(name)) is not None and tensor.shape not in shapes:
                node.refuse(name, f"must have input_ids' shape {[batch, sequence]}, not {list(tensor.shape)}")
        for name in node.wanted_outputs(default=1 if node.attributes["mask_index_type"] == 0 else 2)[1:]:
            if name == "mask_index":
                self._add_output("mask_index", "int32", (batch,))
            else:
                self._add_output("sum", self.x.dtype, self.x.shape)
        # Check the limits before reading the ids, which may be many.
        checked(self)
        self._check_ids()

    def _check_ids(self) -> None:
        for table, ids in self._ids.items():
            rows = self.node.input(table).shape[0]
            for row in (int(ids.min()), int(ids.max())) if ids.size else ():
                if not 0 <= row < rows:
                    culprit = table if self.node.optional(_IDS[table]) is None else _IDS[table]
                    self.node.refuse(culprit, f"row {row} is outside the {rows} of {table}")

    @cached_property
    def _ids(self) -> dict[str, Array]:
        """For each table, the row of every token. Without ids, positions count from 0, and the segment is 0."""
        tokens, found = self.x.shape[:2], {}
        for table in self.tables:
            given = self.node.optional(_IDS[table])
            implied = np.arange(tokens[1]) if table == "position_embedding" else np.zeros((), int)
            found[table] = np.broadcast_to(implied if given is None else given.numpy(), tokens)
        return found

    @cached_property
    def _embeddings(self) -> list[Array]:
        return [self.node.input(table).numpy() for table in self.tables]

    def elements(self, part: Chunk) -> Elements:
        pairs = zip(self._embeddings, self._ids.values(), strict=True)
        return Elements([table[ids[part[:2]], part[2]] for table, ids in pairs])

    def listed(self, groups: Array, take: Callable[[Array], Array]) -> Array:
        pairs = zip(self._embeddings, self._ids.values(), strict=True)
        return np.asarray(reduce(np.add, (table[ids.flat[groups]].astype(np.float64) for table, ids in pairs)))

    def twins(self) -> Twins | None:
        others = dict.fromkeys([_POSITIONS, _SEGMENTS][: len(self.tables) - 1], 0)
        words = self.node.input(_WORDS).shape
        return counting_twins(self.node, words, [1], Counting.NORM, others | self._twin_constants(), _WORDS)

    def _in_pieces(self, role: str) -> Answer:
        if role != "mask_index":
            return super()._in_pieces(role)
        output, given = self.outputs[self.roles.index(role)], self.node.optional("mask")
        if given is None:
            return Answer.whole(output, np.zeros(output.shape, np.int32))
        mask = given.numpy()
        before_a_zero, ones = np.logical_and.accumulate(mask != 0, 1).sum(1), (mask == 1).sum(1)
        counts_ones = (ones != before_a_zero).any() and self.node.reads(MASK_INDEX_COUNTS_ONES)
        return Answer.whole(output, (ones if counts_ones else before_a_zero).astype(np.int32))

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        dtype = generator.pick(["float32", "float32", "float16"], "dtype")
        batch, sequence, hidden = generator.shape(3, filled=[2])
        random = generator.random()

        def ids(rows: int, lines: int = batch) -> Array:
            return random.integers(0, rows, (lines, sequence), np.int32)

        vocabulary = generator.pick([2, 3] if generator.size == "large" else [2, 5, 17])
        positions = max(sequence, 1) + generator.pick([0, 1])
        words, places = generator.tensor(dtype, (vocabulary, hidden)), generator.tensor(dtype, (positions, hidden))
        segment_ids = segments = position_ids = mask = None
        if generator.flag("segments"):
            segment_ids, segments = ids(2), generator.tensor(dtype, (2, hidden))
        if (positioning := generator.pick(["implied", "listed", "shared"], "positions")) != "implied":
            position_ids = ids(positions, batch if positioning == "listed" else 1)
        if (masking := generator.pick(["none", "padded", "padded", "holes"], "mask")) == "padded":
            mask = (np.arange(sequence) < random.integers(0, sequence + 1, (batch, 1))).astype(np.int32)
        elif masking == "holes":
            mask = np.minimum(ids(4), 1)
        gamma, beta = (draw_parameter(generator, dtype, [hidden]) for _ in range(2))
        outputs = _DRAWN_OUTPUTS[generator.pick(list(_DRAWN_OUTPUTS), "outputs")]
        return generator.case(
            [ids(vocabulary), segment_ids, words, places, segments, gamma, beta, mask, position_ids],
            outputs,
            epsilon=generator.pick([1e-5, None, 1e-3, 0.5]),
            mask_index_type=None if "mask_index" in outputs else 0,
        )
