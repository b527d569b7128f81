"""The one path from a resolved case and a candidate to a verdict."""

from opverify.dtypes import Array
from opverify.errors import CandidateError, Unsupported
from opverify.verdict import Finding, Verdict
from oracle.diagnosis import diagnose
from oracle.diagnosis.regions import PREFIX
from oracle.judge import audit, judge, worst_index
from oracle.judging.usability import USABLE_ERROR
from oracle.operator import Operator
from service.candidates import Candidate, Computed


def verify(
    operator: Operator, candidate: Candidate, *, with_tensors: bool = False, timed: bool = False
) -> tuple[Verdict, list[Array] | None]:
    """The verdict, and the outputs that it is about if the candidate gave any."""
    try:
        if verdict := audit(operator):
            verdict.device = candidate.name
            return verdict, None
        verdict, outputs = _judge_all(operator, candidate.compute(operator), with_tensors)
        if verdict.status == "fail" and (excuse := candidate.excuse()):
            raise Unsupported(excuse)
    except Unsupported as problem:
        return Verdict(status="unsupported", message=str(problem), device=candidate.name), None
    except CandidateError as problem:
        return Verdict(status="error", message=str(problem), device=candidate.name), None
    verdict.device = candidate.name
    if verdict.ok and timed:
        try:
            verdict.timing = candidate.time(operator)
        except (Unsupported, CandidateError) as problem:
            verdict.warnings.append(Finding(cause="not_timed", detail=str(problem)))
    return verdict, outputs


def _judge_all(operator: Operator, computed: Computed, with_tensors: bool) -> tuple[Verdict, list[Array]]:
    """Of repeats that differ, the worst counts."""
    judged = [(judge(operator, each, with_tensors), each) for each in [computed.outputs, *computed.other_outputs]]
    verdict, outputs = max(judged, key=lambda each: ["pass", "ambiguous", "fail"].index(each[0].status))
    faults = list(computed.faults)
    verdict.warnings += computed.remarks
    if computed.other_outputs:
        varies = Finding(cause="results_vary", detail="the output differs from one run to the next")
        (verdict.warnings if verdict.ok else faults).append(varies)
    # A wide reading can cover a plain fault too, so one that loses much does not end the search for causes.
    if verdict.status == "fail" and (not verdict.diagnosis or (verdict.relative_error or 0) > USABLE_ERROR):
        found = diagnose(operator, outputs, worst_index(verdict))
        # Where the errors lie adds nothing to a cause that is known.
        is_known = bool(faults or verdict.diagnosis)
        verdict.diagnosis += [each for each in found if not (is_known and each.cause.startswith(PREFIX))]
    if faults:
        verdict.message = verdict.message if verdict.status == "fail" else faults[0].detail
        verdict.status, verdict.readings, verdict.diagnosis = "fail", [], faults + verdict.diagnosis
    return verdict, outputs
