"""The one path from a resolved case and a candidate to a verdict."""

from opverify.dtypes import Array
from opverify.errors import CandidateError, Unsupported
from opverify.verdict import Finding, Verdict
from oracle.judge import audit, judge
from oracle.operator import Operator
from service.candidates import Candidate


def verify(
    operator: Operator, candidate: Candidate, *, with_tensors: bool = False, timed: bool = False
) -> tuple[Verdict, list[Array] | None]:
    """The verdict, and the candidate's outputs if it gave any."""
    if verdict := audit(operator):
        verdict.device = candidate.name
        return verdict, None
    try:
        computed = candidate.compute(operator)
    except Unsupported as problem:
        return Verdict(status="unsupported", message=str(problem), device=candidate.name), None
    except CandidateError as problem:
        return Verdict(status="error", message=str(problem), device=candidate.name), None

    verdict = judge(operator, computed.outputs, with_tensors)
    verdict.device = candidate.name
    verdict.warnings += computed.remarks
    if computed.faults:
        verdict.message = verdict.message if verdict.status == "fail" else computed.faults[0].detail
        verdict.status, verdict.readings = "fail", []
        verdict.diagnosis = computed.faults + verdict.diagnosis
    if timed and verdict.ok:
        try:
            verdict.timing = candidate.time(operator)
        except (Unsupported, CandidateError) as problem:
            verdict.warnings.append(Finding(cause="not_timed", detail=str(problem)))
    return verdict, computed.outputs
