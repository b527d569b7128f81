"""What is worked out from a stored result on demand: its outline, and the request that replays it."""

from contextlib import suppress
from typing import Any

from opverify.errors import InvalidCase
from opverify.oracle.core.operator import resolve
from opverify.oracle.core.readings import parse_readings
from opverify.service.runs.store import NotFound, Store
from opverify.service.verification.engine import Engine
from opverify.types.candidate import OutputsSpec, Problem, ProblemSpec
from opverify.types.program import Program
from opverify.types.request import VerifyRequest
from opverify.types.run import ResultDetail
from opverify.types.tensor import Tensor
from opverify.types.verdict import Finding

_SHOWN_ELEMENTS = 16


def describe(store: Store, engine: Engine, run: str, position: int) -> ResultDetail:
    detail = store.detail(run, position)
    with suppress(NotFound, InvalidCase):
        case = store.case(run, position)
        detail.spec = case.model_dump(mode="json", exclude_defaults=True, exclude={"inputs", "expected"})
        detail.spec["inputs"] = [None if each is None else _outline(each) for each in case.inputs]
        operator = resolve(case, engine.settings.limits)
        detail.spec["input_names"] = [formal.name for formal in operator.node.schema.inputs]
        detail.spec["output_names"] = case.output_names or [formal.name for formal in operator.node.schema.outputs]
        detail.output_types = operator.under(parse_readings(detail.readings, "readings")).outputs
        if _has_every_diff(detail):
            # Where the operator leaves a choice of shapes, the answer follows the candidate's.
            detail.output_types = detail.actual_types or detail.output_types
    return detail


def _outline(tensor: Tensor) -> dict[str, Any]:
    """The tensor, with its elements only if they are few."""
    outline: dict[str, Any] = {"dtype": tensor.dtype, "shape": tensor.shape}
    if tensor.generate is not None:
        return outline | {"generate": {"kind": tensor.generate.kind}}
    return tensor.model_dump() if tensor.size <= _SHOWN_ELEMENTS else outline


def replay_request(store: Store, engine: Engine, run: str, position: int) -> VerifyRequest:
    detail = store.detail(run, position)
    request = VerifyRequest(**dict(store.case(run, position)))
    if detail.origin != "outputs":
        request.device = detail.adapter.id if detail.adapter else None
        if detail.origin == "program" and (program := store.part(run, position, "program")):
            request.program = Program.model_validate_json(program)
        elif detail.origin == "program":
            # With no candidate, the built-in kernels would be judged in the place of the user's.
            request.candidate, request.device = _reported_problem(detail), None
    elif detail.has_outputs:
        # Outputs that equal the oracle's are not stored.
        outputs = store.outputs(run, position) or _oracle_outputs(engine, request)
        if faults := _reported_faults(detail):
            request.candidate = OutputsSpec(outputs=outputs, faults=faults)
        else:
            request.outputs = outputs
    else:
        request.candidate = _reported_problem(detail)
    return request


def _oracle_outputs(engine: Engine, request: VerifyRequest) -> list[Tensor]:
    with engine.resolved(request) as operator:
        return [Tensor.from_numpy(answer.rounded()) for answer in operator.answers()]


def _reported_problem(detail: ResultDetail) -> ProblemSpec:
    """For a candidate elsewhere that gave no outputs."""
    if detail.status != "error" and detail.status != "unsupported":
        raise NotFound("the outputs of this result were not stored")
    problem = Problem.model_construct(status=detail.status, message=detail.message, code=detail.code)
    return ProblemSpec(problem=problem, name=detail.device)


def _has_every_diff(detail: ResultDetail) -> bool:
    outputs = detail.verdict.outputs if detail.verdict else []
    return len(outputs) == len(detail.output_types or outputs) > 0 and all(output.diff for output in outputs)


def _reported_faults(detail: ResultDetail) -> list[Finding]:
    """What failed a result whose every element is right. Without it, the replay would pass."""
    outputs = detail.verdict.outputs if detail.verdict else []
    are_right = bool(outputs) and all(output.diff and not output.diff.mismatches for output in outputs)
    return detail.diagnosis if detail.status == "fail" and are_right else []
