"""MRotaryEmbedding, in which a token has three positions: in time, in height and in width."""

import numpy as np

from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.ops.rotary.base import DrawnHeads, RotaryOperator, draw_cache_rows
from opverify.oracle.ops.rotary.rotation import draw_caches
from opverify.types.case import Case
from opverify.types.dtypes import Array

STREAMS = 3


class MRotaryEmbedding(RotaryOperator, ops=["com.microsoft.MRotaryEmbedding"]):
    def _configure(self) -> None:
        node, pairs = self.node, self.rotation.pairs
        if (given := node.input("position_ids").shape) != (wanted := (STREAMS, self.batch, self.sequence)):
            node.refuse("position_ids", f"must have shape {list(wanted)}, not {list(given)}")
        self.sections: list[int] = list(node.attributes["mrope_section"])
        if len(self.sections) != STREAMS or min(self.sections) < 0 or sum(self.sections) != pairs:
            node.refuse("mrope_section", f"must be three counts that add up to the {pairs} pairs")
        self.do_streams_alternate = node.flag("mrope_layout")
        if node.attributes["scale"] is not None:
            self.scale = node.attributes["scale"]

    def streams(self) -> Array:
        """For each pair, which of a token's positions gives its angle."""
        if not self.do_streams_alternate:
            return np.repeat(np.arange(STREAMS), self.sections)
        turn, stream = np.divmod(np.arange(self.rotation.pairs), STREAMS)
        return np.where(turn < np.take(self.sections, stream), stream, 0)

    def positions(self) -> Array:
        return self.node.input("position_ids").numpy()

    def _look_up(self, cache: Array, positions: Array) -> Array:
        by_pair = np.moveaxis(positions, 0, -1)[..., self.streams()]
        return np.asarray(cache[by_pair, np.arange(self.rotation.pairs)])

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        drawn = DrawnHeads.draw(generator)
        rows = draw_cache_rows(generator, drawn.tokens[1])
        height = generator.integer(0, drawn.pairs)
        width = generator.integer(0, drawn.pairs - height)
        positions = generator.random().integers(0, rows, (STREAMS, *drawn.tokens))
        return generator.case(
            [drawn.x, positions, *draw_caches(generator, drawn.x.dtype, (rows, drawn.pairs))],
            None,
            mrope_section=[drawn.pairs - height - width, height, width],
            mrope_layout=int(generator.flag("mrope_layout")),
            scale=generator.pick([None, None, 0.5, 1.3]),
            **drawn.attributes,
        )
