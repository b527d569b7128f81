"""What the attention operators have in common, once each has described itself."""

import math
from functools import partial

import numpy as np

from opverify.oracle.core.answer import Answer
from opverify.oracle.core.node import Node
from opverify.oracle.core.operator import Operator
from opverify.oracle.judging.twins import Twins
from opverify.oracle.ops.attention.answers import cache_answer, output_answer, scores_answer
from opverify.oracle.ops.attention.description import Attention, Operand
from opverify.oracle.ops.attention.evaluation import Evaluation
from opverify.oracle.ops.attention.memory import Memory
from opverify.oracle.ops.attention.operands import stored_layout
from opverify.oracle.ops.attention.twin import attention_twins
from opverify.types.tensor import TensorType

_BYTES_PER_KEY, _BYTES_PER_CHANNEL_PAIR = 400, 32
"""For judging the scores of one query, and the covariance of one head's keys and values."""
_WORK_PER_HEAD = 200_000
"""Setting to work on one head of one sequence takes as long as this many multiplications."""


class AttentionOperator(Operator):
    """A subclass validates its node, and ends `__init__` with `describe`."""

    attention: Attention
    dtype: str
    """Of the output, and of the arithmetic."""
    output_names: list[str]
    """The schema's names of `outputs`."""
    evaluation = Evaluation

    def describe(self, attention: Attention, dtype: str, rank: int = 3) -> None:
        """Declares the outputs in `output_names`, and the work. `rank` is that of the first output."""
        self.attention, self.dtype, self._memory = attention, dtype, Memory(self.node)
        self.outputs = [self._declared(name, rank) for name in self.output_names]
        query = attention.query.new
        scores = query.heads * int(np.dot(attention.sequences.queries.astype(float), attention.most_keys))
        self._products = scores * (query.width + attention.output.width)
        if attention.projection is not None:
            tokens = math.prod(self.node.input(attention.projection.input).shape[:-1])
            self._products += tokens * self.node.input(attention.projection.weights).size
        self.work = self._products + _WORK_PER_HEAD * attention.batch * attention.key.new.heads
        keys, channel_pairs = int(np.max(attention.most_keys, initial=0)), query.width * attention.output.width
        self.piece_bytes = max(_BYTES_PER_KEY * keys, _BYTES_PER_CHANNEL_PAIR * channel_pairs) if scores else 0

    def redone(self, node: Node) -> Operator:
        other = super().redone(node)
        assert isinstance(other, AttentionOperator)
        other._memory = self._memory
        return other

    def twins(self) -> Twins | None:
        return attention_twins(self.node, self.attention) if self.outputs[0].size else None

    def wanted(self, name: str) -> str | None:
        """`name`, if the node has that output."""
        return name if name in self.output_names else None

    def _cached_in(self, name: str) -> list[Operand]:
        return [
            each for each in (self.attention.key, self.attention.value) if each.present and each.present.source == name
        ]

    def _declared(self, name: str, rank: int) -> TensorType:
        node, attention = self.node, self.attention
        batch, heads, tokens, width = attention.output.shape
        if name == attention.output.source:
            return node.output(
                self.dtype, attention.output.shape if rank == 4 else (batch, tokens, heads * width)[-rank:]
            )
        if attention.scores is not None and name == attention.scores.name:
            return node.output(self.dtype, (batch, heads, tokens, attention.scores.columns))
        first, *others = self._cached_in(name)
        assert first.present is not None
        source = first.past or first.new
        dtype = self.dtype if attention.projection else node.input(source.source).dtype
        if attention.pages is not None:
            return node.output(dtype, node.input(source.source).shape)
        shape = stored_layout(first, first.present).shape
        return node.output(dtype, (2, *shape) if others else shape)

    def answers(self) -> list[Answer]:
        node, attention = self.node, self.attention
        evaluate, answers = partial(self.evaluation, node, attention, self.dtype), []
        for name, described in zip(self.output_names, self.outputs, strict=True):
            if name == attention.output.source:
                output = output_answer(evaluate, attention, described, self._products)
                answers.append(self._memory.keeping(node, output))
            elif attention.scores is not None and name == attention.scores.name:
                answers.append(scores_answer(evaluate, attention, attention.scores, described, self._products))
            else:
                answers.append(cache_answer(node, attention, self.dtype, self._cached_in(name), described))
        return answers
