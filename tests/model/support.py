import json
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import numpy_helper

from opverify.service.candidates.base import Candidate, Computed, NoOutputs
from opverify.service.cli import main, model
from opverify.service.cli.backends import Local
from opverify.service.cli.parser import make_parser
from opverify.service.cli.session import Session
from opverify.service.settings import Settings
from opverify.types.candidate import Problem


def saved(folder, text, opset=19, weights=None, **options):
    """A model in ONNX's text format. Each node is named after its first output."""
    header = f'<ir_version: 9, opset_import: ["" : {opset}, "com.microsoft" : 1, "own" : 1]>'
    proto = onnx.parser.parse_model(header + text)
    proto.graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in (weights or {}).items())
    for node in proto.graph.node:
        node.name = node.output[0]
    onnx.save(proto, folder / "model.onnx", **options)
    return folder / "model.onnx"


class Runtime(Candidate):
    """Rounds each exact result once. `kernels` replaces that for the operators or the nodes that it names."""

    name = "a runtime"

    def __init__(self, lacking=(), **kernels):
        self._lacking, self._kernels = lacking, kernels

    def compute(self, operator):
        case = operator.node.case
        outputs = [answer.rounded() for answer in operator.answers()]
        if case.op in self._lacking:
            return NoOutputs(Problem(status="unsupported", message="no kernel"))
        if kernel := self._kernels.get(case.name) or self._kernels.get(case.op):
            with np.errstate(all="ignore"):
                outputs[0] = np.asarray(kernel(outputs[0], *(each.numpy() for each in case.inputs if each)))
        return Computed(outputs)


@dataclass
class Outcome:
    status: int
    report: dict
    """What --json says about the whole model."""
    results: dict
    """The status of each result, by its name."""

    @property
    def verdict(self):
        return self.status, self.report["cause"], self.report.get("node", {}).get("name")


def check(file, *flags, on=None, folder=None):
    """Runs `opverify model`, on a candidate of this process if one is given."""
    folder = folder or file.parent
    report = folder / "report.json"
    report.unlink(missing_ok=True)
    arguments = list(map(str, ["model", file, "--json", report, "--out", folder / "found", *flags]))
    if on is None:
        status = main(arguments)
    else:
        settings, options = Settings(), make_parser().parse_args(arguments)
        status = model.run_in(options, nullcontext(Session(options, settings, on, Local(settings, False))))
    written = json.loads(report.read_text()) if report.exists() else {"model": {}, "results": []}
    return Outcome(status, written["model"], {each["name"]: each["status"] for each in written["results"]})
