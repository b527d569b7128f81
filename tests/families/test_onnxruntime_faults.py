"""The page of ONNX Runtime's faults has a row for each of its cases, and its CPU column is true."""

from opverify import load_cases
from tests.support import ROOT

PAGE = ROOT / "docs" / "onnxruntime-faults.md"


def cell(verdict):
    if verdict.status == "ambiguous":
        return ", ".join(f"`{reading}`" for reading in verdict.readings)
    return {"fail": "**fail**", "unsupported": "refused"}.get(verdict.status, verdict.status)


def test_the_cpu_column_is_what_the_cases_give(on_onnxruntime):
    rows = [line.removeprefix("| ").split(" | ") for line in PAGE.read_text().splitlines() if line.startswith("| ")]
    listed = {f"{op}: {words}": cpu for op, words, cpu, *_ in rows if op != "operator"}
    assert listed
    assert listed == {case.name: cell(on_onnxruntime(case)) for case in load_cases(PAGE.with_suffix(".json"))}
