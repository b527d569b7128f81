"""An output whose shape depends on the data: the candidate has to find that shape, and is judged on it."""

import numpy as np
import pytest

from opverify import InvalidCase, LimitExceeded, Program
from opverify.oracle.core.limits import Limits
from opverify.oracle.core.operator import resolve
from opverify.service.cli import main
from opverify.types.candidate import BuiltInSpec, ProgramSpec
from tests.support import f32, i64, node, verdict_on, write_cases

CASE = node("NonZero", f32([0, 5, 0, 7, 9, 0]))
WGSL = """
@group(0) @binding(0) var<storage> x: array<u32>;
@group(0) @binding(1) var<storage, read_write> y: array<vec2<u32>>;
@group(0) @binding(2) var<storage, read_write> shape: vec2<u32>;
@compute @workgroup_size(1) fn main() {
  var count = 0u;
  for (var i = 0u; i < arrayLength(&x); i++) {
    if (x[i] & MASK) != 0u { y[count] = vec2(i, 0u); count++; }
  }
  REPORT
}"""
RIGHT = "shape = vec2(1u, count);"
MANIFEST = """
op = "NonZero"
[[passes]]
wgsl = "k.wgsl"
bindings = ["X", "Y", "shape0"]
workgroups = 1
"""


def wgsl(report=RIGHT, mask="0x7fffffffu"):
    return WGSL.replace("REPORT", report).replace("MASK", mask)


def program(case, text, shape_role="shape", room=8):
    (x,) = case.inputs
    buffers = [
        {"name": "x", "role": "input", "tensor": 0, "size": x.nbytes},
        {"name": "y", "role": "output", "tensor": 0, "size": room * x.size},
        {"name": "shape", "role": shape_role, "tensor": 0 if shape_role == "shape" else None, "size": 8},
    ]
    passes = [{"wgsl": text, "bindings": ["x", "y", "shape"], "workgroups": [1, 1, 1]}]
    return ProgramSpec(program=Program(buffers=buffers, passes=passes))


def test_supplied_outputs_are_judged_on_their_shape():
    assert verdict_on(CASE, i64([[1, 3, 4]])).status == "pass"
    for wrong in [[1, 3]], [[1, 3, 4, 0]], [[1, 3, 5]], [[3, 1, 4]], [[]]:
        assert verdict_on(CASE, i64(wrong)).status == "fail"


def test_the_unused_end_of_the_buffer_is_no_fault(engine):
    verdict = engine.verify(CASE, program(CASE, wgsl())).verdict
    assert (verdict.status, verdict.warnings) == ("pass", [])


@pytest.mark.parametrize(
    ("report", "cause"),
    [
        ("shape = vec2(1u, count - 1u);", "errors_in_type"),
        ("shape = vec2(1u, count + 1u);", "unwritten_output"),
        ("shape = vec2(1u, 7u);", "impossible_shape"),
        ("shape.x = 0u;", "results_vary"),
        ("_ = shape;", "impossible_shape"),
    ],
)
def test_a_kernel_with_the_right_values_and_a_wrong_count_fails(engine, report, cause):
    verdict = engine.verify(CASE, program(CASE, wgsl(report))).verdict
    assert verdict.status == "fail"
    assert cause in [finding.cause for finding in verdict.diagnosis]


def test_a_reading_may_change_the_shape(engine):
    case = node("NonZero", f32([1e-40, 1, np.nan]))
    verdict = engine.verify(case, program(case, wgsl(mask="0x7f800000u"))).verdict
    assert (verdict.status, verdict.readings) == ("ambiguous", ["flush_subnormals"])


@pytest.mark.parametrize(("change", "why"), [({"shape_role": "scratch"}, "role 'shape'"), ({"room": 4}, "they hold")])
def test_a_program_that_counts_on_knowing_the_shape_is_refused(engine, change, why):
    with pytest.raises(InvalidCase, match=why):
        engine.verify(CASE, program(CASE, wgsl(), **change))


def test_limits_are_checked_before_the_data_is_made():
    huge = {"dtype": "bool", "shape": [1 << 29], "generate": {"kind": "constant", "value": 0}}
    case = node("NonZero", huge)
    with pytest.raises(LimitExceeded):
        resolve(case, Limits())
    assert "_array" not in vars(case.inputs[0])


@pytest.mark.parametrize("device", [None, "baseline"])
def test_the_built_in_kernel_on_millions_of_elements(engine, device):
    x = np.random.default_rng(0).integers(-1, 2, (3, 701, 1001)).astype(np.float16)
    assert engine.verify(node("NonZero", x), BuiltInSpec(device=device)).verdict.status == "pass"


@pytest.mark.parametrize(("report", "exit_status"), [(RIGHT, 0), ("shape = vec2(1u, {{ Y.shape[1] }}u);", 1)])
def test_a_folder_sees_only_the_largest_shape(tmp_path, report, exit_status):
    (tmp_path / "kernel.toml").write_text(MANIFEST)
    (tmp_path / "k.wgsl").write_text(wgsl(report))
    cases = write_cases(tmp_path / "cases.json", CASE)
    assert main(["check", str(cases), "--with", str(tmp_path), "--no-store"]) == exit_status
