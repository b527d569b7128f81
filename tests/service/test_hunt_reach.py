"""What a hunt reaches within its first cases, how a kernel's conditions steer it, and how far it shrinks."""

import math
import random
import time

import numpy as np
import pytest

from opverify import Case, InvalidCase, Tensor, Verdict
from opverify.oracle.core.operator import operators, resolve
from opverify.oracle.generation.generator import SIZES, CaseGenerator
from opverify.oracle.generation.lengths import LONGEST_AXIS, SHORTEST_LONG_AXIS, draw_length
from opverify.oracle.generation.patterns import make_tensor
from opverify.service.hunt import steering
from opverify.service.hunt.hunt import Plan, hunt
from opverify.service.hunt.search import Search
from opverify.types.verdict import Finding
from tests.support import candidate_named

SEEDS = range(5)
MATMUL_MANIFEST = """
op = "MatMul"
{settings}

[buffers.extents]
role = "uniform"
values = ["A.shape", "B.shape[1]"]

[[passes]]
wgsl = "matmul.wgsl"
bindings = ["A", "B", "Y", "extents"]
workgroups = "ceil(Y.size / 64)"
"""
STOPS_AT_8192_TERMS = """
@group(0) @binding(0) var<storage> a: array<f32>;
@group(0) @binding(1) var<storage> b: array<f32>;
@group(0) @binding(2) var<storage, read_write> y: array<f32>;
@group(0) @binding(3) var<uniform> extents: vec4u;
@compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= extents.x * extents.z { return; }
    var sum = 0.0;
    for (var k = 0u; k < min(extents.y, 8192u); k++) {
        sum += a[id.x / extents.z * extents.y + k] * b[k * extents.z + id.x % extents.z];
    }
    y[id.x] = sum;
}
"""


def matmul_folder(folder, settings):
    (folder / "kernel.toml").write_text(MATMUL_MANIFEST.format(settings=settings))
    (folder / "matmul.wgsl").write_text(STOPS_AT_8192_TERMS)
    return candidate_named(folder)


def attempts(op, count, seed, requires=None, **only):
    search = Search(op, only, seed, lambda case: Verdict(status="pass"), requires)
    return list(search.attempts(time.monotonic() + 600, count))


def extents(case):
    a, b = (each.shape for each in case.inputs)
    return a[-2] if len(a) > 1 else 1, a[-1], b[-1] if len(b) > 1 else 1


def normal(count, **options):
    return Tensor(dtype="float64", shape=(count,), generate={"kind": "normal", **options}).numpy()


def test_normal_noise_has_its_moments_and_no_period():
    values = normal(600_000, seed=1, mean=3, deviation=2)
    assert (values.mean(), values.std()) == pytest.approx((3, 2), abs=0.01)
    assert np.mean(np.abs(values - 3) > 6) == pytest.approx(0.0027, rel=0.1)
    assert np.unique(values).size == values.size


def test_normal_noise_never_changes():
    assert normal(3, seed=7).tolist() == [0.318913806131194, 1.2657902842134061, 0.7577015423802547]


def test_outliers_lie_along_one_axis():
    outliers = [{"stride": 2, "length": 3, "positions": [1], "mean": 9, "deviation": 0}]
    assert normal(12, deviation=0, outliers=outliers).tolist() == [0, 0, 9, 9, 0, 0] * 2


def test_spikes_carry_the_sum_and_include_both_ends():
    row = make_tensor("spikes", "float32", (2, LONGEST_AXIS), 0).numpy()[1]
    spikes = np.flatnonzero(row > 1)
    assert (spikes[0], spikes[-1]) == (0, LONGEST_AXIS - 1)
    assert row[spikes].sum() == pytest.approx(row.sum(), rel=0.1)


def test_ragged_lengths_have_no_gaps():
    def length(step):
        return draw_length(lambda low, high: step % (high + 1), SHORTEST_LONG_AXIS, LONGEST_AXIS, is_round=False)

    assert length(0) == SHORTEST_LONG_AXIS
    # The steps are widest at the high end.
    assert {length(-back) for back in range(1, 1001)} == set(range(length(-1000), LONGEST_AXIS + 1))


@pytest.mark.parametrize("op", operators())
def test_model_sized_cases_are_valid_and_affordable(op):
    source = random.Random(op)
    for turn in range(2, 12):
        operator = resolve(operators()[op].draw(CaseGenerator(op, source.randint, size="model", turn=turn)))
        assert operator.nbytes < 64 << 20


@pytest.mark.parametrize("op", ["Softmax", "LayerNormalization", "LpNormalization"])
def test_the_long_axis_is_the_one_worked_on(op):
    cases = [each.case for each in attempts(op, 100, 0, size=["model"])]
    lengths = [math.prod(case.inputs[0].shape[case.attributes["axis"] :][: 1 + 7 * ("Layer" in op)]) for case in cases]
    assert sum(length >= 700 for length in lengths) > 80
    assert 30 < sum(case.inputs[0].dtype == "float16" for case in cases) < 60
    assert max(len(case.inputs[0].model_dump_json()) for case in cases if case.inputs[0].size > 4096) < 4000


@pytest.mark.parametrize("size", SIZES[:3])
def test_random_values_are_plain_noise(size):
    drawn = attempts("Add", 40, 0, size=[size], values=["random"], dtype=["float32"])
    values = np.concatenate([each.case.inputs[0].numpy().ravel() for each in drawn])
    assert (values.mean(), values.std()) == pytest.approx((0, 1), abs=0.15)


