"""Turns an evaluation into what is stored about it."""

from dataclasses import dataclass
from typing import Literal

from opverify.service.verification.verify import Evaluation
from opverify.spec.schemas import plain_name
from opverify.types import wire
from opverify.types.candidate import BuiltInSpec, OnnxRuntimeSpec, ProgramSpec, ServedSpec
from opverify.types.case import Case
from opverify.types.dtypes import Array
from opverify.types.request import Submission
from opverify.types.run import Result, ResultDetail
from opverify.types.tensor import Tensor, TensorType
from opverify.types.verdict import OracleReply
from opverify.version import __version__

# In bytes. SQLite holds at most 1 GB in one value.
_LARGEST_CASE = 900 << 20
_LARGEST_PASSING_NODE = 128 << 10
_LARGEST_OUTPUTS = 256 << 20


@dataclass
class Record:
    """One row of the store, serialised."""

    result: Result
    case: bytes | None = None
    program: bytes | None = None
    outputs: bytes | None = None
    detail: str | None = None
    lacks_own_case: bool = False
    """The submitted case is to be stored, but was left for the caller to add."""


def pack_case(case: Case) -> bytes | None:
    """None for a case that is too large to store. A generated tensor is stored as its recipe."""
    tensors = [*case.inputs, *(case.expected or [])]
    if sum(each.nbytes for each in tensors if each is not None and each.generate is None) > _LARGEST_CASE:
        return None
    return wire.to_safetensors(case, wire.REQUEST_KEY)


def case_digest(case: Case) -> str:
    """A hash of the case's content. Renaming it, annotating it or excusing a reading leaves it the same case."""
    return wire.digest(case, exclude={"name", "note", "source", "excused"})


def name_of(case: Case | None, number: int) -> str:
    return (case.name if case else None) or f"case {number}"


def waiting_result(position: int, case: Case) -> Result:
    return Result(
        position=position, name=name_of(case, position), op=plain_name(case.op), case_digest=case_digest(case)
    )


def summarise(position: int, submission: Submission, evaluation: Evaluation) -> Result:
    case, verdict = submission.case, evaluation.verdict
    return Result(
        position=position,
        name=submission.name or name_of(case, position),
        op=plain_name(submission.op or (case.op if case else "")),
        file=submission.file,
        # A node is known by its name: its inputs change with every node before it.
        case_digest=case_digest(case) if case and not submission.in_graph else None,
        device=_computed_by(submission.candidate, evaluation),
        device_kind=evaluation.adapter.kind if evaluation.adapter else None,
        software=bool(evaluation.adapter and evaluation.adapter.software),
        status=verdict.status,
        message=verdict.message,
        code=verdict.code,
        readings=verdict.readings,
        relative_error=verdict.relative_error,
        twin=verdict.twin,
        diagnosis=verdict.diagnosis,
        warnings=verdict.warnings,
        compilers=verdict.compilers,
        subgroups=verdict.subgroups,
        allowed_used=max((output.diff.allowed_used for output in verdict.outputs if output.diff), default=None),
        timing=verdict.timing,
        seconds=evaluation.seconds,
        model=submission.model,
    )


def _computed_by(spec: ServedSpec, evaluation: Evaluation) -> str | None:
    """The heading under which reports and the dashboard list a result."""
    device = evaluation.verdict.device
    if isinstance(spec, BuiltInSpec | OnnxRuntimeSpec):
        return device
    if evaluation.adapter is not None:
        return f"{spec.name or 'own WGSL'} on {device}"
    return device or spec.name


def is_identical_to_oracle(detail: ResultDetail) -> bool:
    """Such outputs are not stored, since the oracle can give them again."""
    outputs = detail.verdict.outputs if detail.verdict else []
    return detail.status == "pass" and all(output.diff and output.diff.max_abs == 0 for output in outputs)


def make_record(
    result: Result,
    submission: Submission,
    evaluation: Evaluation,
    submission_digest: str | None = None,
    *,
    packs_own_case: bool = True,
    largest_outputs: int = _LARGEST_OUTPUTS,
) -> Record:
    case, outputs = submission.case, evaluation.outputs
    if twin := evaluation.failed_twin:
        case, outputs = twin.operator.node.case, twin.outputs
    detail = ResultDetail(**dict(result), verdict=evaluation.verdict, adapter=evaluation.adapter, version=__version__)
    detail.submission_digest = submission_digest
    detail.actual_types = [TensorType.of(each) for each in outputs or []]
    detail.origin = _origin(submission.candidate)
    record = Record(result, detail=detail.model_dump_json(exclude=set(Result.model_fields)))
    if submission.in_graph and case and _is_large_passing_node(result, case, outputs or []):
        # Keeping every weight and activation would make each run of a model several times its size.
        return record
    if case and (packs_own_case or twin):
        record.case = pack_case(case)
    else:
        record.lacks_own_case = case is not None
    if evaluation.program is not None:
        record.program = evaluation.program.model_dump_json(exclude_none=True).encode()
    if outputs and sum(each.nbytes for each in outputs) <= largest_outputs and not is_identical_to_oracle(detail):
        reply = OracleReply(outputs=[Tensor.from_numpy(each) for each in outputs])
        record.outputs = wire.to_safetensors(reply, wire.REPLY_KEY)
    return record


def _is_large_passing_node(result: Result, case: Case, outputs: list[Array]) -> bool:
    if not result.ok:
        return False
    nbytes = sum(each.nbytes for each in case.inputs if each is not None) + sum(each.nbytes for each in outputs)
    return nbytes > _LARGEST_PASSING_NODE


def _origin(spec: ServedSpec) -> Literal["built-in", "program", "outputs"]:
    """How the result is replayed. ONNX Runtime's is replayed from its outputs, so that any server can do it."""
    if isinstance(spec, BuiltInSpec):
        return "built-in"
    return "program" if isinstance(spec, ProgramSpec) else "outputs"
