"""The one path from a resolved case and a candidate to a verdict."""

from dataclasses import dataclass

from opverify.errors import CandidateError, Unsupported
from opverify.oracle.core.operator import Operator
from opverify.oracle.core.readings import FLOAT16_ARITHMETIC, READINGS, Concern
from opverify.oracle.judging.diagnosis import diagnose
from opverify.oracle.judging.diagnosis.regions import DESCRIPTION_PREFIX
from opverify.oracle.judging.judge import audit, describe_misses, fits_derived_bound, judge, worst_index
from opverify.service.candidates.base import Candidate, Computed, NoOutputs
from opverify.service.verification.subgroups import worst_subgroup_size
from opverify.service.verification.twins import TwinRun
from opverify.types.candidate import Problem
from opverify.types.device import Device
from opverify.types.dtypes import Array
from opverify.types.program import Program
from opverify.types.verdict import Finding, Verdict

_SIGNS_OF_LOST_PRECISION = frozenset(
    {"stalled_total", "float16_accumulator", "overflow", "precision_lost", "non_finite_lost", "wrong_for_some_values"}
    | {"all_zeros", "scaled", "offset", "factor_per_row", "wrong_statistics", "wrong_divisor", "wrong_epsilon"}
)
"""Causes that also fit what a reading about precision does. Any other shows that the reading is not what happened."""
_MISCOUNTS = (
    "terms_dropped",
    "terms_doubled",
    "mask_off_by_one",
    "window_off_by_one",
    "wrong_cache_offset",
    "padding_leaks",
    "stale_scores",
)
"""The causes that amount to a few terms that are missing, extra or spoilt in a long sum."""
RESULTS_VARY = Finding(cause="results_vary", detail="the output differs from one run to the next")
_TIGHT_TOLERANCE = Finding(
    cause="tight_tolerance", detail="the outputs are within the derived bound, and miss only the case's own tolerance"
)
_BEST_TO_WORST = ("pass", "ambiguous", "fail")


@dataclass
class Evaluation:
    """A verdict, with what is needed to record it."""

    verdict: Verdict
    outputs: list[Array] | None = None
    """What the candidate gave for the case, if anything."""
    failed_twin: TwinRun | None = None
    """If set, the verdict is about this twin and not about `outputs`."""
    program: Program | None = None
    adapter: Device | None = None
    seconds: float = 0.0


def verify(
    operator: Operator,
    candidate: Candidate,
    *,
    with_tensors: bool = False,
    timed: bool = False,
    with_twins: bool = True,
    rates_case: bool = True,
) -> Evaluation:
    program = None
    try:
        if flaw_of_case := audit(operator):
            flaw_of_case.code = "expected_disagrees"
            evaluation = Evaluation(flaw_of_case)
        else:
            computed = candidate.compute(operator)
            program = computed.program
            evaluation = worst_subgroup_size(
                computed,
                # Only the run on the user's own device is timed.
                lambda run: evaluate_run(
                    operator, run, with_tensors, timed and run is computed, with_twins, rates_case
                ),
            )
            evaluation.verdict.compilers = computed.compilers
    except (Unsupported, CandidateError) as failure:
        evaluation = Evaluation(Problem.of_candidate(failure).verdict())
    if caveat := operator.node.case.caveat:
        evaluation.verdict.warnings.append(Finding(cause="caveat", detail=caveat))
    evaluation.program, evaluation.adapter = program, candidate.adapter
    evaluation.verdict.device = candidate.adapter.name if candidate.adapter else candidate.name
    return evaluation


def evaluate_run(
    operator: Operator,
    computed: Computed | NoOutputs,
    with_tensors: bool,
    timed: bool,
    with_twins: bool,
    rates_case: bool = True,
) -> Evaluation:
    if isinstance(computed, NoOutputs):
        return Evaluation(computed.problem.verdict())
    verdict, outputs = _judge_worst_run(operator, computed, with_tensors, rates_case)
    failed_twin = None
    if verdict.ok and with_twins and (failure := _first_twin_failure(computed, verdict.warnings, with_tensors)):
        verdict, failed_twin = failure
    if computed.program is None or not with_twins:
        _look_for_miscount(verdict, operator, outputs)
    if verdict.status == "fail" and (excuse := computed.excuse()):
        raise Unsupported(excuse)
    if verdict.ok and timed:
        try:
            verdict.timing = computed.time()
        except (Unsupported, CandidateError) as problem:
            verdict.warnings.append(Finding(cause="not_timed", detail=str(problem)))
    return Evaluation(verdict, outputs, failed_twin)


