"""The one path from a resolved case and a candidate to a verdict."""

from dataclasses import dataclass

from opverify.dtypes import Array
from opverify.errors import CandidateError, Unsupported
from opverify.verdict import Finding, Verdict
from oracle.diagnosis import diagnose
from oracle.diagnosis.regions import PREFIX
from oracle.judge import audit, judge, worst_index
from oracle.judging.usability import USABLE_ERROR
from oracle.operator import Operator
from service.candidates import Candidate, Computed
from service.twins import TwinRun, as_failure_of_original


@dataclass
class Verified:
    verdict: Verdict
    outputs: list[Array] | None = None
    """What the candidate gave for the case, if anything."""
    failed_twin: TwinRun | None = None
    """What the verdict is about instead."""


def verify(operator: Operator, candidate: Candidate, *, with_tensors: bool = False, timed: bool = False) -> Verified:
    try:
        if verdict := audit(operator):
            verdict.device = candidate.name
            return Verified(verdict)
        verified = Verified(*_judge_all(operator, candidate.compute(operator), with_tensors))
        if verified.verdict.ok:
            verified = _with_twins(verified, operator, candidate, with_tensors)
        if verified.verdict.status == "fail" and (excuse := candidate.excuse()):
            raise Unsupported(excuse)
    except Unsupported as problem:
        return Verified(Verdict(status="unsupported", message=str(problem), device=candidate.name))
    except CandidateError as problem:
        return Verified(Verdict(status="error", message=str(problem), device=candidate.name))
    verdict = verified.verdict
    verdict.device = candidate.name
    if verdict.ok and timed:
        try:
            verdict.timing = candidate.time(operator)
        except (Unsupported, CandidateError) as problem:
            verdict.warnings.append(Finding(cause="not_timed", detail=str(problem)))
    return verified


def _with_twins(passed: Verified, operator: Operator, candidate: Candidate, with_tensors: bool) -> Verified:
    for run in candidate.twin_runs(operator, passed.verdict.warnings):
        verdict, _ = _judge_all(run.operator, Computed(run.outputs), with_tensors)
        if not verdict.ok:
            verdict.twin_case = run.operator.node.case if with_tensors else None
            return Verified(as_failure_of_original(verdict, run.number), passed.outputs, run)
    return passed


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
