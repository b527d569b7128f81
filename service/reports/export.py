"""Writes a failing case in every format, with a bug report."""

import re
import shlex
from pathlib import Path

from opverify.errors import Unsupported
from opverify.formats import onnx_folder, ort_web
from opverify.formats.onnx_model import fed_inputs, to_model
from opverify.oracle.core.operator import resolve
from opverify.service.reports.report import explanation
from opverify.service.reports.templating import TEMPLATES
from opverify.types.case import Case
from opverify.types.run import Result
from opverify.types.tensor import Tensor
from opverify.version import __version__

_MOST_ELEMENTS_SHOWN = 64
_LONGEST_FOLDER_NAME = 100


def export_case(folder: Path, case: Case, result: Result, spec: str | None) -> None:
    """`spec` is what `--with` was given. If an exact twin of the case failed, the twin is written in its place."""
    operator = resolve(case)
    if result.twin is not None and (twins := operator.twins()):
        case = twins.twin(result.twin)
        operator = resolve(case)
    expected = [Tensor.from_numpy(answer.rounded()) for answer in operator.answers()]
    folder.mkdir(parents=True)
    # Without `expected`, which would take a side on the readings and so change the verdict.
    (folder / "case.json").write_text(case.model_dump_json(exclude_defaults=True) + "\n", encoding="utf-8")
    model = to_model(case, operator.node.attributes, operator.outputs)
    onnx_folder.write(folder / "onnx", model, list(fed_inputs(case).values()), expected)
    why_no_jsonc = None
    try:
        (folder / "case.jsonc").write_text(ort_web.write(case, model, expected), encoding="utf-8")
    except Unsupported as refusal:
        why_no_jsonc = str(refusal)
    report = TEMPLATES.get_template("bug.md").render(
        case=case,
        result=result,
        lines=explanation(result),
        names=[formal.name for formal in operator.node.schema.inputs],
        expected=expected,
        why_no_jsonc=why_no_jsonc,
        command=shlex.join(["opverify", "check", str(folder / "case.json"), *(["--with", spec] if spec else [])]),
        shown=_shown,
        version=__version__,
    )
    (folder / "report.md").write_text(report, encoding="utf-8")


def _shown(tensor: Tensor) -> str:
    if tensor.size > _MOST_ELEMENTS_SHOWN:
        return str(tensor)
    return f"{tensor} = {', '.join(map(str, tensor.numpy().ravel()))}"


def free_folder(parent: Path, name: str) -> Path:
    """A folder for `name` that does not exist yet, so that no earlier finding is overwritten."""
    safe = re.sub(r"[^A-Za-z0-9_-]+", "-", name).strip("-")[:_LONGEST_FOLDER_NAME] or "case"
    folder, number = parent / safe, 1
    while folder.exists():
        number += 1
        folder = parent / f"{safe}-{number}"
    return folder
