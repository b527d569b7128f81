"""SkipLayerNormalization and SkipSimplifiedLayerNormalization, which normalise the sum of a layer and its residual."""

from opverify.oracle.core.broadcast import with_rank
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.ops.normalisations.base import RowNormalization, draw_parameter
from opverify.oracle.ops.reductions.folds.groups import kept_shape
from opverify.types.case import Case

_SUM = "input_skip_bias_sum"
_ROLES = {"mean": "mean", "inv_std_var": "factor", _SUM: "sum"}
_DRAWN_OUTPUTS = {
    "output": ["output"],
    "sum": ["output", _SUM],
    "all": ["output", *_ROLES],
    "inv_std_var": ["output", "inv_std_var"],
}


class SkipLayerNormalization(
    RowNormalization, ops=["com.microsoft.SkipLayerNormalization", "com.microsoft.SkipSimplifiedLayerNormalization"]
):
    def _configure(self, rank: int) -> None:
        node, shape = self.node, self.x.shape
        if rank not in (2, 3):
            node.refuse("input", f"must have rank 2 or 3, not shape {list(shape)}")
        self.axes, self.casts = [rank - 1], True
        if node.position("beta") is None:
            self.statistic = "mean_square"
        skip = node.input("skip").shape
        if skip not in (shape, shape[-2:], with_rank(shape[-2:], rank)):
            node.refuse("skip", f"must have shape {list(shape)}, perhaps without its batch, not {list(skip)}")
        self.addend_shapes[1] = with_rank(skip, rank)
        for position in range(2, len(node.inputs)):
            if node.optional(position) is not None:
                self._require_shape([position], shape[-1:])
                shapes = self.addend_shapes if position == node.position("bias") else self.parameter_shapes
                shapes[position] = with_rank(shape[-1:], rank)
        for name in node.wanted_outputs()[1:]:
            if name == _SUM:
                self._add_output("sum", self.x.dtype, shape)
            else:
                self._add_output(_ROLES[name], "float32", kept_shape(shape, self.axes))

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        rank, dtype = generator.pick([3, 3, 2], "rank"), generator.dtype()
        shape = generator.shape(rank, filled=[rank - 1])
        skip_shapes = {"whole": shape, "batch_of_one": with_rank(shape[-2:], rank), "no_batch": shape[-2:]}
        skip_shape = skip_shapes[generator.pick(["whole", *skip_shapes], "skip")]
        inputs = [generator.tensor(dtype, shape), generator.tensor(dtype, skip_shape)]
        parameters = [
            draw_parameter(generator, dtype, shape[-1:]) if name == "gamma" or generator.flag(name) else None
            for name in ("gamma", "beta", "bias")
            if generator.has(name)
        ]
        outputs = _DRAWN_OUTPUTS[generator.pick(["output", "sum", *_DRAWN_OUTPUTS], "outputs")]
        return generator.case([*inputs, *parameters], outputs, epsilon=generator.pick([1e-5, None, 1e-6, 1e-3, 0.5]))
