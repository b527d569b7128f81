"""LayerNormalization and RMSNormalization, and SimplifiedLayerNormalization, ONNX Runtime's older name for that."""

from opverify.oracle.core.broadcast import with_rank
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.ops.normalisations.base import RowNormalization, draw_epsilon, draw_parameter
from opverify.oracle.ops.reductions.folds.groups import kept_shape
from opverify.types.case import Case

_ROLES = {"Mean": "mean", "InvStdDev": "factor", "inv_std_var": "factor"}
_DRAWN_OUTPUTS: dict[str, dict[str, int | list[str]]] = {
    "LayerNormalization": {"1": 1, "3": 3, "2": 2, "without_mean": ["Y", "InvStdDev"]},
    "SimplifiedLayerNormalization": {"1": 1, "2": 2},
}


class LayerNormalization(RowNormalization, ops=["LayerNormalization", "RMSNormalization"]):
    def _configure(self, rank: int) -> None:
        node = self.node
        (axis,) = node.axes("axis", [node.attributes["axis"]], rank)
        self.axes = list(range(axis, rank))
        for position in range(1, len(node.inputs)):
            given = node.input(position).shape
            shape = with_rank(given, rank)
            if len(shape) > rank or any(n not in (1, whole) for n, whole in zip(shape, self.view, strict=True)):
                node.refuse(position, f"shape {list(given)} does not broadcast to X's {list(self.view)}")
            self.parameter_shapes[position] = shape
        if node.op != "LayerNormalization":
            self.statistic = "mean_square"
            self.outputs = [node.output(node.input(1).dtype, self.view)]
        self._check_stash()
        for name in node.wanted_outputs()[1:]:
            self._add_output(_ROLES[name], self.stash or "float32", kept_shape(self.view, self.axes))

    def _check_stash(self) -> None:
        if self.node.op == "LayerNormalization" and self.stash not in ("float32", "bfloat16"):
            self.node.refuse("stash_type", "must be 1 or 16, since Mean and InvStdDev are float32 or bfloat16")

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
        choices = _DRAWN_OUTPUTS.get(generator.op)
        outputs = choices[generator.pick(["1", *choices], "outputs")] if choices else None
        return generator.case(inputs, outputs, axis=axis, epsilon=draw_epsilon(generator))


class SimplifiedLayerNormalization(LayerNormalization, ops=["SimplifiedLayerNormalization"]):
    def _check_stash(self) -> None:
        if self.stash not in ("float32", "float64"):
            self.node.refuse("stash_type", "must be 1 or 11, since inv_std_var is float32 or float64")
