"""What the tests of browsers share."""

import json

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from opverify.service.cli import main
from tests.support import noise


def run(folder, *arguments):
    """The exit status, and the JSON report."""
    report = folder / "report.json"
    report.unlink(missing_ok=True)
    status = main([*map(str, arguments), "--json", str(report), "--out", str(folder / "found")])
    return status, json.loads(report.read_text()) if report.exists() else None


def by_name(report, field="status"):
    return {result["name"]: result.get(field) for result in report["results"]}


def named(name, case):
    return case.model_copy(update={"name": name})


def quantised_model(file, layers=2):
    """JSEP gets its DequantizeLinear wrong, and has no kernel for Softplus. Each layer has the same 1 MB of weights."""
    constants = {"table": noise(50, 512, dtype="uint8"), "scale": np.float32(0.01), "zero": np.uint8(128)}
    constants["weights"] = noise(512, 512) / 32
    nodes = [
        helper.make_node("Gather", ["table", "input_ids"], ["rows"], "look up"),
        helper.make_node("DequantizeLinear", ["rows", "scale", "zero"], ["x0"], "dequantise"),
    ]
    for layer in range(layers):
        nodes.append(helper.make_node("MatMul", [f"x{layer}", "weights"], [f"sum{layer}"], f"product {layer}"))
        nodes.append(helper.make_node("Softplus", [f"sum{layer}"], [f"x{layer + 1}"], f"activation {layer}"))
    graph = helper.make_graph(
        nodes,
        "quantised",
        [helper.make_tensor_value_info("input_ids", TensorProto.INT64, [1, 4])],
        [helper.make_tensor_value_info(f"x{layers}", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9), file)
    return file
