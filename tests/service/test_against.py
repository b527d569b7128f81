"""--against, on two Python functions. tests/browser compares two builds of onnxruntime-web."""

import pytest

from opverify import load_cases
from opverify.service.cli import main
from tests.browser.support import named, quantised_model, run
from tests.support import node, noise, write_cases

# Both get a Neg of rank 3 wrong. The old one also fails at rank 1, and the new one at rank 2.
VERSIONS = """
import numpy as np
def compute(wrong_rank, wrong_op, x, rest, op):
    if op == "Neg":
        return -x + (x.ndim in (wrong_rank, 3))
    if op == "MatMul":
        return x @ rest[0] + (op == wrong_op)
    if op == "Gather":
        return x[rest[0]] + (op == wrong_op)
    raise NotImplementedError
def old(x, *rest, op, **_):
    return compute(1, "Gather", x, rest, op)
def new(x, *rest, op, **_):
    return compute(2, "MatMul", x, rest, op)
"""


@pytest.fixture
def versions(tmp_path):
    (file := tmp_path / "versions.py").write_text(VERSIONS)
    return ["--with", f"python:{file}:new", "--against", f"python:{file}:old"]


def changed(report, kind):
    return [each["after"]["name"] for each in report["changes"][kind]]


@pytest.mark.parametrize(("ranks", "status"), [((1, 2, 3, 4), 1), ((1, 3, 4), 0)])
def test_check_fails_only_on_a_regression(ranks, status, versions, tmp_path):
    cases = write_cases(tmp_path / "cases.json", *(named(f"rank {n}", node("Neg", noise(*[2] * n))) for n in ranks))
    found, report = run(tmp_path, "check", cases, *versions)
    assert (found, changed(report, "newly_failing")) == (status, ["rank 2"] * status)
    assert (changed(report, "fixed"), changed(report, "still_failing")) == (["rank 1"], ["rank 3"])


def test_a_hunt_shrinks_what_is_broken_and_what_is_fixed(versions, tmp_path):
    flags = ["--only", "dtype=float32", "--only", "size=small", "--cases", 40, "--seconds", 600]
    status, report = run(tmp_path, "hunt", "Neg", *flags, *versions)

    def ranks(kind):
        files = (tmp_path / "found").glob(f"Neg-{kind}-*/case.json")
        return {len(case.inputs[0].shape) for file in files for case in load_cases(file)}

    assert (status, ranks("broken"), ranks("fixed")) == (1, {2}, {1})
    assert all(name.startswith("broken") for name in changed(report, "newly_failing"))
    assert changed(report, "fixed")


def test_a_model_names_the_nodes_that_have_changed(versions, tmp_path, capsys):
    status, _ = run(tmp_path, "model", quantised_model(tmp_path / "model.onnx"), "--rank", 0, *versions)
    printed = " ".join(capsys.readouterr().out.split())
    assert status == 1
    assert "also wrong: MatMul product 1" in printed
    assert "broken since: MatMul product 0, MatMul product 1 fixed since: Gather look up" in printed


def test_it_does_not_go_with_a_baseline(versions, capsys):
    assert main(["check", "--baseline", "report.json", *versions]) == 2
    assert "give only one" in capsys.readouterr().err
