"""RotaryEmbedding, as ONNX defines it and as ONNX Runtime does."""

import numpy as np

from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.ops.rotary.base import DrawnHeads, RotaryOperator, draw_cache_rows
from opverify.oracle.ops.rotary.rotation import draw_caches
from opverify.types.case import Case
from opverify.types.dtypes import Array

_CONTRIB = "com.microsoft.RotaryEmbedding"


class RotaryEmbedding(RotaryOperator, ops=["RotaryEmbedding", _CONTRIB]):
    """ONNX Runtime's `scale` and `is_packed_batching` only bear on growing the caches, which it never does."""

    positioning: str
    """`listed` for each token; from a `start` that all sequences share; or `implied` by caches with a row per token."""

    def _split_hidden(self) -> tuple[int, int]:
        attributes, hidden = self.node.attributes, self.x.shape[2]
        if self.node.op != _CONTRIB or attributes["num_heads"] or attributes["rotary_embedding_dim"]:
            return super()._split_hidden()
        head_size = 2 * self.cos.shape[-1] if self.cos.shape else 0
        if not head_size or hidden % head_size:
            self.node.refuse("cos_cache", f"gives heads of size {head_size}, which do not divide the hidden {hidden}")
        return hidden // head_size, head_size

    def _configure(self) -> None:
        tokens = (self.batch, self.sequence)
        if self.position_ids is None:
            self.positioning = "implied"
        elif self.position_ids.shape == tokens:
            self.positioning = "listed"
        elif self.node.op == _CONTRIB and self.position_ids.shape in ((), (1,)):
            self.positioning = "start"
        else:
            wanted = f"{list(tokens)} or [1]" if self.node.op == _CONTRIB else list(tokens)
            self.node.refuse("position_ids", f"must have shape {wanted}, not {list(self.position_ids.shape)}")

    def positions(self) -> Array:
        tokens = (self.batch, self.sequence)
        if self.position_ids is None:
            return np.arange(self.batch * self.sequence).reshape(tokens)
        given = self.position_ids.numpy()
        return given if self.positioning == "listed" else np.broadcast_to(given + np.arange(self.sequence), tokens)

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        is_contrib = generator.op == _CONTRIB
        drawn = DrawnHeads.draw(generator, may_omit_heads=is_contrib)
        positioning = generator.pick(["listed", "start" if is_contrib else "implied"], "positions")
        rows = draw_cache_rows(generator, drawn.tokens[1])
        cache_shape = (*drawn.tokens, drawn.pairs) if positioning == "implied" else (rows, drawn.pairs)
        caches = draw_caches(generator, drawn.x.dtype, cache_shape)
        positions = None
        if positioning == "listed":
            positions = generator.random().integers(0, rows, drawn.tokens)
        elif positioning == "start":
            positions = np.full(generator.pick([(1,), ()]), generator.integer(0, rows - max(drawn.tokens[1], 1)))
        inputs = [drawn.x, positions, *caches] if is_contrib else [drawn.x, *caches, positions]
        unused = {"scale": generator.pick([None, None, 0.5]), "is_packed_batching": generator.pick([None, None, 1])}
        return generator.case(inputs, None, **drawn.attributes, **unused)
