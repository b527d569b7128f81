"""opverify model: its report, its files and its refusals."""

import os

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from opverify import Client, load_cases
from opverify.errors import InvalidCase
from opverify.service.cli import main
from tests.model.support import Runtime, check, saved
from tests.support import f32, i64, noise

CHAIN = """g (float[batch, 2, 15, 15] x) => (float[batch, 2, 1, 1] y) {
    scaled = Mul(x, weights)
    mirrored = Pad<mode="reflect">(scaled, pads)
    edge = Pad<mode="edge">(mirrored, pads)
    active = Relu(edge)
    pooled = GlobalMaxPool(active)
    y = Add(pooled, pooled)
}"""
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
ONE_SCREEN = 24


@pytest.fixture
def chain(tmp_path):
    weights = {"weights": noise(1, 2, 15, 15), "pads": i64([0, 0, 1, 1] * 2)}
    return saved(tmp_path, CHAIN, weights=weights, save_as_external_data=True, location="weights", size_threshold=100)


@pytest.mark.parametrize("where", ["here", "on a server"])
def test_the_built_in_kernels_pass_every_node_without_a_flag(chain, server, where):
    outcome = check(chain, *(["--server", server.url] if where != "here" else []))
    assert (outcome.verdict, list(outcome.results.values())) == ((0, "healthy", None), ["pass"] * 7)
    assert outcome.report["lengths"] == {"batch": 1}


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
    text = "g (float[2, 25] x) => (float[50] y) { a = Reshape(x, flat) y = Reshape(a, flat) }"
    model = saved(tmp_path, text, weights={"flat": i64([-1])})
    sent, send = [], Client._send_once
    monkeypatch.setattr(Client, "_send_once", lambda *call, **options: sent.append(call[1:]) or send(*call, **options))
    outcome = check(model, "--with", kernel, "--server", server.url, "--rank", 0)
    assert outcome.results == {"a": "fail", "y": "fail", "whole model": "fail"}
    assert [method for method, path in sent if "verify" in path or "results" in path] == ["PUT"] * 3
    first, second = (load_cases(each / "case.json")[0] for each in sorted((tmp_path / "found").iterdir()))
    assert np.array_equal(second.inputs[0].numpy(), first.inputs[0].numpy().ravel() + 1)


def test_a_fault_is_traced_to_its_node_and_does_not_compound(chain, capsys):
    chain.with_name("faulty.py").write_text(FAULTY)
    candidate = f"python:{chain.with_name('faulty.py')}:run"
    outcome = check(chain, "--with", candidate)
    assert outcome.verdict == (1, "wrong_kernel", "edge")
    assert list(outcome.results.values()) == ["pass", "pass", "fail", "pass", "unsupported", "pass", "fail"]
    printed = capsys.readouterr().out
    assert "first wrong node: #2 Pad edge" in printed
    assert "5 checked, 1 wrong, 1 left to the CPU" in printed
    assert "--repair" in printed
    (folder,) = chain.with_name("found").iterdir()
    assert load_cases(folder / "case.json")[0].attributes == {"mode": "edge"}
    assert main(["check", str(folder / "case.json"), "--with", candidate]) == 1


def test_the_report_fits_one_screen_however_many_nodes_are_wrong(tmp_path, capsys):
    nodes = " ".join(f"v{n + 1} = Neg(v{n})" for n in range(40))
    model = saved(tmp_path, f"g (float[100] v0) => (float[100] v40) {{ {nodes} }}")
    outcome = check(model, on=Runtime(Neg=lambda right, x: right + 1))
    assert (outcome.verdict, outcome.report["counts"]["wrong"]) == ((1, "wrong_kernel", "v1"), 40)
    assert len(capsys.readouterr().out.splitlines()) < ONE_SCREEN
    assert len(list((tmp_path / "found").iterdir())) == 3


def test_nodes_left_to_the_cpu_are_normal_unless_all_are(chain):
    outcome = check(chain, on=Runtime(lacking=["Relu", "Pad"]))
    assert (outcome.status, outcome.report["counts"]["left_to_cpu"]) == (0, 3)
    nothing = Runtime(lacking=["Mul", "Pad", "Relu", "GlobalMaxPool", "Add"])
    assert check(chain, on=nothing).verdict == (1, "unchecked", None)


def test_a_node_without_an_oracle_is_a_gap_and_later_ones_are_still_checked(tmp_path):
    model = saved(tmp_path, "g (float[4, 3, 3] x) => (float[4] y) { d = Det(x) y = Neg(d) }")
    outcome = check(model, on=Runtime())
    assert (outcome.verdict, outcome.report["gaps"]) == ((1, "unchecked", "d"), ["Det"])
    assert outcome.results["y"] == "pass"
    assert check(model, on=Runtime(Neg=lambda right, x: x)).verdict == (1, "wrong_kernel", "y")


def test_an_operator_that_nothing_knows_is_a_gap(tmp_path):
    model = saved(tmp_path, "g (float[4] x) => (float[4] y) { a = Neg(x) b = own.Magic(a) y = Neg(b) }")
    assert check(model, on=Runtime()).verdict == (1, "unchecked", "b")


