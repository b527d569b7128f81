"""Judges each node on the inputs that the candidate really gave it, so that errors do not compound."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from opverify.errors import InvalidCase, OpverifyError
from opverify.oracle.core.operator import Operator, resolve
from opverify.oracle.judging.diagnosis.scanning import same
from opverify.service.candidates.sources import RuntimeSource, Source
from opverify.service.model.graph import Walk
from opverify.service.settings import Settings
from opverify.service.workers.pool import WorkerPool
from opverify.types.case import Case
from opverify.types.dtypes import Array, float_info, is_float
from opverify.types.run import Problem, Result, Submission
from opverify.types.tensor import Tensor, TensorType
from opverify.types.verdict import Finding

WHOLE_GRAPH = "whole graph"
Submit = Callable[[int, Submission], tuple[Result, list[Array] | None]]
# A graph has no derived bound. It is held to this many times the difference that rounding alone makes.
_NOISE_FACTOR = 32
_ULPS = 16


@dataclass
class Checked:
    result: Result
    case: Case | None


class ModelCheck:
    def __init__(self, model: onnx.ModelProto, inputs: dict[str, Array], source: Source, settings: Settings) -> None:
        self._model, self._inputs, self._source, self._limits = model, inputs, source, settings.limits
        self._stand_in = WorkerPool("opverify.service.model.stand_in:StandIn", 1, settings.case_timeout)
        self._walk = Walk(model, inputs)

    def nodes(self, prepare: Callable[[Case], Submission], submit: Submit) -> Iterator[Checked]:
        for position, node in self._walk:
            try:
                operator = resolve(self._walk.case(node), self._limits)
                submission = prepare(operator.node.case)
            except InvalidCase as problem:
                operator = None
                submission = Submission(problem=Problem(status="unsupported", message=f"not checked: {problem}"))
            submission.name, submission.op, submission.in_graph = node.name or node.output[0], node.op_type, True
            result, outputs = submit(position, submission)
            self._go_on(self._walk, node, operator, outputs)
            yield Checked(result, submission.case)

    def whole_graph(self, file: Path, submit: Submit) -> Iterator[Checked]:
        """After `nodes`: what the runtime gives for the graph in one piece, against what its nodes gave alone."""
        source = self._source
        if not (isinstance(source, RuntimeSource) and source.runs_models):
            return
        position, names = len(self._model.graph.node), [value.name for value in self._model.graph.output]
        try:
            fused = source.call("run_model", str(file), self._inputs, True)
        except OpverifyError as problem:
            failure = Problem(status="error", message=f"the graph does not run in one piece: {problem}"[:2000])
            yield Checked(submit(position, Submission(name=WHOLE_GRAPH, op=WHOLE_GRAPH, problem=failure))[0], None)
            return
        exact: dict[str, Any] | None = None
        for name, output in zip(names, fused, strict=True):
            alone = self._walk.values.get(name)
            if not isinstance(alone, np.ndarray):
                continue
            allowed = _rounding(alone)
            if _distance(output, alone) > allowed:
                exact = exact or self._oracle_chain()
                allowed += _NOISE_FACTOR * np.nan_to_num(_distance(exact.get(name, alone), alone), posinf=0)
            case = Case(op="Identity", inputs=[Tensor.from_numpy(alone)], atol=allowed)
            submission = Submission(
                case=case, outputs=[Tensor.from_numpy(output)], candidate=source.name, in_graph=True
            )
            submission.name, submission.op = f"{WHOLE_GRAPH}: {name}", WHOLE_GRAPH
            if _distance(output, alone) > allowed:
                submission.faults = [self._blame(source, file, names.index(name), alone, allowed)]
            yield Checked(submit(position, submission)[0], None)
            position += 1

    def close(self) -> None:
        self._stand_in.close()

    def _blame(self, source: RuntimeSource, file: Path, output: int, alone: Array, allowed: float) -> Finding:
        with suppress(OpverifyError):
            if _distance(source.call("run_model", str(file), self._inputs, False)[output], alone) <= allowed:
                detail = "the graph agrees with its nodes once the runtime's fusions and other optimisations are off"
                return Finding(cause="graph_optimisation", detail=detail)
        return Finding(cause="graph_execution", detail="the graph differs from its nodes even without optimisations")

    def _oracle_chain(self) -> dict[str, Any]:
        """The graph's outputs with the oracle at every node."""
        walk = Walk(self._model, self._inputs)
        for _, node in walk:
            operator = None
            with suppress(InvalidCase):
                operator = resolve(walk.case(node), self._limits)
            self._go_on(walk, node, operator, None)
        return walk.values

    def _go_on(self, walk: Walk, node: onnx.NodeProto, operator: Operator | None, outputs: list[Array] | None) -> None:
        """With the candidate's outputs, wrong or not, unless there are none that later nodes could take."""
        with suppress(OpverifyError):
            if operator is None:
                computed = self._stand_in.call("compute", *walk.alone(node))
                walk.values |= dict(zip(filter(None, node.output), computed, strict=False))
            elif outputs is not None and list(map(str, map(TensorType.of, outputs))) == list(
                map(str, operator.outputs)
            ):
                walk.keep(node, outputs)
            else:
                walk.keep(node, [answer.rounded() for answer in operator.answers()])


def _rounding(array: Array) -> float:
    if not is_float(array.dtype.name):
        return 0.0
    wide = np.abs(array.astype(np.float64))
    return _ULPS * float(float_info(array.dtype.name).eps) * float(wide.max(initial=0, where=np.isfinite(wide)))


def _distance(first: Array, second: Array) -> float:
    """The largest difference; infinite if the shapes, or the places that are not finite, differ."""
    if first.shape != second.shape:
        return np.inf
    with np.errstate(invalid="ignore"):
        gaps = np.abs(first.astype(np.float64) - second.astype(np.float64))
    return float(np.where(same(first, second), 0, np.nan_to_num(gaps, nan=np.inf, posinf=np.inf)).max(initial=0))
