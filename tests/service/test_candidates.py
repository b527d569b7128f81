"""What --with can name."""

import shlex
import sys
from contextlib import closing

import numpy as np
import pytest

from opverify import OpverifyError
from opverify.client.callables import call
from opverify.errors import CandidateError, Unsupported
from opverify.service.cli import main
from opverify.service.workers.executors.ort_session import classify
from tests.support import candidate_named, f32, i64, node, write_cases

RESHAPE = node("Reshape", f32([1, 2]), i64([2, 1]))
# Answers as the first input's length tells it to.
PROGRAM = """
import json, sys, time
for line in sys.stdin:
    case = json.loads(line)
    x, (y,) = case["inputs"][0], case["outputs"]
    match x["shape"][0]:
        case 1: print(json.dumps({"unsupported": "too short"}))
        case 3: sys.exit(7)
        case 4: print("debugging")
        case 5: time.sleep(1000)
        case _: print(json.dumps({"outputs": [y | {"base64": x["base64"]}]}))
    sys.stdout.flush()
"""
FUNCTION = """
import os, time
def reshape(x, shape, *, op, allowzero):
    print("this must not disturb the replies")
    match len(x):
        case 1: raise NotImplementedError("too short")
        case 3: os._exit(7)
        case 4: raise ValueError("oops in " + op)
        case 5: time.sleep(1000)
    return x.reshape(shape)
"""


def verdicts(engine, spec, *given, timeout=60):
    with closing(candidate_named(spec, case_timeout=timeout)) as candidate:
        return [engine.evaluate(candidate.submission(case)).verdict for case in given]


@pytest.mark.parametrize("kind", ["command", "python"])
def test_a_refusal_a_crash_or_a_hang_costs_one_case(engine, tmp_path, kind):
    file = tmp_path / "my kernel.py"
    file.write_text(PROGRAM if kind == "command" else FUNCTION)
    spec = f"command:{shlex.join([sys.executable, str(file)])}" if kind == "command" else f"python:{file}:reshape"
    given = [node("Reshape", f32(range(1, n + 1)), i64([-1, 1])) for n in (2, 1, 3, 2, 4, 2, 5, 2)]
    found = verdicts(engine, spec, *given, timeout=25)
    assert [each.status for each in found] == ["pass", "unsupported", "error", "pass", "error", "pass", "error", "pass"]
    assert found[1].message == "too short"
    assert "status 7" in found[2].message
    assert ("oops in Reshape" if kind == "python" else "cannot be read") in found[4].message
    assert "case_timeout" in found[6].message


@pytest.mark.parametrize(
    "spec", ["command:no-such-program", "python:no_such_module:f", "onnxruntime:tpu", "no-such-folder"]
)
def test_a_candidate_that_cannot_start_is_one_clear_error(spec):
    with pytest.raises(OpverifyError, match=spec.split(":")[min(1, spec.count(":"))]):
        candidate_named(spec)


def test_onnxruntime_on_the_cpu(on_onnxruntime):
    verdict = on_onnxruntime(RESHAPE)
    assert verdict.status == "pass"
    assert verdict.device.startswith("onnxruntime 1.")
    assert on_onnxruntime(node("Resize", i64([1, 2]), None, f32([2]))).status == "unsupported"


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("kernel.toml", "data.bytes", "data.byts", "byts"),
        ("kernel.toml", '"reshaped"]', '"reshapd"]', "did you mean 'reshaped'"),
        ("kernel.toml", "data.bytes", "data.__class__.__name__ | length", "unsafe"),
        ("reshape.wgsl", "y[i] = x[i];", "{{ nothing }}", "'nothing' is undefined"),
        ("reshape.wgsl", "y[i] = x[i];", "y[i] = x[i]", "wgsl:12:"),
    ],
)
def test_a_mistake_in_a_kernel_folder_is_named(engine, tmp_path, file, old, new, message):
    main(["init", "Reshape", str(tmp_path)])
    (tmp_path / file).write_text((tmp_path / file).read_text().replace(old, new))
    (verdict,) = verdicts(engine, tmp_path, RESHAPE)
    assert verdict.status == "error"
    assert message in verdict.message


def test_a_server_gets_only_the_rendered_program(server, tmp_path):
    main(["init", "Pad", str(tmp_path / "mine")])
    assert main(["hunt", "Pad", "--with", str(tmp_path / "mine"), "--server", server.url, "--cases", "10"]) == 0
    case = RESHAPE.model_dump(mode="json", exclude_defaults=True)
    assert server.post("/v1/verify", json=case | {"with": f"command:touch {tmp_path}/ran"}).status_code == 422


def test_failures_are_told_apart_by_code(engine, tmp_path):
    (tmp_path / "kernel.py").write_text(FUNCTION)
    given = [node("Reshape", f32([0] * length), i64([-1])) for length in (1, 2, 3, 4)]
    found = verdicts(engine, f"python:{tmp_path / 'kernel.py'}:reshape", *given)
    assert [each.code for each in found] == ["unsupported", None, "worker_crashed", "candidate_error"]


def test_a_candidates_wording_decides_nothing(tmp_path):
    """Its error reads like that of an invalid case, which would be exit status 2."""
    (tmp_path / "kernel.py").write_text(
        'import sys\nfor line in sys.stdin: print(\'{"error": "invalid case: out of memory"}\', flush=True)'
    )
    cases = write_cases(tmp_path / "cases.json", RESHAPE)
    command = f"command:{shlex.join([sys.executable, str(tmp_path / 'kernel.py')])}"
    assert main(["check", str(cases), "--with", command, "--no-store"]) == 1


@pytest.mark.parametrize("op", ["Gemm", "ScatterND"])
def test_a_runtime_without_the_newest_opset_gets_an_equivalent_one(op, on_onnxruntime):
    inputs = [f32([[2]]), f32([[3]])] if op == "Gemm" else [f32([2, 3]), np.int64([[1]]), f32([7])]
    assert on_onnxruntime(node(op, *inputs)).status == "pass"


@pytest.mark.parametrize(
    ("message", "kind"),
    [
        ("absl::container_internal::raw_hash_map<>::at", CandidateError),
        ("vector::_M_range_check: __n (which is 2) >= this->size() (which is 2)", CandidateError),
        ("'Cubic' mode only supports 2-D inputs", Unsupported),
        ("onnxruntime::attention_helper::CheckInputs() q_num_heads > 0 was false.", Unsupported),
    ],
)
def test_a_runtime_that_trips_over_itself_has_not_refused(message, kind):
    assert type(classify(RuntimeError(message), was_running=True)) is kind


def test_a_function_learns_how_many_outputs_are_wanted():
    def parts(x, *, output_count, output_names, **attributes):
        assert output_names == ["outputs"]
        return np.split(x, output_count)

    assert len(call(parts, node("Split", f32([1, 2, 3]), opset=13), 3)) == 3
    assert len(call(parts, node("Split", f32([1, 2]), opset=13).model_copy(update={"output_count": 2}))) == 2
