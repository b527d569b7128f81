"""LayerNormalization and RMSNormalization."""

from functools import partial

from opverify.oracle.compute.chunks import Chunk, chunk_shape, spread_over, whole_chunk
from opverify.oracle.core.answer import Answer
from opverify.oracle.core.broadcast import with_rank
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.ops.normalisations.base import Normalization, draw_epsilon, draw_parameter
from opverify.oracle.ops.reductions.folds.groups import kept_shape
from opverify.types.case import Case
from opverify.types.tensor import TensorType


class LayerNormalization(Normalization, ops=["LayerNormalization", "RMSNormalization"]):
    def _configure(self, rank: int) -> None:
        node = self.node
        (axis,) = node.axes("axis", [node.attributes["axis"]], rank)
        self.axes = list(range(axis, rank))
        for position in range(1, len(node.inputs)):
            given = node.input(position).shape
            shape = with_rank(given, rank)
            if len(shape) > rank or any(n not in (1, whole) for n, whole in zip(shape, self.view, strict=True)):
                node.refuse(position, f"shape {list(given)} does not broadcast to X's {list(self.view)}")
            self.parameter_shapes.append(shape)
        if node.op == "RMSNormalization":
            self.statistic = "mean_square"
            self.outputs = [node.output(node.input(1).dtype, self.view)]
            return
        if self.stash not in ("float32", "bfloat16"):
            node.refuse("stash_type", "must be 1 or 16, since Mean and InvStdDev are float32 or bfloat16")
        saved = node.output(self.stash, kept_shape(self.view, self.axes))
        saved_count = min((node.output_count or 1) - 1, 2)
        self.outputs += [saved] * saved_count

    def answers(self) -> list[Answer]:
        """A few rows at a time, since the statistics of many short rows would outweigh the tensor."""
        x, parameters, first_axis = self._elements, self._parameters(), self.axes[0]

        def piece(position: int, chunk: Chunk, described: TensorType) -> Answer:
            rows = (*chunk[:first_axis], *whole_chunk(x.shape)[first_axis:])
            shape = chunk_shape(rows)
            saved_shape = kept_shape(shape, self.axes)
            outputs = [self.outputs[0].model_copy(update={"shape": shape})]
            outputs += [saved.model_copy(update={"shape": saved_shape}) for saved in self.outputs[1:]]
            own_parameters = [spread_over(each, rows) for each in parameters]
            return self._answers_for(x[rows], shape, own_parameters, outputs)[position]

        return [
            Answer.in_pieces(output, partial(piece, position), tuple(self.axes))
            for position, output in enumerate(self.outputs)
        ]

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        rank, dtype = generator.rank(1), generator.dtype()
        axis = generator.axis(rank) if generator.flag() else -1
        shape = generator.shape(rank, filled=range(axis % rank, rank))
        covered = shape[axis:]
        if generator.flag("broadcast", one_in=5):
            covered = tuple(generator.pick([length, 1]) for length in shape[generator.integer(0, rank - 1) :])
        inputs = [generator.tensor(dtype, shape), draw_parameter(generator, dtype, covered)]
        if generator.has("B") and not generator.flag("no_bias", one_in=4):
            inputs.append(draw_parameter(generator, dtype, covered))
        outputs = generator.pick([1, 1, 3, 2], "outputs") if generator.has("B") else None
        return generator.case(inputs, outputs, axis=axis, epsilon=draw_epsilon(generator))
