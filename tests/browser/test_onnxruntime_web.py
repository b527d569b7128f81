"""--with onnxruntime-web. The faults that these tests expect are those of the default version."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from opverify.errors import RuntimeUnavailable
from opverify.service import npm
from opverify.service.browser.ort_build import DEFAULT_VERSION, PACKAGE, OnnxRuntimeWebSpec, find_build
from opverify.service.cli import main
from tests.browser.support import by_name, named, quantised_model, run
from tests.model.support import saved
from tests.support import f32, i64, node, noise, write_cases

CASES = [
    named("product", node("MatMul", noise(3, 300), noise(300, 5)).model_copy(update={"constants": [1]})),
    named("dequantise", node("DequantizeLinear", noise(16, dtype="uint8"), f32(0.5), np.uint8(3), opset=19)),
    named("no kernel", node("Softplus", noise(4))),
    named("bfloat16", node("Identity", noise(2, dtype="bfloat16"))),
    named("indices", node("Gather", noise(3, 2), i64([2, 0]))),
]


@pytest.fixture
def cases(tmp_path):
    return write_cases(tmp_path / "cases.json", *CASES)


PASSED = {case.name: "pass" for case in CASES} | {"bfloat16": "unsupported"}


def test_the_cpu_backend(cases, tmp_path):
    _, report = run(tmp_path, "check", cases, "--with", f"{PACKAGE}:wasm")
    assert by_name(report) == PASSED
    assert report["results"][0]["device"].startswith(f"{PACKAGE} {DEFAULT_VERSION} wasm on Chrome")


def test_two_builds_in_one_page(cases, tmp_path):
    own_build = npm.install(PACKAGE, DEFAULT_VERSION)
    status, report = run(tmp_path, "check", cases, "--with", f"{PACKAGE}:jsep", "--against", f"{PACKAGE}@{own_build}")
    assert (status, by_name(report)) == (1, PASSED | {"dequantise": "fail", "no kernel": "unsupported"})
    broken = report["changes"]["newly_failing"]
    assert [(each["before"]["status"], each["after"]["name"]) for each in broken] == [
        ("pass", "dequantise"),
        ("pass", "no kernel"),
    ]
    assert broken[0]["before"]["device"].startswith(f"{PACKAGE} {DEFAULT_VERSION} webgpu from {PACKAGE} on Chrome")
    assert broken[0]["after"]["device"].startswith(f"{PACKAGE} {DEFAULT_VERSION} jsep on Chrome")


def test_a_model_is_blamed_and_mended(tmp_path):
    model, mended = quantised_model(tmp_path / "model.onnx"), tmp_path / "mended.onnx"
    status, report = run(tmp_path, "model", model, "--with", f"{PACKAGE}:jsep", "--repair", mended)
    assert (status, report["model"]["cause"], report["model"]["node"]["name"]) == (0, "wrong_kernel", "dequantise")
    assert [name for name, status in by_name(report).items() if status != "pass"] == ["dequantise", "whole model"]
    assert by_name(report, "device")["activation 0"].endswith("left to the CPU")
    assert "DequantizeLinear" not in [each.op_type for each in onnx.load(mended).graph.node]


def test_a_mend_that_fails_only_in_the_whole_graph_is_replaced(tmp_path):
    """JSEP uploads a tensor into a buffer that a waiting shader has yet to read, as after a Cast on the CPU."""
    nodes = [
        *(helper.make_node("DequantizeLinear", [name, "scale", "zero"], [f"wide {name}"], name) for name in "ab"),
        helper.make_node("Add", ["wide a", "wide b"], ["y"], "sum"),
    ]
    inputs = [helper.make_tensor_value_info(name, TensorProto.UINT8, [4, 8]) for name in "ab"]
    constants = [numpy_helper.from_array(f32(0.5), "scale"), numpy_helper.from_array(np.array(128, np.uint8), "zero")]
    graph = helper.make_graph(nodes, "g", inputs, [helper.make_empty_tensor_value_info("y")], constants)
    model = tmp_path / "model.onnx"
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=9), model)
    np.savez(tmp_path / "inputs.npz", a=noise(4, 8, dtype="uint8"), b=noise(4, 8, dtype="uint8", seed=1))
    flags = ["--with", f"{PACKAGE}:jsep", "--inputs", tmp_path / "inputs.npz", "--repair", tmp_path / "mended.onnx"]
    status, report = run(tmp_path, "model", model, *flags)
    assert status == 0
    assert report["model"]["repair"]["rewritten"] == [
        f"DequantizeLinear {name} as Cast, Sub and Mul in float64" for name in "ab"
    ]


def test_a_sound_model_also_runs_in_one_piece(tmp_path):
    status, report = run(tmp_path, "model", quantised_model(tmp_path / "model.onnx"), "--with", f"{PACKAGE}:wasm")
    (whole,) = report["model"]["graph_outputs"]
    assert (status, 0 < whole["relative_error"] < 1e-5) == (0, True)


def test_a_sensitive_model_passes_although_a_fusion_changes_its_outputs(tmp_path):
    text = """g (float[4, 100] x) => (float[4, 100] y) {
        product = MatMul(x, w) scaled = Div(product, third) phase = Mul(scaled, big) y = Sin(phase)
    }"""
    model = saved(tmp_path, text, weights={"w": noise(100, 100), "third": f32(1 / 3), "big": f32(1e9)})
    status, report = run(tmp_path, "model", model, "--with", f"{PACKAGE}:wasm")
    assert (status, report["model"]["cause"]) == (0, "sensitive")
    assert report["model"]["graph_outputs"] != report["model"]["outputs"]


@pytest.mark.parametrize(
    ("text", "source", "backend"),
    [
        ("onnxruntime-web", DEFAULT_VERSION, None),
        ("onnxruntime-web@1.22.0:jsep", "1.22.0", "jsep"),
        ("onnxruntime-web@../js/web:wasm", "../js/web", "wasm"),
        (r"onnxruntime-web@C:\build\web", r"C:\build\web", None),
    ],
)
def test_how_a_build_is_named(text, source, backend):
    assert OnnxRuntimeWebSpec.parse(text) == OnnxRuntimeWebSpec(source=source, backend=backend)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("onnxruntime-web:jsap", "did you mean 'jsep'"),
        ("onnxruntime-website", "write onnxruntime-web[@VERSION]"),
        ("onnxruntime-web@^1.2", "not an exact version"),
        ("onnxruntime-web@./nowhere", "has no ort.webgpu.min.mjs"),
    ],
)
def test_a_build_that_does_not_exist(text, words, capsys):
    assert main(["hunt", "Relu", "--with", text]) == 2
    assert words in capsys.readouterr().err


def test_a_folder_says_which_backend_it_holds(tmp_path):
    """In older versions `onnxruntime-web/webgpu` is JSEP, which must not be reported as the other backend."""
    built = npm.install(PACKAGE, DEFAULT_VERSION) / "dist"
    (tmp_path / "ort.webgpu.min.mjs").symlink_to(built / "ort.all.min.mjs")
    for file in built.glob("*.jsep.*"):
        (tmp_path / file.name).symlink_to(file)
    assert find_build(OnnxRuntimeWebSpec(source=str(tmp_path))).name.endswith(f"jsep from {tmp_path.name}")
    with pytest.raises(RuntimeUnavailable, match="its WebGPU backend is jsep"):
        find_build(OnnxRuntimeWebSpec(source=str(tmp_path), backend="webgpu"))
