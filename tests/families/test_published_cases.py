"""The oracle and the kernels on other people's tests: ONNX's node tests, and the shared files."""

import onnx
import pytest

from benchmarks.node_tests import write_node_tests
from opverify import NotCovered
from opverify.formats import collect
from opverify.oracle.core.operator import operators
from opverify.types.request import Submission
from tests.known import expected_status
from tests.support import SHARED, needs_shared


def surprises(engine, entries):
    """`verify` first holds each case's own expected values to the oracle."""
    covered = [entry for entry in entries if not isinstance(entry.case, NotCovered)]
    assert covered, "there is nothing to compare"
    found = {}
    for entry in covered:
        assert not isinstance(entry.case, Exception), entry
        verdict = engine.evaluate(Submission(case=entry.case)).verdict
        is_excused = verdict.status == "ambiguous" and set(verdict.readings) <= set(entry.case.excused)
        if ("pass" if is_excused else verdict.status) != expected_status(entry.name):
            found[entry.name] = verdict.status, verdict.message
    return found


@pytest.mark.parametrize("op", [op for op in operators() if onnx.defs.has(op)])
def test_node_tests(op, engine, tmp_path):
    written = write_node_tests(op, tmp_path)
    entries = collect([tmp_path]).entries
    assert len(entries) == written
    assert surprises(engine, entries) == {}


NOT_COVERED = {
    "ImageScaler": "ONNX removed this experimental operator",
    "com.ms.internal.nhwc.BatchNormalization": "the domain is private to ONNX Runtime's optimiser",
    "com.ms.internal.nhwc.Conv": "the domain is private to ONNX Runtime's optimiser",
}


@needs_shared
@pytest.mark.parametrize("name", ["known-faults.json", "ort-web-ops", "hf-cases"])
def test_shared_cases(name, engine):
    entries = [entry for entry in collect([SHARED / name]).entries if entry.op not in NOT_COVERED]
    assert len(entries) > 10
    assert [entry for entry in entries if isinstance(entry.case, Exception)] == []
    assert surprises(engine, entries) == {}
