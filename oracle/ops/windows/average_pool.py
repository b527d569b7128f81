"""AveragePool."""

from functools import reduce
from typing import Any

import numpy as np

from opverify.oracle.bounds.estimate import finite_or_zero
from opverify.oracle.bounds.sums import Sums, norm_from, summed
from opverify.oracle.compute.chunks import Chunk
from opverify.oracle.core.answer import Answer, Block
from opverify.oracle.core.node import Node
from opverify.oracle.core.readings import NON_FINITE_SPREADS
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.judging.twins import Twins, sum_twins
from opverify.oracle.ops.reductions.folds.totals import averaged
from opverify.oracle.ops.windows.pool import Pool


class AveragePool(Pool, ops=["AveragePool"]):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.counts_padding = node.flag("count_include_pad")

    @classmethod
    def draw_options(cls, generator: CaseGenerator) -> dict[str, Any]:
        return {"count_include_pad": int(generator.flag("count_include_pad"))}

    def twins(self) -> Twins | None:
        # The allowed error is set for whole windows, which a ragged one at an edge could exceed.
        is_whole = self.counts_padding or not any(each.before or each.after for each in self.slides)
        spatial = range(2, len(self.x.shape))
        return sum_twins(self.node, spatial, is_mean=True, window=self.terms) if is_whole else None

    def answers(self) -> list[Answer]:
        whole, precision = self.x.numpy(), self.precision()
        # A term may be divided before it is added, and rounded as it is read.
        roundings = 2 if precision.narrows(self.x.dtype) else 1

        def block(chunk: Chunk, bounded: bool) -> Block:
            x = whole[self.reach(chunk)].astype(np.float64)
            sizes = (each.sizes(part, self.counts_padding) for each, part in zip(self.slides, chunk[2:], strict=True))
            counts, totals = reduce(np.multiply.outer, sizes), self.fold(chunk, x, np.add, 0)
            if not bounded:
                return Block(totals / counts)
            magnitudes = (lambda: self.fold(chunk, np.abs(x), np.add, 0)) if self.x.dtype == "float64" else None
            norm = norm_from(self.fold(chunk, x * x, np.add, 0), magnitudes)
            sums = Sums(totals, norm, self.terms, lambda: self.losses(chunk, precision, lambda x, _: x), roundings)
            mean = averaged(summed(precision, sums), counts).off_by(lambda: precision.flushed_below)
            if not np.isfinite(x).all():
                mean = mean.overflowing_at(lambda: np.isinf(norm), NON_FINITE_SPREADS)
            return mean.block(self.x.dtype, size=finite_or_zero(norm / counts))

        return [self.with_open_windows(Answer(self.outputs[0], block))]
