"""opverify model."""

import json

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from opverify import Client, load_cases
from opverify.service.candidates import onnxruntime
from opverify.service.cli import main
from opverify.service.workers.executors.onnxruntime import OnnxRuntimeExecutor
from tests.support import ROOT, f32, i64, noise

# Right, except for the planted fault: a Pad in edge mode reflects.
FAULTY = """
import numpy as np
def run(x, *rest, op, **attributes):
    if op == "Pad":
        return np.pad(x, rest[0].reshape(2, -1).T, attributes["mode"].replace("edge", "reflect"))
    if op == "GlobalMaxPool":
        raise NotImplementedError
    return {"Relu": lambda: np.maximum(x, 0), "Mul": lambda: x * rest[0], "Add": lambda: x + rest[0]}[op]()
"""


def save(folder, nodes, constants=(), kind=TensorProto.FLOAT, **options):
    inputs = [helper.make_tensor_value_info("x", kind, ["batch", 2, 5, 5])]
    outputs = [helper.make_tensor_value_info(nodes[-1].output[0], kind, None)]
    graph = helper.make_graph(
        nodes, "g", inputs, outputs, [numpy_helper.from_array(v, k) for k, v in dict(constants).items()]
    )
    opsets = [helper.make_opsetid("", 19), helper.make_opsetid("com.microsoft", 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=9), folder / "model.onnx", **options)
    return folder / "model.onnx"


def step(op, inputs, name, **attributes):
    return helper.make_node(op, inputs.split(), [name], name, **attributes)


@pytest.fixture
def chain(tmp_path):
    nodes = [
        step("Mul", "x weights", "scaled"),
        step("Pad", "scaled pads", "mirrored", mode="reflect"),
        step("Pad", "mirrored pads", "block/edge", mode="edge"),
        step("Relu", "block/edge", "active"),
        step("GlobalMaxPool", "active", "pooled"),
        step("Add", "pooled pooled", "y"),
    ]
    constants = {"weights": noise(1, 2, 5, 5), "pads": i64([0, 0, 1, 1] * 2)}
    return save(tmp_path, nodes, constants, save_as_external_data=True, size_threshold=100)


def check(model, *flags):
    """The exit status, and each result's status by name."""
    report = model.with_name("report.json")
    status = main(
        ["model", str(model), "--json", str(report), "--out", str(model.with_name("found")), *map(str, flags)]
    )
    results = json.loads(report.read_text())["results"] if status != 2 else []
    return status, {result["name"]: result["status"] for result in results}


@pytest.mark.parametrize("where", ["here", "on a server"])
def test_the_built_in_kernels_pass_every_node(chain, server, where):
    status, results = check(chain, "--dim", "batch=2", *(["--server", server.url] if where != "here" else []))
    assert (status, list(results.values())) == (0, ["pass"] * 6)


def test_a_server_runs_each_node_once_and_its_outputs_feed_the_next(tmp_path, server, monkeypatch):
    """The Reshape kernel adds one, so its outputs are not the oracle's."""
    kernel = tmp_path / "kernel"
    kernel.mkdir()
    (kernel / "kernel.toml").write_text(
        'op = "Reshape"\n[[passes]]\nwgsl = "k.wgsl"\nbindings = ["input0", "output0"]\nworkgroups = 50'
    )
    (kernel / "k.wgsl").write_text(
        "@group(0) @binding(0) var<storage> x: array<f32>;"
        "@group(0) @binding(1) var<storage, read_write> y: array<f32>;"
        "@compute @workgroup_size(1) fn main(@builtin(workgroup_id) i: vec3u) { y[i.x] = x[i.x] + 1.0; }"
    )
    model = save(tmp_path, [step("Reshape", "x flat", "a"), step("Reshape", "a flat", "y")], {"flat": i64([-1])})
    sent, send = [], Client._send_once
    monkeypatch.setattr(Client, "_send_once", lambda *call, **options: sent.append(call[1:]) or send(*call, **options))
    assert check(model, "--dim", "batch=1", "--with", kernel, "--server", server.url)[1] == {"a": "fail", "y": "fail"}
    assert [method for method, path in sent if "verify" in path or "results" in path] == ["PUT", "PUT"]
    first, second = (load_cases(each / "case.json")[0] for each in sorted((tmp_path / "found").iterdir()))
    assert np.array_equal(second.inputs[0].numpy(), first.inputs[0].numpy().ravel() + 1)