def _first_twin_failure(
    computed: Computed, remarks: list[Finding], with_tensors: bool
) -> tuple[Verdict, TwinRun] | None:
    """A twin's failure, worded as the verdict on the original case."""
    for run in computed.twin_runs(remarks):
        verdict, _ = _judge_worst_run(run.operator, Computed(run.outputs), with_tensors, rates_case=False)
        if not verdict.ok:
            verdict.twin = run.number
            verdict.twin_case = run.operator.node.case if with_tensors else None
            verdict.message = (
                "the outputs are within the bound, but the same shapes fail on sparse whole numbers, where rounding "
                f"hides nothing (exact twin {run.number + 1}): {verdict.message}"
            )
            return verdict, run
    return None


def _look_for_miscount(verdict: Verdict, operator: Operator, outputs: list[Array]) -> None:
    """Fails outputs whose errors are as small as float16's rounding, yet equal a dropped or doubled term exactly.

    This is for outputs whose twins may not have been run.
    """
    if FLOAT16_ARITHMETIC.name not in verdict.readings or operator.twins() is None:
        return
    # Most outputs here are honest, so the other faults are tried only as rivals to a miscount that fits.
    found = diagnose(operator, outputs, sought=_MISCOUNTS) and diagnose(operator, outputs)
    if found and all(each.cause in _MISCOUNTS for each in found):
        verdict.status, verdict.readings, verdict.diagnosis = "fail", [], found
        verdict.message = (
            f"the errors are as small as float16 arithmetic makes them, but they show that {found[0].detail}"
        )


def _judge_worst_run(
    operator: Operator, computed: Computed, with_tensors: bool, rates_case: bool
) -> tuple[Verdict, list[Array]]:
    """Of repeated runs that differ, the worst counts. A fault fails the case whatever the values."""
    judged = [
        (judge(operator, each, with_tensors, rates_case), each) for each in [computed.outputs, *computed.other_outputs]
    ]
    verdict, outputs = max(judged, key=lambda each: _BEST_TO_WORST.index(each[0].status))
    faults = list(computed.faults)
    verdict.warnings += computed.remarks
    if computed.other_outputs:
        if verdict.ok:
            verdict.warnings.append(computed.variation or RESULTS_VARY)
        else:
            faults.append(computed.variation or RESULTS_VARY)
    if verdict.status == "fail":
        # Where the errors lie adds nothing to a fault that was seen directly.
        _add_causes(verdict, operator, outputs, with_regions=not faults)
        if operator.node.case.has_tolerance and fits_derived_bound(operator, outputs):
            verdict.warnings.append(_TIGHT_TOLERANCE)
    if faults:
        if verdict.status != "fail":
            verdict.message = faults[0].detail
        verdict.status, verdict.readings, verdict.diagnosis = "fail", [], faults + verdict.diagnosis
    return verdict, outputs


def _add_causes(verdict: Verdict, operator: Operator, outputs: list[Array], with_regions: bool) -> None:
    """Adds the diagnosis to the readings that already explain a failure, if any do.

    A reading about meaning settles the matter. One about precision allows so much that it may only cover a plain fault.
    """
    readings = verdict.diagnosis
    if readings and all(READINGS[each.cause].concern is Concern.MEANING for each in readings):
        return
    found = diagnose(operator, outputs, worst_index(verdict))
    if readings or not with_regions:
        found = [each for each in found if not each.cause.startswith(DESCRIPTION_PREFIX)]
    is_plain_fault = bool(found) and not any(each.cause in _SIGNS_OF_LOST_PRECISION for each in found)
    if readings and is_plain_fault:
        readings, verdict.relative_error = [], None
        verdict.message = describe_misses(verdict) or verdict.message
    verdict.diagnosis = readings + found
