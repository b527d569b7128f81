"""Real models from the Hugging Face Hub, and the variants that ONNX Runtime's own tools make of them."""

import logging
from collections.abc import Callable
from pathlib import Path

import onnx
from huggingface_hub import hf_hub_download
from onnx import helper

_MINILM, _KOKORO = "Xenova/all-MiniLM-L6-v2", "onnx-community/Kokoro-82M-v1.0-ONNX"
ON_THE_HUB = {
    "minilm": (_MINILM, "onnx/model.onnx"),
    "minilm_q8": (_MINILM, "onnx/model_quantized.onnx"),
    "piper": ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
    "kokoro": (_KOKORO, "onnx/model.onnx"),
    "kokoro_q8": (_KOKORO, "onnx/model_quantized.onnx"),
}


def in_float16(model: onnx.ModelProto, node_block_list: list[str] | None = None) -> onnx.ModelProto:
    """As ONNX Runtime converts it. The inputs and outputs keep their types."""
    from onnxruntime.transformers.onnx_model import OnnxModel

    converted = OnnxModel(model)
    converted.convert_float_to_float16(False, keep_io_types=True, node_block_list=node_block_list)
    converted.topological_sort()
    return model_of(converted.model)


def fused(model: onnx.ModelProto) -> onnx.ModelProto:
    from onnxruntime.transformers.optimizer import optimize_by_fusion

    optimised = optimize_by_fusion(model, "bert")
    optimised.topological_sort()
    return model_of(optimised.model)


def in_4_bits(model: onnx.ModelProto) -> onnx.ModelProto:
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantiser = MatMulNBitsQuantizer(model, block_size=32, is_symmetric=True)
    logging.getLogger(MatMulNBitsQuantizer.__module__).setLevel(logging.WARNING)
    quantiser.process()
    return model_of(quantiser.model.model)


def inside_an_if(model: onnx.ModelProto) -> onnx.ModelProto:
    """As a merged decoder is laid out: the weights outside, and all other nodes in both branches."""
    graph = model.graph
    branch = helper.make_graph(graph.node, "branch", [], graph.output)
    outputs = [helper.make_value_info(f"{each.name}_chosen", each.type) for each in graph.output]
    choice = helper.make_node("If", ["branch"], [each.name for each in outputs], then_branch=branch, else_branch=branch)
    flag = helper.make_tensor_value_info("branch", onnx.TensorProto.BOOL, [1])
    outer = helper.make_graph([choice], "merged", [*graph.input, flag], outputs, graph.initializer)
    return helper.make_model(outer, opset_imports=model.opset_import, ir_version=model.ir_version)


def model_of(untyped: object) -> onnx.ModelProto:
    assert isinstance(untyped, onnx.ModelProto)
    return untyped


DERIVED: dict[str, tuple[str, Callable[[onnx.ModelProto], onnx.ModelProto]]] = {
    "minilm_fp16": ("minilm", in_float16),
    "minilm_fused": ("minilm", fused),
    "minilm_q4f16": ("minilm", lambda model: in_float16(in_4_bits(model))),
    "minilm_if": ("minilm", inside_an_if),
}
"""For each variant, the model that it is made from, and how."""
CHECKED = [*ON_THE_HUB, *DERIVED]


def model_file(name: str, folder: Path) -> Path:
    """A variant is kept in `folder`. So is a model of any other name, which must be there already."""
    if name in ON_THE_HUB:
        return Path(hf_hub_download(*ON_THE_HUB[name]))
    file = folder / f"{name}.onnx"
    if name in DERIVED and not file.exists():
        original, derive = DERIVED[name]
        onnx.save(derive(onnx.load(model_file(original, folder))), file)
    return file
