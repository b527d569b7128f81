"""LRN, local response normalisation."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from opverify.oracle.bounds import functions
from opverify.oracle.bounds.estimate import Estimate
from opverify.oracle.bounds.precision import Precision
from opverify.oracle.bounds.replay import Losses
from opverify.oracle.bounds.sums import Sums, summed
from opverify.oracle.compute.chunks import Chunk
from opverify.oracle.core.answer import Answer, Block
from opverify.oracle.core.node import Node
from opverify.oracle.core.operator import Operator
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.ops.reductions.folds.groups import AlongAxes, widened
from opverify.oracle.ops.windows.geometry import require_channels
from opverify.types.case import Case

_SQUARE_ROUNDINGS = 3
"""One for the square, and two for its element, which may be rounded as it is read."""


class LRN(Operator, ops=["LRN"]):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.x, size = node.input("X"), node.attributes["size"]
        require_channels(node)
        if size < 1:
            node.refuse("size", f"must be at least 1, not {size}")
        # The window covers `before` earlier and `after` later channels.
        other_channels = max(self.x.shape[1] - 1, 0)
        self.before = min((size - 1) // 2, other_channels)
        self.after = min(size // 2, other_channels)
        self.window = self.before + 1 + self.after
        self.gain = node.attributes["alpha"] / size
        self.bias, self.beta = node.attributes["bias"], node.attributes["beta"]
        self.outputs = [node.output(self.x.dtype, self.x.shape)]
        self.work = self.x.size * self.window

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        return generator.case(
            [generator.tensor(generator.dtype(), generator.shape(generator.rank(3)))],
            size=generator.pick([3, 5, 5, 1, 2, 4, 9], "size"),
            alpha=generator.pick([None, 0.01, 1.0]),
            beta=generator.pick([None, 0.5, 1.0]),
            bias=generator.pick([None, 2.0]),
        )

    def answers(self) -> list[Answer]:
        x, precision = self.x.numpy(), Precision.of(self.node, self.x.dtype)

        def block(chunk: Chunk, bounded: bool) -> Block:
            working = precision.tracking(bounded)
            first, stop = chunk[1].start - self.before, chunk[1].stop + self.after
            squares = np.square(widened(x[chunk[0], max(first, 0) : stop, *chunk[2:]]))
            padding = [(0, 0), (max(-first, 0), max(stop - x.shape[1], 0))] + [(0, 0)] * (x.ndim - 2)
            windows = sliding_window_view(np.pad(squares, padding), self.window, axis=1)
            total = sum((windows[..., shift] for shift in range(1, self.window)), windows[..., 0])

            def losses() -> Losses:
                replayed = AlongAxes(windows, [x.ndim]).losses(precision, True, np.asarray)
                return Losses(*(each[..., 0] for each in vars(replayed).values()))

            # The total of terms of one sign is no less than their norm.
            energy = summed(working, Sums(total, total, self.window, losses, _SQUARE_ROUNDINGS))
            energy = energy.off_by(lambda: self.window * precision.flushed_below**2)
            gain = Estimate.constant(working, self.node.attributes["alpha"]) / self.node.attributes["size"]
            divisor = functions.power(energy * gain + self.bias, self.beta)
            return (Estimate.read(working, x[chunk]) / divisor).block(self.x.dtype)

        return [Answer(self.outputs[0], block)]
