"""Users' WGSL: checks beyond values, and what a bad shader cannot do."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from opverify import InvalidCase, LimitExceeded, Program
from opverify.service.settings import Settings
from opverify.service.verification.engine import Engine
from opverify.types.candidate import BuiltInSpec, ProgramSpec
from tests.support import eventually, i64, node

CASE = node("Reshape", np.arange(1, 101, dtype=np.uint32), i64([-1]))
SPIN = "var n = x[0]; loop { n = n * 3u + 1u; y[0] = n; if x[1] == 0u { break; } }"


def program(body, before="", size=64, workgroups=(2, 1, 1), scratch=400):
    wgsl = f"""
        @group(0) @binding(0) var<storage, read_write> x: array<u32>;
        @group(0) @binding(1) var<storage, read_write> y: array<u32>;
        @group(0) @binding(2) var<storage, read_write> scratch: array<u32>;
        {before}
        @compute @workgroup_size({size}) fn main(@builtin(global_invocation_id) id: vec3<u32>) {{
            let i = id.x;
            {body}
        }}"""
    buffers = [
        {"name": name, "role": role, "tensor": 0, "size": 400} for name, role in (("x", "input"), ("y", "output"))
    ]
    bindings = [{"buffer": "x", "access": "read_write"}, "y", "scratch"]
    return Program(
        buffers=[*buffers, {"name": "scratch", "role": "scratch", "size": scratch}],
        passes=[{"wgsl": wgsl, "bindings": bindings, "workgroups": workgroups}],
    )


COPY = "if i < 100u { y[i] = x[i]; }"


def verdict_of(engine, given, case=CASE, time=False, **options):
    return engine.verify(case, ProgramSpec(program=given, **options), timed=time).verdict


@pytest.mark.parametrize(
    "body", [COPY, "if i < arrayLength(&x) { y[i] = x[i]; }", "if i < arrayLength(&y) { y[i] = x[i]; }"]
)
def test_a_right_kernel_passes_and_can_be_timed(engine, body):
    verdict = verdict_of(engine, program(body), time=True)
    assert (verdict.status, verdict.warnings) == ("pass", [])
    assert verdict.timing.kernel_us > 0


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("if i < 99u { y[i] = x[i]; }", "unwritten_output"),
        ("y[i] = x[i];", "write_past_end"),
        ("if i <= arrayLength(&y) { y[i] = x[i]; }", "write_past_end"),
        (COPY + " scratch[i] = 1u;", "write_past_end"),
        (COPY + " scratch[i] = max(scratch[i], 1u);", "write_past_end"),
        ("if i < 100u { y[i] = x[i]; x[i] = 0u; }", "input_changed"),
        # Right by luck, as long as scratch memory holds the first poison.
        ("if i < 100u { y[i] = x[i] + (scratch[i] >> 31u); }", "results_vary"),
    ],
)
def test_misbehaviour_fails_whatever_the_values(engine, body, cause):
    verdict = verdict_of(engine, program(body), time=True)
    assert (verdict.status, verdict.diagnosis[0].cause, verdict.timing) == ("fail", cause, None)


def test_the_poison_cannot_pass_for_the_right_value(engine):
    case = node("Reshape", np.full(400, 0x7B, np.uint8), i64([-1]))
    assert verdict_of(engine, program(COPY), case).status == "pass"
    assert verdict_of(engine, program(""), case).status == "fail"


def test_no_job_sees_the_bytes_of_another(engine):
    assert verdict_of(engine, program("if i < 100u { y[i] = x[i]; scratch[i] = x[i]; }")).status == "pass"
    for body in ("y[i] = scratch[i];", "y[i] = y[i];", "y[i] = scratch[i + 100u];"):
        (output,) = engine.verify(CASE, ProgramSpec(program=program(f"if i < 100u {{ {body} }}"))).outputs
        assert not np.isin(output, CASE.inputs[0].numpy()).any()


def test_a_compile_error_shows_the_line(engine):
    verdict = verdict_of(engine, program("y[i] = oops;"))
    assert verdict.status == "error"
    assert "wgsl:8:" in verdict.message
    assert "y[i] = oops;" in verdict.message


@pytest.mark.parametrize(
    ("options", "limit"),
    [
        ({"size": "2 * WIDE", "before": "const WIDE = 256u;"}, "max-compute-invocations-per-workgroup 512"),
        ({"before": "var<workgroup> tile: array<vec3f, 1025>;", "body": COPY + "_ = &tile;"}, "storage-size 16,400"),
    ],
)
def test_needs_above_the_default_limits(engine, options, limit):
    verdict = verdict_of(engine, program(**{"body": COPY} | options))
    assert (verdict.status, verdict.warnings[0].cause) == ("pass", "above_default_limits")
    assert limit in verdict.warnings[0].detail
    assert verdict_of(engine, program(**{"body": COPY} | options), device="baseline").status == "unsupported"


def test_a_kernel_is_not_blamed_for_a_driver_that_ends_loops(engine):
    slow = "var n = 0u; for (var k = 0u; k < 100000u * x[0]; k++) { n += x[k % 2u] & 1u; }"
    slow += "if i < 100u { y[i] = x[i] + n - 50000u; }"
    verdict = verdict_of(engine, program(slow))
    assert verdict.status == "pass" or (verdict.status == "unsupported" and "65,535" in verdict.message)


def test_a_program_that_does_not_fit_its_case_is_invalid(engine):
    short = program(COPY)
    short.buffers[1].size = 396
    with pytest.raises(InvalidCase, match="they hold 396"):
        verdict_of(engine, short)
    with pytest.raises(LimitExceeded, match="max_case_bytes"):
        verdict_of(engine, program(COPY, scratch=1 << 40))
    with pytest.raises(LimitExceeded, match="max_wgsl"):
        verdict_of(engine, program(COPY + " " * (5 << 20)))
    assert verdict_of(engine, program(COPY, workgroups=(70_000, 1, 1))).status == "unsupported"


def test_a_hang_or_a_crash_is_that_cases_error_while_others_go_on():
    with closing(Engine(Settings(case_timeout=25))) as own, ThreadPoolExecutor() as threads:
        # So many workgroups that even a driver that caps each loop would take days.
        hanging = threads.submit(verdict_of, own, program(SPIN, workgroups=(60_000, 60_000, 1)))
        assert own.verify(CASE, BuiltInSpec()).verdict.status == "pass"
        assert (hanging.result().status, "case_timeout" in hanging.result().message) == ("error", True)
        assert verdict_of(own, program(COPY)).status == "pass"

        (worker,) = (each for each in own.gpus.untrusted.workers if each.is_alive)
        killed = threads.submit(verdict_of, own, program(SPIN, workgroups=(60_000, 60_000, 1)))
        eventually(lambda: worker.is_busy)
        os.kill(worker.process.pid, signal.SIGKILL)
        assert (killed.result().status, "crashed" in killed.result().message) == ("error", True)

        assert verdict_of(own, program("y[0] = " + " + ".join(["x[i]"] * 30_000) + ";")).status in ("error", "fail")
        assert verdict_of(own, program(COPY)).status == "pass"
