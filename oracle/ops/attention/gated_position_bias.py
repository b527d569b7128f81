"""GatedRelativePositionBias: WavLM's bias on the scores, whose rows each query scales by a gate of its own."""

from functools import cache
from operator import itemgetter

import numpy as np

from opverify.oracle.bounds import functions
from opverify.oracle.bounds.estimate import Estimate, finite_or_zero
from opverify.oracle.bounds.precision import Precision
from opverify.oracle.bounds.sums import worst_share
from opverify.oracle.compute.chunks import Chunk
from opverify.oracle.core.answer import Answer, Block
from opverify.oracle.core.node import Node
from opverify.oracle.core.operator import Operator
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.ops.attention import cases, inputs
from opverify.oracle.ops.attention.dot_products import SCATTER, Vectors, dot_products
from opverify.oracle.ops.attention.packed import draw_packing
from opverify.types.case import Case
from opverify.types.dtypes import Array


class GatedRelativePositionBias(Operator, ops=["com.microsoft.GatedRelativePositionBias"]):
    """`(u * (r * eco_a - 1) + 2) * rel_pos`. The gates u and r are sigmoids of the halves of a query's projection."""

    lacking_peers = ("onnxruntime",)

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.heads = inputs.head_count(node, "num_heads")
        if node.optional("token_offset") is None:
            self.batch, self.length, hidden = inputs.shaped(node, "query_layer", "batch_size", "seq_len", "hidden_size")
            self.tokens = self.batch * self.length
        else:
            self.batch, self.length = inputs.shaped(node, "token_offset", "batch_size", "seq_len")
            self.tokens, hidden = inputs.shaped(node, "query_layer", "token_count", "hidden_size")
            self._check_offsets()
        self.width = inputs.head_width(node, "query_layer", hidden, self.heads)
        inputs.shaped(node, "query_bias", hidden)
        inputs.shaped(node, "rel_pos", 1, self.heads, self.length, self.length)
        _, self.columns = inputs.shaped(node, "weight", self.width, "D")
        if self.columns % 2 or not self.columns:
            node.refuse("weight", f"must have a positive, even number of columns, not {self.columns}")
        inputs.shaped(node, "bias", self.columns)
        inputs.shaped(node, "eco_a", 1, self.heads, 1, 1)
        self.dtype = node.input("query_layer").dtype
        self.outputs = [node.output(self.dtype, (self.batch, self.heads, self.length, self.length))]
        self.work = self.batch * self.length * (hidden * self.columns + self.heads * self.length)

    def _check_offsets(self) -> None:
        node, places = self.node, self.batch * self.length
        if self.tokens > places:
            node.refuse("query_layer", f"has {self.tokens} tokens, but token_offset has only {places} places")
        if np.unique(inputs.integers(node, "token_offset", places, 0, places - 1)).size < places:
            node.refuse("token_offset", "must name each place of the padded batch once")

    def _query_rows(self) -> Array:
        """[batch, position]: the row of query_layer. It is `tokens` or more for padding, whose query is zeros."""
        offsets = self.node.optional("token_offset")
        rows = np.arange(self.tokens) if offsets is None else np.argsort(offsets.numpy().ravel())
        return rows.reshape(self.batch, self.length)

    def _gates(self, precision: Precision, rows: Array, heads: slice) -> Estimate:
        """[sequence, head, position, 1], for the `rows` [sequence, position] of query_layer."""
        query, query_bias, _, weight, bias, eco_a = (self.node.input(at).numpy() for at in range(6))
        given = query.reshape(self.tokens, self.heads, self.width)[:, heads]
        padded = np.zeros((*rows.shape, *given.shape[1:]), given.dtype)
        padded[rows < self.tokens] = given[rows[rows < self.tokens]]
        shift = Estimate.read(precision, query_bias.reshape(self.heads, 1, self.width)[heads])
        # ONNX Runtime keeps the biased queries, and their projections, in the tensors' dtype.
        x = (Estimate.read(precision, padded.swapaxes(1, 2)) + shift).stored_as(self.dtype)
        left = Vectors.of(x.rearranged(lambda part: part.reshape(-1, self.width)))
        projected = dot_products(precision, left, Vectors.of(Estimate.read(precision, weight.T)))
        terms = projected.stored_as(self.dtype) + Estimate.read(precision, bias)
        totals = _total(terms.rearranged(lambda part: part.reshape(*x.value.shape[:-1], 2, self.columns // 2)))
        u, r = (functions.sigmoid(totals.rearranged(itemgetter((..., slice(at, at + 1))))) for at in range(2))
        return u * (r * Estimate.read(precision, eco_a[:, heads]) - 1.0) + 2.0

    def answers(self) -> list[Answer]:
        precision, rel_pos = Precision.of(self.node, self.dtype), self.node.input("rel_pos").numpy()
        query_rows = cache(self._query_rows)

        def block(chunk: Chunk, bounded: bool) -> Block:
            sequences, heads, positions, _ = chunk
            gates = self._gates(precision.tracking(bounded), query_rows()[sequences, positions], heads)
            given = Estimate.read(gates.precision, rel_pos[:, *chunk[1:]])
            # A gate is a difference of numbers near 1, so the given bias is the natural size.
            return (gates.stored_as(self.dtype) * given).block(self.dtype, np.abs(given.value))

        return [Answer(self.outputs[0], block)]

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        dtype, (sizes, tokens, (offsets, _)) = generator.dtype(), draw_packing(generator)
        heads, width, length = sizes.heads, sizes.width, sizes.queries
        is_packed, columns = generator.flag("token_offset", one_in=3), generator.pick((8, 8, 2, 6, 32))
        outer = (tokens,) if is_packed else (sizes.batch, length)
        return generator.case(
            [
                generator.tensor(dtype, (*outer, heads * width)),
                cases.noise(generator, dtype, (heads * width,)),
                generator.tensor(dtype, (1, heads, length, length)),
                # Larger weights would leave every gate shut or wide open.
                cases.noise(generator, dtype, (width, columns), deviation=(width * columns) ** -0.5),
                cases.noise(generator, dtype, (columns,), deviation=columns**-0.5),
                cases.noise(generator, dtype, (1, heads, 1, 1), mean=1),
                offsets if is_packed else None,
            ],
            num_heads=heads,
        )


def _total(terms: Estimate) -> Estimate:
    """Along the last axis. The terms come from separate sums, so their errors scatter."""
    precision, shape = terms.precision, terms.value.shape
    overflows = terms.overflows is not False and np.asarray(np.broadcast_to(terms.overflows, shape).any(-1))

    def error() -> Array:
        errors = np.broadcast_to(terms.error, shape)
        inherited = np.minimum(errors.sum(-1), SCATTER * np.linalg.norm(errors, axis=-1))
        return np.asarray(inherited + worst_share(precision, shape[-1]) * np.abs(finite_or_zero(terms.value)).sum(-1))

    return Estimate(precision, terms.value.sum(-1), 0.0, overflows).off_by(error)