def test_a_repeated_sum_on_shapes_shares_its_result(tmp_path):
    text = "g (float[2, 90] x) => (int64[2] y) { a = Shape(x) n = Neg(x) b = Shape(n) y = Add(a, b) }"
    outcome = check(saved(tmp_path, text), on=Runtime())
    assert (outcome.report["counts"]["checked"], list(outcome.results)) == (4, ["a", "n", "y", "whole model"])


def test_the_links_of_the_hub_cache_are_followed(chain, tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshots" / "main"
    blobs.mkdir()
    snapshot.mkdir(parents=True)
    for name in ("model.onnx", "weights"):
        (snapshot / name).symlink_to((tmp_path / name).rename(blobs / f"hash of {name}"))
    assert check(snapshot / "model.onnx", on=Runtime()).status == 0


@pytest.mark.parametrize("way", ["link", "parent", "absolute"])
def test_a_model_cannot_name_a_file_elsewhere(chain, tmp_path, way):
    inner = tmp_path / "inner"
    inner.mkdir()
    proto = onnx.load(chain, load_external_data=False)
    (inner / "link").symlink_to(tmp_path / "weights")
    location = {"link": "link", "parent": "../weights", "absolute": str(tmp_path / "weights")}[way]
    next(each for each in proto.graph.initializer[0].external_data if each.key == "location").value = location
    (inner / "model.onnx").write_bytes(proto.SerializeToString())
    with pytest.raises(InvalidCase, match="folder"):
        check(inner / "model.onnx", on=Runtime())


def test_a_model_above_two_gigabytes(tmp_path):
    """Most of it is a hole in the file, in weights that no node reads."""
    model = saved(tmp_path, "g (float[1000] x) => (float[1000] y) { y = Mul(x, far) }")
    proto, size, far = onnx.load(model), 700 << 20, noise(1000)
    for number, (name, count) in enumerate([("a", size // 4), ("b", size // 4), ("c", size // 4), ("far", far.size)]):
        tensor = proto.graph.initializer.add(name=name, data_type=TensorProto.FLOAT, dims=[count])
        tensor.data_location = TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value="weights")
        tensor.external_data.add(key="offset", value=str(number * size))
    model.write_bytes(proto.SerializeToString())
    with (tmp_path / "weights").open("wb") as weights:
        weights.seek(3 * size)
        weights.write(far.tobytes())
    seen = []
    assert check(model, on=Runtime(Mul=lambda right, x, weights: seen.append(weights.copy()) or right)).status == 0
    assert np.array_equal(seen[0], far)
    os.truncate(tmp_path / "weights", 3 * size)
    with pytest.raises(InvalidCase, match="ends early"):
        check(model, on=Runtime())


def test_sparse_initializers_and_sequence_outputs(tmp_path):
    model = saved(tmp_path, "g (float[2, 3] x) => (seq(float[1, 3]) y) { a = Add(x, s) y = SplitToSequence(a) }")
    proto = onnx.load(model)
    values, places = numpy_helper.from_array(f32([5, 7]), "s"), numpy_helper.from_array(i64([[0, 1], [1, 2]]))
    proto.graph.sparse_initializer.append(helper.make_sparse_tensor(values, places, [2, 3]))
    onnx.save(proto, model)
    outcome = check(model, "--with", "onnxruntime:cpu")
    assert outcome.verdict == (0, "healthy", None)
    assert outcome.report["graph_outputs"][0]["relative_error"] < 1e-6


def test_bad_input_is_named_and_nothing_is_overwritten(chain, capsys):
    np.savez(chain.with_name("double.npz"), x=np.zeros((1, 2, 15, 15)))
    np.savez(chain.with_name("short.npz"), x=noise(1, 2, 15))
    np.savez(chain.with_name("other.npz"), X=noise(1))
    before = chain.read_bytes()
    for flags, message in (
        (["--dim", "bach=1"], "did you mean 'batch'"),
        (["--dim", "batch=9999999999"], "max_elements"),
        (["--dim", "batch"], "NAME=LENGTH"),
        (["--inputs", chain.with_name("double.npz")], "the file holds float64"),
        (["--inputs", chain.with_name("short.npz")], r"takes \[batch, 2, 15, 15\]"),
        (["--inputs", chain.with_name("other.npz")], "did you mean 'x'"),
        (["--inputs", chain], "not an .npz"),
        (["--repair", chain], "a file that the check reads"),
        (["--repair", chain.with_name("weights")], "a file that the check reads"),
        (["--junit", chain.with_name("weights")], "a file that the check reads"),
        (["--repair", chain.with_name("out"), "--markdown", chain.with_name("out")], "a file of --repair"),
    ):
        with pytest.raises(InvalidCase, match=message):
            check(chain, *flags, on=Runtime())
    assert chain.read_bytes() == before
    with pytest.raises(InvalidCase, match="hf:OWNER/REPOSITORY/FILE"):
        check("hf:model.onnx", on=Runtime(), folder=chain.parent)
    chain.write_bytes(chain.read_bytes().replace(b"com.microsoft", b"\xffom.microsoft"))
    assert check(chain).status == 2
    assert "is not UTF-8" in capsys.readouterr().err
    chain.write_bytes(b"not a model")
    assert check(chain).status == 2
    assert "not a usable ONNX model" in capsys.readouterr().err
