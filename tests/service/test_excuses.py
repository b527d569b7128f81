"""--excuse, and how summaries count `ambiguous` results."""

import json

import onnx
import pytest

from opverify import load_cases
from opverify.formats.onnx_model import to_model
from opverify.oracle.core.operator import resolve
from opverify.service.cli import main
from opverify.service.cli.terminal import Terminal
from opverify.service.reports.report import Report
from opverify.types.run import Result
from tests.support import f32, node, write_cases


@pytest.fixture(autouse=True)
def kernels(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "kernel.py").write_text(
        "import numpy as np\ndef pool(x): return np.nanmax(x, 2, keepdims=True)\ndef off(x): return x * 0 - 5"
    )


def test_an_excuse_is_added_to_those_of_the_case(tmp_path, capsys):
    case = node("GlobalMaxPool", f32([[[1, "nan"]]])).model_copy(update={"readings": []})
    command = ["check", str(write_cases(tmp_path / "nan.json", case)), "--with", "python:kernel.py:pool"]
    assert main(command) == 1
    assert main([*command, "--excuse", "nan_ignored", "--excuse", "flush_subnormals"]) == 0
    assert "ambiguous, nan_ignored: 1 of the cases" in capsys.readouterr().out
    write_cases(tmp_path / "nan.json", case.model_copy(update={"excused": ["nan_ignored"]}))
    assert main([*command, "--excuse", "flush_subnormals"]) == 0


def test_an_unknown_reading_is_refused_with_the_known_ones(capsys):
    assert main(["check", "--excuse", "anything"]) == 2
    assert "flush_subnormals" in capsys.readouterr().err


@pytest.mark.parametrize("command", [["hunt", "Abs", "--cases", "5", "--seconds", "5"], ["model", "abs.onnx"]])
def test_an_exported_case_carries_the_excuse(command, tmp_path):
    case = node("Abs", f32([1, 2]))
    onnx.save(to_model(case, {}, resolve(case).outputs), "abs.onnx")
    assert main([*command, "--with", "python:kernel.py:off", "--excuse", "nan_ignored", "--out", "found"]) == 1
    assert {load_cases(file)[0].excused[0] for file in tmp_path.glob("found/*/case.json")} == {"nan_ignored"}


def test_summaries_count_ambiguous_results_by_reading(capsys):
    outcomes = [("ambiguous", ["a", "b"], 0.01), ("ambiguous", ["b"], 0.002), ("fail", ["b"], 9.0)]
    results = [
        Result(position=n, name=f"n{n}", op="Abs", status=status, readings=readings, relative_error=error)
        for n, (status, readings, error) in enumerate(outcomes)
    ]
    report = Report(results, strict=False)
    assert json.loads(report.json())["ambiguous"] == [
        {"reading": "b", "count": 2, "largest_relative_error": 0.01},
        {"reading": "a", "count": 1, "largest_relative_error": 0.01},
    ]
    assert "| b | 2 | 0.01 |" in report.markdown()
    Terminal().summarise(report)
    assert "ambiguous, b: 2 of the cases; largest relative error 0.01" in capsys.readouterr().out
