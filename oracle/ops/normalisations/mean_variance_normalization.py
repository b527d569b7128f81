"""MeanVarianceNormalization."""

from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.ops.normalisations.base import Normalization, draw_epsilon
from opverify.types.case import Case


class MeanVarianceNormalization(Normalization, ops=["MeanVarianceNormalization"]):
    def _configure(self, rank: int) -> None:
        self.axes = self.node.axes("axes", self.node.numbers("axes") or range(rank), rank)
        self.epsilon, self.epsilon_after_root = 0.0, self.node.attributes.get("epsilon", 1e-9)

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        rank = generator.rank(1)
        axes = None if rank == 4 and generator.flag() else generator.axes(rank)
        shape = list(generator.shape(rank))
        reduced_axis = axes[0] if axes else -1
        # A lone element has no variance, and 1 / epsilon magnifies its roundings until any result is right.
        if shape[reduced_axis] == 1:
            shape[reduced_axis] = 2
        return generator.case([generator.tensor(generator.dtype(), shape)], axes=axes, epsilon=draw_epsilon(generator))
