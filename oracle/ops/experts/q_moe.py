"""QMoE."""

from opverify.errors import NotCovered
from opverify.oracle.core.node import Node
from opverify.oracle.core.readings import Reading
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.ops.experts import cases
from opverify.oracle.ops.experts.layer import Layer
from opverify.oracle.ops.experts.moe import MoE
from opverify.oracle.ops.experts.quantised_layers import FP4_FORMATS, Fp4Layer, Fp8Layer, IntegerLayer, read_width
from opverify.oracle.ops.recurrences.shapes import within_range
from opverify.types.case import Case

SOFTMAX_OVER_ALL_EXPERTS = Reading(
    "softmax_over_all_experts",
    "without normalize_routing_weights, QMoE's softmax is over all experts as MoE's is, and not over the chosen",
)
_LAYERS: dict[str, type[Layer]] = {"int": IntegerLayer, "fp8": Fp8Layer, "fp4": Fp4Layer, "nvfp4": Fp4Layer}
_ACTIVATION_SCALES = ("fc1_act_scale", "fc2_act_scale", "fc1_act_block_scale", "fc2_act_block_scale")


class QMoE(MoE, ops=["com.microsoft.QMoE"]):
    def __init__(self, node: Node) -> None:
        if node.attributes["quant_type"] == "wfp4afp8" or any(map(node.optional, _ACTIVATION_SCALES)):
            raise NotCovered("attributes.quant_type", "activations in 8-bit floats, and their scales, are not covered")
        self.quant_type = node.choice("quant_type", _LAYERS)
        within_range(node, "weights_prepacked", -1, 1)
        super().__init__(node)
        is_fc3_named = node.attributes["fc3_expert_weight_bits"] is not None
        if self.activation.fusion and is_fc3_named and read_width(node, "fc3") != read_width(node, "fc1"):
            node.refuse("fc3_expert_weight_bits", "must be the width of fc1, in which fc3 is stored")

    def _rows_of_fc1(self) -> int:
        _, rows, last = self.node.input("fc1_experts_weights").shape
        return 2 * last if self.quant_type in FP4_FORMATS else rows

    def _layer(self, name: str, rows: int, terms: int) -> Layer:
        return _LAYERS[self.quant_type](self.node, name, self.experts, rows, terms)

    @property
    def normalises(self) -> bool:
        """ONNX Runtime's CPU provider takes the softmax over the chosen experts, whatever the attribute says."""
        if self.node.optional("router_weights") or self.is_sparse:
            return super().normalises
        return super().normalises or not self.node.reads(SOFTMAX_OVER_ALL_EXPERTS)

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        return cases.draw_q_moe(generator)
