"""Hunts for the cases that one candidate gets wrong and another does not, such as two versions of a runtime."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from opverify.service.hunt.groups import causes
from opverify.service.hunt.hunt import Outcome, Plan, hunt
from opverify.service.hunt.search import Judge
from opverify.types.case import Case
from opverify.types.verdict import Verdict

NO_CHANGE = "wrong in both"


@dataclass
class Changes:
    broken: Outcome
    fixed: Outcome


def hunt_changes(plan: Plan, before: Judge, after: Judge) -> Changes:
    """Two hunts from one seed, each with half of the time. Shrinking keeps a case on which the two differ."""
    half = replace(plan, seconds=plan.seconds / 2)

    def is_wrong(verdict: Verdict) -> bool:
        return bool(causes(verdict, plan.strict))

    def wrong_only_where(judge: Judge, differs: Callable[[Case], bool]) -> Judge:
        def narrowed(case: Case) -> Verdict:
            verdict = judge(case)
            # As a refusal, a fault that both have also steers the search away from itself.
            return (
                Verdict(status="unsupported", message=NO_CHANGE) if is_wrong(verdict) and not differs(case) else verdict
            )

        return narrowed

    def is_right_now(case: Case) -> bool:
        verdict = after(case)
        return verdict.ok and not is_wrong(verdict)

    # A wrong answer where there was a refusal is a regression. A refusal where there was a wrong answer is no fix.
    broken = hunt(half, wrong_only_where(after, lambda case: not is_wrong(before(case))))
    return Changes(broken, hunt(half, wrong_only_where(before, is_right_now)))