def test_a_fault_is_traced_to_its_node_and_does_not_compound(chain, capsys):
    chain.with_name("faulty.py").write_text(FAULTY)
    candidate = f"python:{chain.with_name('faulty.py')}:run"
    status, results = check(chain, "--dim", "batch=1", "--with", candidate)
    assert (status, list(results.values())) == (1, ["pass", "pass", "fail", "pass", "unsupported", "pass"])
    printed = capsys.readouterr().out
    assert "First wrong node: #2 Pad block/edge" in printed
    assert "1 of 6 nodes could not be checked: GlobalMaxPool" in printed
    (folder,) = chain.with_name("found").iterdir()
    assert load_cases(folder / "case.json")[0].attributes == {"mode": "edge"}
    assert main(["check", str(folder / "case.json"), "--with", candidate]) == 1


def test_onnxruntime_passes_node_by_node_and_as_a_whole(chain):
    np.savez(chain.with_name("inputs.npz"), x=noise(3, 2, 5, 5))
    status, results = check(chain, "--inputs", chain.with_name("inputs.npz"), "--with", "onnxruntime:cpu")
    assert (status, len(results), results["whole graph: y"]) == (0, 7, "pass")


class BadFusion(OnnxRuntimeExecutor):
    def run_model(self, path, feeds, optimise):
        return [output * np.float32(1.001 if optimise else 1) for output in super().run_model(path, feeds, optimise)]


def test_it_says_so_when_only_the_whole_graph_is_wrong(chain, monkeypatch, capsys):
    monkeypatch.setattr(onnxruntime, "_EXECUTOR", f"{__name__}:BadFusion")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    status, results = check(chain, "--dim", "batch=1", "--with", "onnxruntime:cpu")
    assert (status, list(results.values())) == (1, ["pass"] * 6 + ["fail"])
    printed = capsys.readouterr().out
    assert "Every node passes alone, but the whole graph does not." in printed
    assert "graph_optimisation" in printed


def test_float16_overflow_is_reported_where_it_begins(tmp_path, capsys):
    nodes = [step("Mul", "x big", "large"), step("Mul", "large big", "huge"), step("Relu", "huge", "y")]
    assert check(save(tmp_path, nodes, {"big": np.float16([5000])}, TensorProto.FLOAT16), "--dim", "batch=1")[0] == 0
    assert [line for line in capsys.readouterr().out.splitlines() if "overflows" in line] == [
        "float16 overflows at #1 Mul huge"
    ]


def test_nodes_after_ones_without_an_oracle_are_still_checked(tmp_path):
    branch = helper.make_graph(
        [step("Neg", "gelu", "out")], "b", [], [helper.make_tensor_value_info("out", TensorProto.FLOAT, None)]
    )
    nodes = [
        step("Gelu", "x", "gelu", domain="com.microsoft"),
        step("If", "yes", "chosen", then_branch=branch, else_branch=branch),
        step("Add", "chosen one", "y"),
    ]
    model = save(tmp_path, nodes, {"yes": np.array(True), "one": f32([1])})
    assert check(model, "--dim", "batch=1") == (1, {"gelu": "unsupported", "chosen": "unsupported", "y": "pass"})


def test_bad_input_is_named(chain, capsys):
    np.savez(chain.with_name("double.npz"), x=np.zeros((1, 2, 5, 5)))
    np.savez(chain.with_name("short.npz"), x=noise(1, 2, 5))
    np.savez(chain.with_name("other.npz"), X=noise(1))
    for flags, message in (
        ([], "--dim batch=N"),
        (["--dim", "bach=1"], "did you mean 'batch'"),
        (["--dim", "batch=9999999999"], "max_elements"),
        (["--inputs", chain.with_name("double.npz")], "the file holds float64"),
        (["--inputs", chain.with_name("short.npz")], "takes [batch, 2, 5, 5]"),
        (["--inputs", chain.with_name("other.npz")], "did you mean 'x'"),
        (["--inputs", chain], "not an .npz"),
    ):
        assert check(chain, *flags)[0] == 2
        assert message in capsys.readouterr().err
    chain.write_bytes(b"not a model")
    assert check(chain)[0] == 2
