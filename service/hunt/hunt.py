"""One hunt from start to end."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from opverify.service.candidates.conditions import Requirements
from opverify.service.hunt.draft import Only
from opverify.service.hunt.groups import Failures, Group, causes
from opverify.service.hunt.search import Judge, Search, check_restrictions
from opverify.service.hunt.shrink import Shrinker
from opverify.service.hunt.steering import Steering
from opverify.service.reports.ambiguous import AmbiguousTally, ReadingCount
from opverify.types.verdict import Verdict

_SEARCH_SHARE = 0.6
"""Of the budget, once something has failed. The rest is for shrinking."""
# With `first`, a few more failures still help to tell apart the causes that fit the first one.
_FURTHER_FAILURES, _FURTHER_CASES = 12, 200


@dataclass
class Plan:
    op: str
    seconds: float = 30.0
    seed: int = 0
    cases: int | None = None
    only: Only = field(default_factory=dict)
    strict: bool = False
    first: bool = False
    shrinks: bool = True
    requires: Requirements | None = None
    """The candidate's conditions, which the cases are made to meet."""


@dataclass
class Outcome:
    statuses: Counter[str]
    refusals: Counter[str]
    groups: list[Group]
    first_failure_after: float | None
    """Seconds."""
    ambiguous: list[ReadingCount]


def hunt(plan: Plan, judge: Judge, on_case: Callable[[Counter[str]], None] = lambda _: None) -> Outcome:
    check_restrictions(plan.op, plan.only)
    started = time.monotonic()
    deadline = started + plan.seconds
    search, failures = Search(plan.op, plan.only, plan.seed, judge, plan.requires), Failures(plan.strict)
    first_after, since_first, ambiguous = None, 0, AmbiguousTally()
    for attempt in search.attempts(deadline, plan.cases):
        failures.add(attempt)
        ambiguous.add(attempt.verdict)
        on_case(search.statuses)
        if not failures.counts:
            continue
        if plan.first and not since_first:
            # Larger cases would cost more than all the rest, and tell the causes apart no better.
            search.draw_nothing_above(attempt.draft.size)
        elapsed, since_first = time.monotonic() - started, since_first + 1
        first_after = first_after or elapsed
        has_enough = failures.counts.total() >= _FURTHER_FAILURES or since_first >= _FURTHER_CASES
        if elapsed > _SEARCH_SHARE * plan.seconds or (plan.first and has_enough):
            break

    groups = failures.groups()
    if plan.shrinks:
        groups = _shrunk(groups, plan, judge, deadline, search.steering)
    return Outcome(search.statuses, search.refusals, groups, first_after, ambiguous.counts)


def _shrunk(waiting: list[Group], plan: Plan, judge: Judge, deadline: float, steering: Steering | None) -> list[Group]:
    """Failures that nothing explains may turn out alike once they are small, and are then merged."""
    groups: list[Group] = []
    while waiting:
        group = waiting.pop(0)
        known = {each.cause for each in groups if each.is_explained}
        allowed = set(causes(group.example.verdict, plan.strict))

        def keeps(verdict: Verdict, group: Group = group, known: set[str] = known, allowed: set[str] = allowed) -> bool:
            found = set(causes(verdict, plan.strict))
            if group.is_explained:
                # A smaller case that fits further causes as well would make the report less clear.
                return group.cause in found and found <= allowed
            return verdict.status == "fail" and not found & known

        share = max(deadline - time.monotonic(), 0) / min(len(waiting) + 1, 4)
        group.example = Shrinker(group.example, plan.only, judge, keeps, time.monotonic() + share, steering).shrink()
        if not group.is_explained:
            group.cause = causes(group.example.verdict, plan.strict)[0]
        if twin := next((each for each in groups if each.cause == group.cause), None):
            twin.count += group.count
        else:
            groups.append(group)
    return groups
