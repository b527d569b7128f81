"""AffineGrid."""

import numpy as np

from opverify.oracle.bounds.estimate import Estimate
from opverify.oracle.bounds.precision import Precision
from opverify.oracle.compute.chunks import Chunk, chunk_shape
from opverify.oracle.core.answer import Answer, Block
from opverify.oracle.core.node import Node
from opverify.oracle.core.operator import Operator
from opverify.oracle.core.readings import LOST_INTERMEDIATE, Concern, Reading
from opverify.oracle.generation.generator import CaseGenerator, int64s
from opverify.types.case import Case
from opverify.types.dtypes import Array

LONE_CORNER_AT_CENTRE = Reading(
    "lone_corner_at_centre", "with align_corners, the one position of an axis of length 1 lies at 0 and not at -1"
)
LONE_CORNER_AT_END = Reading(
    "lone_corner_at_end", "with align_corners, the one position of an axis of length 1 lies at 1 and not at -1"
)
ACCUMULATED_GRID = Reading(
    "accumulated_grid", "AffineGrid adds its step again and again, so that its roundings pile up", Concern.PRECISION
)
_POSITION_ULPS = 8
"""Of 1. A step of 2 / length loses 2.5 ulps, its multiples reach 2, and a shift follows."""


class AffineGrid(Operator, ops=["AffineGrid"]):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.theta, size = node.input("theta"), node.numbers("size") or []
        if len(size) not in (4, 5) or min(size) < 0:
            node.refuse("size", f"must be [N, C, H, W] or [N, C, D, H, W], none of them negative, not {size}")
        self.lengths, rank = size[2:], len(size) - 2
        if self.theta.shape != (size[0], rank, rank + 1):
            node.refuse("theta", f"must have shape {[size[0], rank, rank + 1]}, not {list(self.theta.shape)}")
        self.aligns_corners = node.flag("align_corners")
        self.outputs = [node.output(self.theta.dtype, (size[0], *self.lengths, rank))]

    def spacing(self, length: int) -> tuple[float, float]:
        """The first position along an axis, and the step to the next."""
        if not self.aligns_corners:
            return 1 / length - 1, 2 / length
        if length == 1:
            if self.node.reads(LONE_CORNER_AT_CENTRE):
                return 0.0, 0.0
            return 1.0 if self.node.reads(LONE_CORNER_AT_END) else -1.0, 0.0
        return -1.0, 2 / (length - 1)

    def answers(self) -> list[Answer]:
        return [Answer(self.outputs[0], self._block)]

    def _positions(self, precision: Precision, length: int, indices: Array) -> Estimate:
        first, step = self.spacing(length)

        def error() -> Array:
            additions = indices if self.node.reads(ACCUMULATED_GRID) else np.zeros(indices.shape)
            return np.asarray(_POSITION_ULPS * precision.ulp + additions * precision.roundoff)

        return Estimate(precision, first + indices * step).off_by(error)

    def _block(self, chunk: Chunk, bounded: bool) -> Block:
        precision, rank = Precision.of(self.node, self.theta.dtype).tracking(bounded), len(self.lengths)
        theta = np.expand_dims(self.theta.numpy()[chunk[0], chunk[-1]], tuple(range(1, rank + 1)))
        indices = np.ogrid[chunk]
        grid = Estimate.read(precision, theta[..., rank])
        for axis, length in enumerate(self.lengths):
            # Theta's columns list the axes from the last to the first.
            factor = Estimate.read(precision, theta[..., rank - 1 - axis])
            grid = grid + factor * self._positions(precision, length, indices[axis + 1])
        # No partial sum exceeds this, in whichever order the terms are added.
        size = np.nan_to_num(np.abs(theta.astype(np.float64)), posinf=0).sum(-1)
        grid = grid.off_by(lambda: rank * precision.ulp * size)
        grid = grid.overflowing_at(lambda: size > precision.largest, LOST_INTERMEDIATE)
        block = grid.rearranged(lambda part: np.broadcast_to(part, chunk_shape(chunk))).block(
            self.theta.dtype, size / 2
        )
        # Beside an infinite factor, rounding decides whether a position of 0 gives NaN or either infinity.
        is_unusual = ~np.isfinite(block.values)
        return block.also_accepting(lambda actual: is_unusual & ~np.isfinite(actual) & np.isinf(theta).any(-1))

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        rank = generator.pick([2, 2, 3], "spatial_rank")
        batch, *lengths = generator.shape(rank + 1, filled=range(1, rank + 1))
        theta = generator.tensor(generator.dtype(), (batch, rank, rank + 1))
        size = int64s([batch, generator.pick([1, 3]), *lengths])
        return generator.case([theta, size], align_corners=int(generator.flag("align_corners")))
