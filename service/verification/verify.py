"""The one path from a resolved case and a candidate to a verdict."""

from dataclasses import dataclass

from opverify.errors import CandidateError, Unsupported
from opverify.oracle.core.operator import Operator
from opverify.oracle.core.readings import FLOAT16_ARITHMETIC, READINGS, Concern
from opverify.oracle.judging.diagnosis import diagnose
from opverify.oracle.judging.diagnosis.regions import PREFIX
from opverify.oracle.judging.judge import audit, describe_misses, judge, worst_index
from opverify.service.candidates.base import Candidate, Computed, Reported
from opverify.service.verification.twins import TwinRun, as_failure_of_original
from opverify.types.dtypes import Array
from opverify.types.verdict import Finding, Verdict

_SIGNS_OF_LOST_PRECISION = frozenset(
    {"stalled_total", "float16_accumulator", "overflow", "precision_lost", "non_finite_lost", "wrong_for_some_values"}
    | {"all_zeros", "scaled", "offset", "factor_per_row", "wrong_statistics", "wrong_divisor", "wrong_epsilon"}
)
"""Causes that also fit what a reading about precision does. Any other shows that the reading is not what happened."""
_MISCOUNTS = ("terms_dropped", "terms_doubled")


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
        if isinstance(candidate, Reported) and verified.outputs is not None:
            _look_for_miscount(verified.verdict, operator, verified.outputs)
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


def _look_for_miscount(verdict: Verdict, operator: Operator, outputs: list[Array]) -> None:
    """For outputs that may have had no twins: an error within float16's noise can still be one term, to the digit."""
    if FLOAT16_ARITHMETIC.name not in verdict.readings or operator.twins() is None:
        return
    found = diagnose(operator, outputs)
    if found and all(each.cause in _MISCOUNTS for each in found):
        verdict.status, verdict.readings, verdict.diagnosis = "fail", [], found
        verdict.message = (
            f"the errors are as small as float16 arithmetic makes them, but they show that {found[0].detail}"
        )


def _judge_all(operator: Operator, computed: Computed, with_tensors: bool) -> tuple[Verdict, list[Array]]:
    """Of repeats that differ, the worst counts."""
    judged = [(judge(operator, each, with_tensors), each) for each in [computed.outputs, *computed.other_outputs]]
    verdict, outputs = max(judged, key=lambda each: ["pass", "ambiguous", "fail"].index(each[0].status))
    faults = list(computed.faults)
    verdict.warnings += computed.remarks
    if computed.other_outputs:
        varies = Finding(cause="results_vary", detail="the output differs from one run to the next")
        (verdict.warnings if verdict.ok else faults).append(varies)
    if verdict.status == "fail":
        # Where the errors lie adds nothing to a fault that was seen directly.
        _add_causes(verdict, operator, outputs, describes=not faults)
    if faults:
        verdict.message = verdict.message if verdict.status == "fail" else faults[0].detail
        verdict.status, verdict.readings, verdict.diagnosis = "fail", [], faults + verdict.diagnosis
    return verdict, outputs


def _add_causes(verdict: Verdict, operator: Operator, outputs: list[Array], describes: bool) -> None:
    """A reading that explains the outputs is a cause already. One that allows much can cover a plain fault too."""
    readings = verdict.diagnosis
    if readings and all(READINGS[each.cause].concern is Concern.MEANING for each in readings):
        return
    found = diagnose(operator, outputs, worst_index(verdict))
    if readings or not describes:
        found = [each for each in found if not each.cause.startswith(PREFIX)]
    if readings and found and not any(each.cause in _SIGNS_OF_LOST_PRECISION for each in found):
        readings, verdict.relative_error = [], None
        verdict.message = describe_misses(verdict) or verdict.message
    verdict.diagnosis = readings + found
