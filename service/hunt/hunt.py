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
from opverify.service.reports.coverage import Coverage
from opverify.types.verdict import Verdict

_SEARCH_SHARE = 0.6
"""Of the budget, once something has failed. The rest is for shrinking."""
# With `first`, a few more failures still help to tell apart the causes that fit the first one.
_FURTHER_FAILURES, _FURTHER_CASES = 12, 200
# Most groups shrink quickly, so each may use at least a quarter of the time that is left.
_MOST_TIME_SHARES = 4


@dataclass
class Plan:
    op: str
    seconds: float = 30.0
    seed: int = 0
    cases: int | None = None
    only: Only = field(default_factory=dict)
    strict: bool = False
    """Whether `ambiguous` counts as a failure."""
    first: bool = False
    """Whether to stop soon after the first failure."""
    shrinks: bool = True
    requires: Requirements | None = None
    """The candidate's conditions, which the cases are made to meet."""
    threads: int = 1
    """How many cases are judged at once. It has no bearing on what is drawn."""
    is_out_of_data: Callable[[], bool] = field(default=lambda: False)
    """Ends the search early, as when the holder of a link has downloaded all that they agreed to."""


@dataclass
class Outcome:
    statuses: Counter[str]
    refusals: Counter[str]
    groups: list[Group]
    first_failure_after: float | None
    """Seconds."""
    ambiguous: list[ReadingCount]
    coverage: Coverage


def hunt(plan: Plan, judge: Judge, on_case: Callable[[Counter[str]], None] = lambda _: None) -> Outcome:
    check_restrictions(plan.op, plan.only)
    started = time.monotonic()
    deadline = started + plan.seconds
    search = Search(plan.op, plan.only, plan.seed, judge, plan.requires)
    failures, ambiguous, coverage = Failures(plan.strict), AmbiguousTally(), Coverage()
    first_failure_after: float | None = None
    cases_since_failure = 0
    for attempt in search.attempts(deadline, plan.cases, plan.threads):
        failures.add(attempt)
        ambiguous.add(attempt.verdict)
        coverage.add(attempt.verdict)
        on_case(search.statuses)
        if plan.is_out_of_data():
            break
        if not failures.counts:
            continue
        elapsed = time.monotonic() - started
        if first_failure_after is None:
            first_failure_after = elapsed
            if plan.first:
                # Larger cases would cost more than all the rest, and tell the causes apart no better.
                search.draw_nothing_above(attempt.draft.size)
        cases_since_failure += 1
        has_enough = failures.counts.total() >= _FURTHER_FAILURES or cases_since_failure >= _FURTHER_CASES
        if elapsed > _SEARCH_SHARE * plan.seconds or (plan.first and has_enough):
            break

    groups = failures.groups()
    if plan.shrinks:
        groups = _shrink_groups(groups, plan, judge, deadline, search.steering)
    return Outcome(search.statuses, search.refusals, groups, first_failure_after, ambiguous.counts, coverage)


def _shrink_groups(
    groups: list[Group], plan: Plan, judge: Judge, deadline: float, steering: Steering | None
) -> list[Group]:
    """Failures that nothing explains may turn out alike once they are small, and are then merged."""
    shrunk: dict[str, Group] = {}
    for position, group in enumerate(groups):
        keeps = _same_failure(group, {cause for cause, each in shrunk.items() if each.is_explained}, plan.strict)
        seconds = max(deadline - time.monotonic(), 0) / min(len(groups) - position, _MOST_TIME_SHARES)
        group.example = Shrinker(group.example, plan.only, judge, keeps, time.monotonic() + seconds, steering).shrink()
        if not group.is_explained:
            group.cause = causes(group.example.verdict, plan.strict)[0]
        if group.cause in shrunk:
            shrunk[group.cause].count += group.count
        else:
            shrunk[group.cause] = group
    return list(shrunk.values())


def _same_failure(group: Group, reported: set[str], strict: bool) -> Callable[[Verdict], bool]:
    """Tells whether a smaller case still shows this group's failure, and not one that is `reported` already."""
    original = set(causes(group.example.verdict, strict))

    def keeps(verdict: Verdict) -> bool:
        found = set(causes(verdict, strict))
        if group.is_explained:
            # A smaller case that fits further causes as well would make the report less clear.
            return group.cause in found and found <= original
        return verdict.status == "fail" and found.isdisjoint(reported)

    return keeps
