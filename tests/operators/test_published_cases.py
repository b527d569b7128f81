"""The oracle and the kernels on other people's tests: ONNX's node tests, and the shared files."""

import warnings
from functools import cache

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases

from opverify import NotCovered
from opverify.formats import collect
from opverify.run import Submission
from oracle.operator import operators
from tests.known import expected_status
from tests.support import SHARED, needs_shared


@cache
def node_tests():
    with warnings.catch_warnings(action="ignore"):
        return [case for case in collect_testcases(None) if len(case.model.graph.node) == 1]


def write_folder(test, folder):
    """As `onnx.backend.test` does. False if it has something other than tensors."""
    ((inputs, outputs),) = test.data_sets
    if not all(isinstance(each, np.ndarray | np.generic | onnx.TensorProto) for each in [*inputs, *outputs]):
        return False
    (folder / "test_data_set_0").mkdir(parents=True)
    onnx.save(test.model, folder / "model.onnx")
    for role, values in (("input", inputs), ("output", outputs)):
        for position, value in enumerate(values):
            tensor = value if isinstance(value, onnx.TensorProto) else onnx.numpy_helper.from_array(np.asarray(value))
            onnx.save_tensor(tensor, folder / "test_data_set_0" / f"{role}_{position}.pb")
    return True


def surprises(engine, entries):
    """`verify` first holds each case's own expected values to the oracle."""
    found = {}
    for entry in entries:
        if isinstance(entry.case, NotCovered):
            continue
        assert not isinstance(entry.case, Exception), entry
        verdict = engine.evaluate(entry.case, Submission()).verdict
        if verdict.status != expected_status(entry.name):
            found[entry.name] = verdict.status, verdict.message
    return found


@pytest.mark.parametrize("op", operators())
def test_node_tests(op, engine, tmp_path):
    tests = [
        test for test in node_tests() if (test.model.graph.node[0].op_type, test.model.graph.node[0].domain) == (op, "")
    ]
    written = sum(write_folder(test, tmp_path / test.name) for test in tests)
    entries = collect([tmp_path]).entries
    assert len(entries) == written
    assert surprises(engine, entries) == {}


@needs_shared
@pytest.mark.parametrize("name", ["known-faults.json", "ort-web-ops"])
def test_shared_cases(name, engine):
    entries = [entry for entry in collect([SHARED / name]).entries if entry.op in operators()]
    assert len(entries) > 10
    assert surprises(engine, entries) == {}
