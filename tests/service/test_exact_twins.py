"""Exact twins show one dropped term where the bound cannot, and never blame an honest candidate."""

import json

import numpy as np
import pytest

from benchmarks import plain
from benchmarks.adding import DATA, ROUNDINGS, add
from opverify import load_cases
from opverify.client.callables import call
from opverify.oracle.core.operator import resolve
from opverify.service.cli import main
from opverify.types.candidate import OutputsSpec
from tests.support import i64, node, noise, right, verdict_on, write_cases


def halves(*shape, seed=0):
    return noise(*shape, dtype="float16", seed=seed)


def twins_of(case):
    twins = resolve(case).twins()
    assert twins.affordable == twins.needed
    return [twins.twin(number) for number in range(twins.needed)]


def without(case, position, index):
    """The case with one element of an input at 0, which drops its term."""
    arrays = [tensor.numpy().copy() for tensor in case.inputs]
    arrays[position][index] = 0
    return node(case.op, *arrays, **case.attributes)


# A case, the input that holds the terms, and the index of the n-th term in it.
LINEAR = {
    "a dot product": (node("MatMul", halves(9000), halves(9000)), 0, lambda n: n),
    "few columns": (node("MatMul", halves(1, 9000), halves(9000, 2)), 1, lambda n: n),
    "float32": (node("MatMul", noise(3, 9000), noise(9000, 2)), 1, lambda n: n),
    "scaled": (node("Gemm", halves(9000, 2), halves(9000, 3), halves(3), alpha=0.3, transA=1), 0, lambda n: n),
    "a convolution": (node("Conv", halves(1, 1000, 3, 3), halves(2, 1000, 3, 3)), 1, lambda n: np.s_[:, n // 9, 1, 2]),
    "a transposed one": (node("ConvTranspose", halves(1, 9000, 2), halves(9000, 2, 3)), 1, lambda n: n),
    "a sum": (node("ReduceSum", halves(9000, 2), i64([0])), 0, lambda n: n),
    "squares": (node("ReduceSumSquare", halves(9000)), 0, lambda n: n),
    "a mean": (node("ReduceMean", halves(9000, 2), i64([0])), 0, lambda n: n),
    "a running sum": (node("CumSum", halves(9000), i64(0)), 0, lambda n: n),
    "a pool": (node("AveragePool", halves(1, 2, 9000), kernel_shape=[9000]), 0, lambda n: np.s_[..., n]),
}


@pytest.mark.parametrize(("case", "position", "index"), LINEAR.values(), ids=LINEAR)
def test_some_twin_shows_each_dropped_term(case, position, index, on_kernels):
    twins = twins_of(case)
    assert all(verdict_on(twin, *call(plain.compute, twin)).status == "pass" for twin in twins)
    for term in (0, 4097, 8999):
        assert any(not verdict_on(twin, right(without(twin, position, index(term)))).ok for twin in twins)
    verdict = on_kernels(case)
    assert (verdict.status, verdict.warnings) == ("pass", [])


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_no_order_of_a_twins_sums_can_round(dtype):
    x = right(node("CastLike", noise(2, 9000), np.zeros(1, dtype)))
    for twin in twins_of(node("MatMul", x, x.T)):
        a, b = (np.abs(tensor.numpy().astype(float)) for tensor in twin.inputs)
        assert set(np.unique(a)) | set(np.unique(b)) <= {0, 1}
        assert (a @ b).max() <= {"float16": 2048, "bfloat16": 256, "float32": 2**24}[dtype]


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax", "ReduceLogSumExp", "ReduceL2", "RMSNormalization"])
def test_a_count_shows_a_term_missing_under_a_root_or_a_logarithm(op, dtype, on_kernels):
    x = noise(1, 9000, dtype=dtype)
    case = node(op, x, *([x[0]] if op == "RMSNormalization" else []))
    twin = twins_of(case)[0]
    assert verdict_on(twin, *call(plain.compute, twin)).status == on_kernels(case).status == "pass"
    shorter = twin.inputs[0].numpy().copy()
    shorter[0, -1] = shorter[0, 1]
    output = right(node(op, shorter, *twin.inputs[1:]))
    if output.size > 1:
        output[0, -1] = right(twin)[0, -1]
    assert verdict_on(twin, output).status == "fail"


def test_short_sums_and_integers_have_no_twins():
    for a in halves(4, 64), noise(4, 4096), noise(4, 9000, dtype="int32"):
        assert resolve(node("MatMul", a, a.T)).twins() is None


SKIPS_A_TERM = """
import numpy as np
def product(a, b):
    kept = np.arange(a.shape[1]) != 3000
    return (a[:, kept].astype(np.float32) @ b[kept].astype(np.float32)).astype(a.dtype)
"""
WGSL = """
enable f16;
@group(0) @binding(0) var<storage> a: array<f16>;
@group(0) @binding(1) var<storage> b: array<f16>;
@group(0) @binding(2) var<storage, read_write> y: array<f16>;
@compute @workgroup_size(1) fn main(@builtin(workgroup_id) id: vec3u) {
    var total = 0h;
    for (var k = 0u; k < {{ A.shape[1] }}u; k++) {
        if k != SKIPPED { total += a[id.x * {{ A.shape[1] }}u + k] * b[k * {{ B.shape[1] }}u + id.y]; }
    }
    y[id.x * {{ B.shape[1] }}u + id.y] = total;
}
"""
MANIFEST = """
op = "MatMul"
[[passes]]
wgsl = "product.wgsl"
bindings = ["A", "B", "Y"]
workgroups = ["A.shape[0]", "B.shape[1]"]
"""
HIDES_A_TERM = node("MatMul", halves(4, 8192), halves(8192, 6, seed=1))


def kernel_folder(path, skipped):
    path.mkdir()
    (path / "kernel.toml").write_text(MANIFEST)
    (path / "product.wgsl").write_text(WGSL.replace("SKIPPED", f"{skipped}u"))
    return str(path)


@pytest.mark.parametrize("is_remote", [False, True])
@pytest.mark.parametrize("kind", ["python", "wgsl"])
def test_a_hidden_term_fails_the_command_and_the_twin_is_written(kind, is_remote, tmp_path, server):
    (tmp_path / "skips.py").write_text(SKIPS_A_TERM)
    candidate = f"python:{tmp_path}/skips.py:product" if kind == "python" else kernel_folder(tmp_path / "k", 3000)
    flags = ["--with", candidate, "--out", str(tmp_path / "found"), *(["--server", server.url] * is_remote)]
    file = write_cases(tmp_path / "cases.json", HIDES_A_TERM)
    assert main(["check", str(file), *flags, "--json", str(tmp_path / "report.json")]) == 1
    report = json.loads((tmp_path / "report.json").read_text())
    assert (report["results"][0]["status"], report["results"][0]["twin"]) == ("fail", 0)
    (written,) = (tmp_path / "found").glob("*/case.json")
    assert main(["check", str(written), *flags]) == 1
    assert main(["check", str(written)]) == 0
    if is_remote:
        stored = server.get(f"/v1/runs/{report['run'].rpartition('/')[2]}/results/0/request").json()
        assert stored["inputs"] == json.loads(written.read_text())["inputs"]
        assert server.post("/v1/verify", json=stored).json()["status"] == "fail"
    assert load_cases(written)[0].atol < 0.5


def test_an_honest_float16_total_stays_ambiguous(tmp_path):
    file = write_cases(tmp_path / "cases.json", HIDES_A_TERM)
    command = ["check", str(file), "--with", kernel_folder(tmp_path / "k", 10**9)]
    assert (main(command), main([*command, "--strict"])) == (0, 1)


def test_too_many_twins_are_owned_up_to(on_kernels):
    verdict = on_kernels(node("ReduceSum", halves(200_000)))
    assert (verdict.status, [each.cause for each in verdict.warnings]) == ("pass", ["twins_incomplete"])


def test_posted_outputs_have_no_twins_but_a_term_that_is_missing_to_the_digit_fails(engine):
    a, b = (tensor.numpy().astype(np.float32) for tensor in HIDES_A_TERM.inputs)
    short, honest = (a[:, :-1] @ b[:-1]).astype(np.float16), add(a[:, None] * b.T, "in order", "nearest", "float16")
    assert verdict_on(HIDES_A_TERM, short).status == verdict_on(HIDES_A_TERM, honest).status == "ambiguous"
    verdicts = [engine.verify(HIDES_A_TERM, OutputsSpec(outputs=[each])).verdict for each in (short, honest)]
    assert [each.status for each in verdicts] == ["fail", "ambiguous"]
    assert verdicts[0].diagnosis[0].cause == "terms_dropped"


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("data", ["positive", "sorted", "constant"])
def test_float16_roundings_that_lean_are_not_taken_for_a_miscount(data, rounding, engine):
    a, b = (DATA[data](np.random.default_rng(seed), (12, 600)).astype(np.float16) for seed in (1, 2))
    output = add(a[:, None] * b, "blocks of 16", rounding, "float16")
    assert engine.verify(node("MatMul", a, b.T), OutputsSpec(outputs=[output])).verdict.status == "ambiguous"


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize(("levels", "weight"), [(101, 2**-8), (101, 0.0034), (4, 0.0034)])
def test_multiples_of_one_weight_round_too(levels, weight, rounding, engine):
    a = np.random.default_rng(1).integers(1, levels, (60, 600)).astype(np.float16)
    b = np.full((1, 600), weight, np.float16)
    output = add(a[:, None].astype(np.float32) * b, "blocks of 16", rounding, "float16")
    assert engine.verify(node("MatMul", a, b.T), OutputsSpec(outputs=[output])).verdict.ok
