"""Small helpers that many tests share."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from hypothesis import reject
from hypothesis import strategies as st

from opverify import Case, InvalidCase, Tensor
from opverify.formats import native
from opverify.oracle.core.operator import operators, resolve
from opverify.oracle.generation.generator import CaseGenerator, Excluded
from opverify.oracle.judging.diagnosis import diagnose
from opverify.oracle.judging.judge import judge
from opverify.service.candidates.local import open_candidate, parse_spec
from opverify.service.settings import Settings
from opverify.service.workers.gpu_host import GpuHost

EFFORT = int(os.environ.get("EFFORT", "1"))
"""Multiplies the number of generated cases, for a longer look than CI can afford."""
ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
SEEDS = ROOT / "fixtures" / "seeds"
NO_DRIVER = {"VK_ICD_FILENAMES": "/nonexistent.json", "VK_DRIVER_FILES": "/nonexistent.json"}
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="../shared is absent")


def f32(values):
    return np.array(values, np.float32)


def i64(values):
    return np.array(values, np.int64)


def noise(*shape, dtype="float32", seed=0):
    random = np.random.default_rng(seed)
    if np.dtype(dtype).kind in "iu":
        return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    return random.standard_normal(shape).astype(dtype)


def node(op, *inputs, opset=None, **attributes):
    return Case(op=op, opset=opset, inputs=list(inputs), attributes=attributes)


def right(case):
    """The oracle's first output, which the caller may change."""
    return resolve(case).answers()[0].rounded().copy()


def verdict_on(case, *outputs):
    return judge(resolve(case), [np.asarray(each) for each in outputs])


def causes_of(case, *outputs):
    """What the diagnosis says of outputs that must fail."""
    assert verdict_on(case, *outputs).status == "fail"
    return [finding.cause for finding in diagnose(resolve(case), [np.asarray(each) for each in outputs])]


@st.composite
def cases(draw, op, sizes=("small",), **only):
    """Hypothesis draws what `opverify hunt` does."""
    generator = CaseGenerator(op, lambda low, high: draw(st.integers(low, high)), only, draw(st.sampled_from(sizes)))
    try:
        return operators()[op].draw(generator)
    except Excluded:
        reject()


def eventually(condition, patience=120):
    """Waits for a true value and returns it. The patience only keeps a broken test from hanging."""
    deadline = time.monotonic() + patience
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return value


def opverify(*arguments, cwd=None, **environment):
    """Runs the command line in a new process."""
    command = [sys.executable, "-P", "-m", "opverify", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=os.environ | environment, check=False)


def candidate_named(text, **settings):
    """What `--with text` opens."""
    return open_candidate(parse_spec(str(text)), Settings(**settings), GpuHost(workers=1, timeout=60))


def write_cases(file, *given):
    file.write_text(native.write(given))
    return file


def example(expected, op, *inputs, opset=19, **attributes):
    """`expected` is a tuple of arrays, or the values of the only output."""
    case = node(op, *inputs, opset=opset, **attributes)
    if not isinstance(expected, tuple):
        expected = (np.array(expected, inputs[2 if op == "OneHot" else 0].dtype),)
    case.expected, case.output_count = [Tensor.from_numpy(each) for each in expected], len(expected)
    return case


def assert_refused(case, field, cause):
    with pytest.raises(InvalidCase) as refusal:
        resolve(case)
    assert refusal.value.field == field, refusal.value
    assert cause in refusal.value.cause, refusal.value