@pytest.mark.parametrize("seed", SEEDS)
def test_matmul_reaches_model_sizes_early(seed):
    cases = [each.case for each in attempts("MatMul", 140, seed)]
    assert any(min(extents(case)) > 512 for case in cases[:16])
    assert any(extents(case)[1] > 8192 for case in cases)
    assert any(extents(case)[1] > 2000 and case.inputs[0].dtype == "float16" for case in cases)


@pytest.mark.parametrize("seed", SEEDS)
def test_conv_passes_the_dispatch_limit_early(seed):
    cases = [each.case for each in attempts("Conv", 151, seed)]
    assert any(case.inputs[0].shape[1] >= 256 for case in cases)
    (output,) = resolve(cases[-1]).outputs
    assert output.size > 65535 * 256
    assert math.prod(output.shape[2:]) > 65535 * 32


@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
@pytest.mark.parametrize("seed", SEEDS)
def test_convolutions_reach_positions_that_float16_cannot_count(op, seed):
    outputs = (resolve(each.case).outputs[0] for each in attempts(op, 100, seed, dtype=["float16"]))
    assert any(max(each.shape[2:]) > 2050 for each in outputs)


def test_shrinking_ends_at_the_shortest_length_with_the_same_cause():
    def judge(case):
        length = case.inputs[0].shape[case.attributes["axis"]]
        causes = ["long"] if length > 20_000 else ["shorter"] if length > 5000 else []
        return Verdict(status="fail" if causes else "pass", diagnosis=[Finding(cause=c, detail="") for c in causes])

    outcome = hunt(Plan("Softmax", seconds=600, cases=200), judge)
    assert {each.cause: each.example.case.inputs[0].size for each in outcome.groups} == {
        "long": 20_001,
        "shorter": 5001,
    }


@pytest.mark.parametrize(
    "conditions",
    [
        ["A.dtype == 'float16'", "A.rank == 2", "B.rank == 2", "A.shape[-1] % 32 == 0"],
        ["A.rank == 2 and B.rank == 2 and A.shape[0] % 8 == 0 and B.shape[1] % 8 == 0", "A.shape[1] <= 2 ** 14"],
        ["A.rank == 2 and B.rank == 2", "A.shape[0] == 1", "A.shape[1] >= 256"],
    ],
)
def test_conditions_steer_the_cases_at_every_size(conditions, tmp_path, monkeypatch):
    source, redraws, draw = matmul_folder(tmp_path, f"requires = {conditions}"), [], steering.draw
    monkeypatch.setattr(steering, "draw", lambda *arguments: redraws.append(1) or draw(*arguments))
    drawn = attempts("MatMul", 160, 0, source.scope.requires)
    assert [each.case for each in drawn if source.submission(each.case).candidate.kind == "problem"] == []
    assert {each.draft.size for each in drawn} == set(SIZES)
    assert len({extents(each.case) for each in drawn}) > 50
    assert any(extents(each.case)[1] > 8192 for each in drawn)
    assert len(redraws) < 20 * len(drawn)


@pytest.mark.parametrize(("condition", "status"), [("A.rank > 8", "unsupported"), ("A.rnak == 2", "error")])
def test_a_condition_that_cannot_be_met_is_reported(condition, status, tmp_path):
    source = matmul_folder(tmp_path, f"requires = {[condition]}")
    plan = Plan("MatMul", 600, cases=5, only={"size": ["small"]}, shrinks=False, requires=source.scope.requires)
    assert hunt(plan, lambda case: source.submission(case).candidate.problem.verdict()).statuses == {status: 5}


def test_a_kernel_that_stops_early_is_found_and_shrunk_within_its_conditions(tmp_path, engine):
    conditions = ["A.dtype == 'float32'", "A.rank == 2 and B.rank == 2", "A.shape[1] % 32 == 0", "Y.size <= 64"]
    source = matmul_folder(tmp_path, f"requires = {conditions}")
    plan = Plan("MatMul", 600, cases=12, only={"size": ["model"], "values": ["spikes"]}, requires=source.scope.requires)
    outcome = hunt(plan, lambda case: engine.evaluate(source.submission(case)).verdict)
    assert min(extents(group.example.case) for group in outcome.groups)[1] == 8192 + 32


def test_a_folder_adds_its_excused_readings_to_each_case(tmp_path):
    case = Case(op="MatMul", inputs=[np.ones((1, 1), np.float32)] * 2, excused=["nan_ignored"])
    source = matmul_folder(tmp_path, 'excused = ["float16_arithmetic"]')
    assert source.submission(case).case.excused == ["nan_ignored", "float16_arithmetic"]
    with pytest.raises(InvalidCase, match="did you mean 'float16_arithmetic'"):
        matmul_folder(tmp_path, 'excused = ["float16_aritmetic"]')


def test_ambiguous_results_are_counted_by_reading():
    errors = iter([0.01, 0.03, 0.02])
    outcome = hunt(
        Plan("Abs", 600, cases=3),
        lambda case: Verdict(status="ambiguous", readings=["float16_arithmetic"], relative_error=next(errors)),
    )
    (counted,) = outcome.ambiguous
    assert (counted.reading, counted.count, counted.largest_relative_error) == ("float16_arithmetic", 3, 0.03)
