"""One verdict on a kernel that has run with subgroups of several sizes."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from opverify.errors import CandidateError, DoesNotCompile, Unsupported
from opverify.service.candidates.base import Computed, NoOutputs
from opverify.types.candidate import Problem
from opverify.types.program import SUBGROUP_SIZES
from opverify.types.verdict import Finding, SubgroupRun

if TYPE_CHECKING:
    from opverify.service.verification.verify import Evaluation

_BEST_TO_WORST = ("pass", "ambiguous", "error", "fail")


def worst_subgroup_size(
    computed: Computed | NoOutputs, evaluate: Callable[[Computed | NoOutputs], "Evaluation"]
) -> "Evaluation":
    """The worst evaluation of the kernel at any size, which says how it did at the others."""
    first = evaluate(computed)
    if isinstance(computed, NoOutputs) or computed.subgroups is None:
        return first
    evaluations = {computed.subgroups: first}
    warnings = list(first.verdict.warnings)
    for other, compute in computed.with_other_subgroups.items():
        try:
            evaluations[other] = evaluate(compute())
        except (Unsupported, CandidateError) as problem:
            # A kernel is not to blame if its emulation is too slow, or if a driver cuts its loops short.
            if other.is_emulated or isinstance(problem, Unsupported | DoesNotCompile):
                warnings.append(Finding(cause="subgroup_sizes_left_out", detail=f"at {other.size}: {problem}"))
            else:
                evaluations[other] = evaluate(NoOutputs(Problem.of_candidate(problem)))
    (size, _), worst = max(evaluations.items(), key=lambda each: _BEST_TO_WORST.index(each[1].verdict.status))
    verdict = worst.verdict
    verdict.warnings = warnings + [each for each in verdict.warnings if each not in warnings]
    verdict.subgroups = [
        SubgroupRun(size=lanes, emulated=is_emulated, ok=each.verdict.ok)
        for (lanes, is_emulated), each in sorted(evaluations.items(), key=lambda each: each[0])
    ]
    if assumption := assumed_size(verdict.subgroups):
        verdict.message = f"with subgroups of {size}: {verdict.message}"
        verdict.diagnosis.insert(0, Finding(cause="assumes_subgroup_size", detail=assumption))
    return worst


def assumed_size(runs: list[SubgroupRun]) -> str | None:
    """What a kernel assumes that is right at some sizes and wrong at others. `runs` go from the smallest up."""
    right, wrong = ([each.size for each in runs if each.ok is is_ok] for is_ok in (True, False))
    if not right or not wrong:
        return None
    if max(wrong) < right[0] < SUBGROUP_SIZES[-1]:
        assumed = f"at least {right[0]}"
    elif SUBGROUP_SIZES[0] < right[-1] < min(wrong):
        assumed = f"at most {right[-1]}"
    else:
        assumed = " or ".join(map(str, right))
    return f"it assumes subgroups of {assumed} lanes, and is wrong at {', '.join(map(str, wrong))}"
