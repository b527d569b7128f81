"""Judges each node on the inputs that the candidate really gave it, so that errors do not compound."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from opverify.errors import InvalidCase, NotCovered, OpverifyError
from opverify.oracle.core.operator import Operator, resolve
from opverify.oracle.judging.diagnosis.scanning import same
from opverify.service.candidates.base import Candidate
from opverify.service.candidates.onnxruntime import OnnxRuntime
from opverify.service.model.graph import Walk
from opverify.service.settings import Settings
from opverify.service.workers.pool import WorkerPool
from opverify.types.candidate import OutputsSpec, Problem, ProblemSpec
from opverify.types.case import Case
from opverify.types.dtypes import Array, float_info, is_float
from opverify.types.request import Submission
from opverify.types.run import Result
from opverify.types.tensor import Tensor, TensorType
from opverify.types.verdict import Finding

WHOLE_GRAPH = "whole graph"
Submit = Callable[[int, Submission], tuple[Result, list[Array] | None]]
# A graph has no derived bound. It may differ from its nodes by this many steps of its largest value, plus this many
# times the difference that the nodes' own rounding makes.
_ULPS = 16
_NOISE_FACTOR = 32
_LONGEST_MESSAGE = 2000
_STAND_IN = "opverify.service.model.stand_in:StandIn"


class ModelCheck:
    def __init__(
        self, model: onnx.ModelProto, inputs: dict[str, Array], candidate: Candidate, settings: Settings
    ) -> None:
        self._model, self._inputs, self._candidate, self._limits = model, inputs, candidate, settings.limits
        self._stand_in = WorkerPool(_STAND_IN, size=1, timeout=settings.case_timeout)
        self._walk = Walk(model, inputs)

    def nodes(self, prepare: Callable[[Case], Submission], submit: Submit) -> Iterator[tuple[Result, Case | None]]:
        """Each node's result, and its case if it can be written as one."""
        for position, node in self._walk:
            try:
                operator = resolve(self._walk.case(node), self._limits)
                submission = prepare(operator.node.case)
            except InvalidCase as refusal:
                operator = None
                problem = Problem(status="unsupported", message=f"not checked: {refusal}", code=NotCovered.code)
                submission = Submission(candidate=ProblemSpec(problem=problem))
            submission.name, submission.op, submission.in_graph = node.name or node.output[0], node.op_type, True
            result, outputs = submit(position, submission)
            self._pass_on(self._walk, node, operator, outputs)
            yield result, submission.case

    def whole_graph(self, file: Path, submit: Submit) -> Iterator[Result]:
        """After `nodes`: what ONNX Runtime gives for the graph in one piece, against what its nodes gave alone."""
        if isinstance(self._candidate, OnnxRuntime):
            submissions = self._graph_submissions(self._candidate, file)
            for position, submission in enumerate(submissions, start=len(self._model.graph.node)):
                result, _ = submit(position, submission)
                yield result

    def close(self) -> None:
        self._stand_in.close()

    def _graph_submissions(self, runtime: OnnxRuntime, file: Path) -> Iterator[Submission]:
        """For each output, an Identity case whose input is the node-by-node value and whose output is the graph's."""
        try:
            graph_outputs = runtime.run_model(file, self._inputs, optimise=True)
        except OpverifyError as failure:
            message = f"the graph does not run in one piece: {failure}"[:_LONGEST_MESSAGE]
            spec = ProblemSpec(problem=Problem(status="error", message=message))
            yield Submission(candidate=spec, name=WHOLE_GRAPH, op=WHOLE_GRAPH)
            return
        for index, (declared, output) in enumerate(zip(self._model.graph.output, graph_outputs, strict=True)):
            by_nodes = self._walk.values.get(declared.name)
            if not isinstance(by_nodes, np.ndarray):
                continue
            distance, allowed = _distance(output, by_nodes), _rounding(by_nodes)
            if distance > allowed:
                noise = _distance(self._oracle_values.get(declared.name, by_nodes), by_nodes)
                allowed += _NOISE_FACTOR * np.nan_to_num(noise, posinf=0)
            faults = [self._blame(runtime, file, index, by_nodes, allowed)] if distance > allowed else []
            yield Submission(
                case=Case(op="Identity", inputs=[Tensor.from_numpy(by_nodes)], atol=allowed),
                candidate=OutputsSpec(outputs=[Tensor.from_numpy(output)], name=runtime.name, faults=faults),
                name=f"{WHOLE_GRAPH}: {declared.name}",
                op=WHOLE_GRAPH,
                in_graph=True,
            )

    def _blame(self, runtime: OnnxRuntime, file: Path, index: int, by_nodes: Array, allowed: float) -> Finding:
        with suppress(OpverifyError):
            unoptimised = runtime.run_model(file, self._inputs, optimise=False)[index]
            if _distance(unoptimised, by_nodes) <= allowed:
                detail = "the graph agrees with its nodes once the runtime's fusions and other optimisations are off"
                return Finding(cause="graph_optimisation", detail=detail)
        return Finding(cause="graph_execution", detail="the graph differs from its nodes even without optimisations")

    @cached_property
    def _oracle_values(self) -> dict[str, Any]:
        """The graph's outputs with the oracle at every node."""
        walk = Walk(self._model, self._inputs)
        for _, node in walk:
            operator = None
            with suppress(InvalidCase):
                operator = resolve(walk.case(node), self._limits)
            self._pass_on(walk, node, operator, None)
        return walk.values

    def _pass_on(
        self, walk: Walk, node: onnx.NodeProto, operator: Operator | None, outputs: list[Array] | None
    ) -> None:
        """Gives later nodes the candidate's outputs, wrong or not, or a substitute if those do not fit."""
        with suppress(OpverifyError):
            if operator is None:
                computed = self._stand_in.call("compute", *walk.one_node_model(node))
                walk.values |= dict(zip(filter(None, node.output), computed, strict=False))
            elif outputs is not None and _have_types(outputs, operator.outputs):
                walk.keep(node, outputs)
            else:
                walk.keep(node, [answer.rounded() for answer in operator.answers()])


def _have_types(arrays: list[Array], types: Sequence[TensorType]) -> bool:
    return [(each.dtype.name, each.shape) for each in arrays] == [(each.dtype, tuple(each.shape)) for each in types]


def _rounding(array: Array) -> float:
    """A few steps of the dtype at the array's largest finite value."""
    if not is_float(array.dtype.name):
        return 0.0
    wide = np.abs(array.astype(np.float64))
    largest = float(wide.max(initial=0, where=np.isfinite(wide)))
    return _ULPS * float(float_info(array.dtype.name).eps) * largest


def _distance(first: Array, second: Array) -> float:
    """The largest difference; infinite if the shapes, or the places that are not finite, differ."""
    if first.shape != second.shape:
        return np.inf
    with np.errstate(invalid="ignore"):
        gaps = np.abs(first.astype(np.float64) - second.astype(np.float64))
    gaps = np.nan_to_num(gaps, nan=np.inf, posinf=np.inf)
    return float(np.where(same(first, second), 0, gaps).max(initial=0))
