"""Sorts failures by cause."""

from collections import Counter
from dataclasses import dataclass

from opverify.oracle.judging.diagnosis.regions import DESCRIPTION_PREFIX
from opverify.service.hunt.search import Attempt
from opverify.types.case import Case
from opverify.types.verdict import Verdict

_EMPTY_INPUT_ELEMENTS = 1000


def causes(verdict: Verdict, strict: bool) -> tuple[str, ...]:
    """Empty for a verdict that is acceptable."""
    if verdict.status == "fail":
        return tuple(finding.cause for finding in verdict.diagnosis) or ("wrong_output",)
    if verdict.status == "error":
        return ("error",)
    return tuple(verdict.readings) if strict else ()


@dataclass
class Group:
    cause: str
    count: int
    example: Attempt

    @property
    def is_explained(self) -> bool:
        """False if the diagnosis could only say where the errors lie."""
        return not self.cause.startswith(DESCRIPTION_PREFIX)


def elements(case: Case) -> int:
    """The size of the inputs. An empty first one counts as large, since a report shows a fault better on values."""
    sizes = [tensor.size for tensor in case.inputs if tensor is not None]
    if sizes and sizes[0] == 0:
        return sum(sizes) + _EMPTY_INPUT_ELEMENTS
    return sum(sizes)


class Failures:
    """Keeps a count and the smallest example for each combination of causes."""

    def __init__(self, strict: bool) -> None:
        self._strict = strict
        self.counts: Counter[tuple[str, ...]] = Counter()
        self._smallest: dict[tuple[str, ...], Attempt] = {}

    def add(self, attempt: Attempt) -> None:
        kind = causes(attempt.verdict, self._strict)
        if not kind:
            return
        self.counts[kind] += 1
        if kind not in self._smallest or elements(attempt.case) < elements(self._smallest[kind].case):
            self._smallest[kind] = attempt

    def groups(self) -> list[Group]:
        """A small case often fits several causes; it goes to the one that explains the most failures."""
        left, groups = Counter(self.counts), []
        while left:
            votes: Counter[str] = Counter()
            for kind, count in left.items():
                votes.update(dict.fromkeys(kind, count))
            cause, count = votes.most_common(1)[0]
            kinds = [kind for kind in left if cause in kind]
            clearest = min(kinds, key=lambda kind: (len(kind), elements(self._smallest[kind].case)))
            groups.append(Group(cause, count, self._smallest[clearest]))
            for kind in kinds:
                del left[kind]
        return sorted(groups, key=lambda group: not group.is_explained)
