"""opverify hunt."""

import json
import time

import pytest

from benchmarks.faults import is_named, judge_of
from benchmarks.planted import STARTER_FAULTS
from opverify import InvalidCase, Verdict
from opverify.service.cli import main
from opverify.service.hunt.hunt import Plan, hunt
from opverify.service.hunt.search import Search

TWO_BUGS = """
import numpy as np
def pool(x):
    if x.dtype != np.float32:
        raise NotImplementedError("float32 only")
    planes = x.reshape(*x.shape[:2], int(np.prod(x.shape[2:])))
    if planes.shape[2] > 16:
        return planes[..., :16].max(2).reshape(x.shape[:2] + (1,) * (x.ndim - 2))
    return planes.max(2, initial=0).reshape(x.shape[:2] + (1,) * (x.ndim - 2))
"""


def drawn(op, count, seed=0, judge=lambda case: Verdict(status="pass"), **only):
    return [attempt.case for attempt in Search(op, only, seed, judge).attempts(time.monotonic() + 600, count)]


def test_failures_are_grouped_shrunk_written_and_reproducible(tmp_path):
    (tmp_path / "bugs.py").write_text(TWO_BUGS)
    candidate, out = f"python:{tmp_path}/bugs.py:pool", tmp_path / "found"
    flags = [
        "--with",
        candidate,
        "--cases",
        "120",
        "--seconds",
        "600",
        "--only",
        "values=ramp,negative",
        "--out",
        str(out),
    ]
    assert main(["hunt", "GlobalMaxPool", *flags, "--json", str(tmp_path / "report.json")]) == 1
    names = [result["name"] for result in json.loads((tmp_path / "report.json").read_text())["results"]]
    assert sorted(names) == ["elements_left_out", "finite_start_value"]
    for name, most in (("finite_start_value", 1), ("elements_left_out", 32)):
        folder = out / f"GlobalMaxPool-{name}"
        assert len(json.loads((folder / "case.json").read_text())["inputs"][0]["values"]) <= most
        assert name in (folder / "report.md").read_text()
        assert main(["check", str(folder), "--with", candidate, "--json", str(tmp_path / "again.json")]) == 1
        assert json.loads((tmp_path / "again.json").read_text())["counts"] == {"fail": 3}
        assert main(["check", str(folder)]) == 0


@pytest.mark.parametrize("fault", STARTER_FAULTS[::9], ids=lambda fault: fault.name)
def test_a_sample_of_the_planted_faults(fault, engine, tmp_path):
    judge, plan = judge_of(fault, tmp_path / "kernel", engine)
    plan.seconds, plan.cases = 600, 2000
    outcome = hunt(plan, judge)
    assert outcome.statuses["fail"]
    assert fault.cause is None or is_named(fault, outcome)


def test_every_planted_fault_changes_its_kernel(tmp_path):
    assert len(STARTER_FAULTS) >= 60
    for number, fault in enumerate(STARTER_FAULTS):
        assert any(fault.edits[-1] in file.read_text() for file in fault.plant(tmp_path / str(number)).iterdir())


def test_a_seed_fixes_the_cases():
    assert drawn("Resize", 30, 1) == drawn("Resize", 30, 1) != drawn("Resize", 30, 2)


def test_cases_reach_where_kernels_break():
    inputs = [case.inputs[0] for case in drawn("Pad", 701)]
    assert any(0 in x.shape for x in inputs)
    assert any(x.dtype == "float16" and max(x.shape) > 2048 for x in inputs)
    assert any(x.size > 65535 * 64 for x in inputs)


def test_restrictions_hold_and_a_misspelt_one_is_refused():
    found = drawn("Resize", 50, dtype=["float16"], rank=["4"], mode=["cubic"])
    assert {(case.inputs[0].dtype, len(case.inputs[0].shape), case.attributes["mode"]) for case in found} == {
        ("float16", 4, "cubic")
    }
    for only, message in (
        ({"dtyp": ["float16"]}, "did you mean 'dtype'"),
        ({"mode": ["bilinear"]}, "did you mean 'linear'"),
    ):
        with pytest.raises(InvalidCase, match=message):
            hunt(Plan("Resize", only=only), pytest.fail)


def test_it_steers_away_from_what_is_always_refused():
    def only_nearest(case):
        return Verdict(status="pass" if case.attributes["mode"] == "nearest" else "unsupported")

    assert sum(case.attributes["mode"] == "nearest" for case in drawn("Resize", 290, judge=only_nearest)[190:]) > 80


def test_a_candidate_that_refuses_everything_has_not_passed(tmp_path):
    (tmp_path / "none.py").write_text("def f(*inputs, **attributes): raise NotImplementedError")
    assert main(["hunt", "Pad", "--with", f"python:{tmp_path}/none.py:f", "--cases", "5"]) == 1


def test_a_hunt_ends_when_it_is_out_of_data(on_kernels):
    seen = []
    plan = Plan("Relu", seconds=600, only={"size": ["small"]}, is_out_of_data=lambda: len(seen) == 3)
    assert hunt(plan, on_kernels, seen.append).statuses.total() == 3
