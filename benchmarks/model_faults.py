"""Plants a fault in one node of a real model, and sees which node is blamed: python -m benchmarks.model_faults FOLDER

Each fault is at a node whose shapes wake it. ONNX Runtime's CPU provider runs all other nodes.
FOLDER is as for benchmarks.models, and holds smollm2_q4.onnx.
"""

import json
import os
import sys
import tempfile
from argparse import ArgumentParser
from contextlib import nullcontext, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.measure import header, row
from benchmarks.model_zoo import model_file
from benchmarks.planted import NUMPY_FAULTS
from opverify.client.callables import call
from opverify.oracle.core.operator import Operator
from opverify.service.candidates.base import Candidate, Computed, NoOutputs
from opverify.service.cli.model import run_in
from opverify.service.cli.parser import make_parser
from opverify.service.cli.session import open_session
from opverify.service.model.graphs import all_nodes
from opverify.service.model.stored import read_graph
from opverify.service.reports.model import percent
from opverify.types.model import ModelReport

F32, F16 = "float32", "float16"


@dataclass(frozen=True)
class Planting:
    model: str
    op: str
    number: int
    """Which of the model's nodes of that operator."""
    dtype: str
    fault: str
    """Its name in benchmarks.planted."""


PLANTINGS = [
    Planting("minilm", "MatMul", 22, F32, "tiles are staged in float16"),
    Planting("minilm", "MatMul", 47, F32, "the loop for 768 terms and more ends one early"),
    Planting("minilm", "ReduceMean", 11, F32, "the divisor is n - 1"),
    Planting("minilm", "Softmax", 3, F32, "1e-4 guards the division"),
    Planting("minilm_fp16", "MatMul", 23, F16, "the loop for 768 terms and more ends one early"),
    Planting("minilm_fp16", "MatMul", 15, F16, "the packed path swaps the halves of a word"),
    Planting("minilm_q4f16", "MatMulNBits", 25, F16, "the default zero point is one low"),
    Planting("minilm_q8", "MatMulInteger", 20, "", "weights lack their sign extension"),
    Planting("minilm_q8", "DequantizeLinear", 0, F32, "the result passes through float16"),
    Planting("minilm_fused", "SkipLayerNormalization", 7, F32, "the bias is forgotten"),
    Planting("minilm_fused", "MatMul", 5, F32, "offsets into B have 16 bits"),
    Planting("minilm_if", "Softmax", 2, F32, "exp2 lacks its factor"),
    Planting("smollm2_q4", "GroupQueryAttention", 17, F16, "a query sees the next key too"),
    Planting("smollm2_q4", "GroupQueryAttention", 5, F16, "rotary positions ignore the past"),
    Planting("smollm2_q4", "GroupQueryAttention", 28, F16, "key heads are dealt out in turn"),
    Planting("smollm2_q4", "SkipSimplifiedLayerNormalization", 40, F16, "the squares are taken in float16"),
    Planting("piper", "Conv", 110, F32, "reads are clamped to the edge"),
    Planting("piper", "ConvTranspose", 1, F32, "the kernel is flipped"),
    Planting("kokoro", "LayerNormalization", 12, F32, "the loop for 768 terms and more ends one early"),
    Planting("kokoro", "Conv", 60, F32, "the bias is indexed within a vec4"),
]


class WithFault(Candidate):
    def __init__(self, runtime: Candidate, planting: Planting, node: str) -> None:
        self._runtime, self._node, self.name = runtime, node, runtime.name
        named = (each for each in NUMPY_FAULTS if each.name == planting.fault and each.op.endswith(planting.op))
        self._fault = next(each for each in named if planting.dtype in each.dtype)
        self.is_awake = False
        """Whether the fault has changed any output."""

    def compute(self, operator: Operator) -> Computed | NoOutputs:
        case = operator.node.case
        if _without_turn(case.name or "") == self._node:
            # The planted kernels take no empty tensor, and an empty cache is as good as none.
            case = case.model_copy(update={"inputs": [each if each and each.size else None for each in case.inputs]})
            faulty, honest = (call(self._fault.function(each), case, len(operator.outputs)) for each in (True, False))
            self.is_awake |= not all(map(np.array_equal, faulty, honest))
            return Computed(faulty)
        return self._runtime.compute(operator)


def _without_turn(name: str) -> str:
    return name.partition(" (")[0]


def traced(planting: Planting, folder: Path) -> tuple[bool, int, ModelReport]:
    """Whether that node and no other is found wrong, the exit status, and the report."""
    file = model_file(planting.model, folder)
    node = [each for _, each in all_nodes(read_graph(file).graph) if each.op_type == planting.op][planting.number]
    with tempfile.TemporaryDirectory() as scratch, Path(os.devnull).open("w") as nowhere, redirect_stdout(nowhere):
        written = Path(scratch, "report.json")
        flags = ["--with", "onnxruntime:cpu", "--rank", "0", "--no-store", "--json", str(written), "--out", scratch]
        with open_session(make_parser().parse_args(["model", str(file), *flags])) as session:
            session.candidate = candidate = WithFault(session.candidate, planting, node.name)
            status = run_in(session.options, nullcontext(session))
        assert candidate.is_awake, f"the fault changes nothing at {node.name}"
        saved = json.loads(written.read_text())
    report = ModelReport.model_validate(saved["model"])
    failed = {_without_turn(each["name"]) for each in saved["results"][:-1] if each["status"] in ("fail", "error")}
    is_blamed = report.node is not None and _without_turn(report.node.name) == node.name
    for each in sorted(failed - {node.name}):
        print(f"{each} fails too", file=sys.stderr)
    return is_blamed and failed == {node.name}, status, report


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("numbers", nargs="*", type=int, default=range(len(PLANTINGS)), help="of the faults to plant")
    options = parser.parse_args()
    header("model", "node", "fault", "traced", "exit", "cause", "final error")
    for planting in (PLANTINGS[number] for number in options.numbers):
        is_traced, status, report = traced(planting, options.folder)
        error, node = percent(report.outputs[0].relative_error), f"{planting.op} {planting.number}"
        row(planting.model, node, planting.fault, "yes" if is_traced else "NO", status, report.cause, error)


if __name__ == "__main__":
    main()
