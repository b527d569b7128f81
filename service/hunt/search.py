"""Draws cases from a seed and has them judged until the time is up."""

import random
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from opverify.case import Case
from opverify.errors import InvalidCase, OpverifyError, unknown
from opverify.verdict import Verdict
from oracle.dice import SIZES, Dice, Excluded
from oracle.operator import operators

Judge = Callable[[Case], Verdict]
Only = Mapping[str, Sequence[str]]
# A large case costs as much as a thousand small ones, so they come at fixed turns and not by chance.
_LARGE_TURNS, _LARGE_EVERY = (300, 500, 700), 1000
_EXCLUDED_IN_A_ROW = 2000
_BY_CHANCE = 0.001


@dataclass
class Attempt:
    case: Case
    verdict: Verdict
    choices: list[int]
    """The integers from which the case was drawn, after its size, where there was a choice."""
    size: str


def draw(op: str, only: Only, size: str, integer: Callable[[int, int], int]) -> tuple[Case, Dice]:
    dice = Dice(op, integer, only, size)
    return operators()[op].draw(dice), dice


def check_restrictions(op: str, only: Only) -> None:
    """Refuses a name or value that this operator's cases never have, which would otherwise do nothing."""
    offered, source = {"size": set(SIZES)}, random.Random(0)
    for _ in range(400 if only else 0):
        for name, spellings in draw(op, {}, "small", source.randint)[1].offered.items():
            offered.setdefault(name, set()).update(spellings)
    for name, values in only.items():
        if name not in offered:
            raise InvalidCase("--only", unknown(f"choice of {op}", name, offered))
        for value in set(values) - offered[name]:
            raise InvalidCase("--only", unknown(name, value, sorted(offered[name])))


class Search:
    """The same seed and the same answers give the same cases, however fast the machine is."""

    def __init__(self, op: str, only: Only, seed: int, judge: Judge) -> None:
        self._op, self._only, self._judge, self._random = op, only, judge, random.Random(seed)
        self.statuses: Counter[str] = Counter()
        self.refusals: Counter[str] = Counter()
        self._tried: Counter[tuple[str, str]] = Counter()
        self._taken: set[tuple[str, str]] = set()

    def attempts(self, deadline: float, limit: int | None = None) -> Iterator[Attempt]:
        excluded = 0
        while time.monotonic() < deadline and self.statuses.total() != limit:
            choices: list[int] = []

            def integer(low: int, high: int, choices: list[int] = choices) -> int:
                if low == high:
                    return low
                choices.append(self._random.randint(low, high))
                return choices[-1]

            size = self._size()
            try:
                case, dice = draw(self._op, self._only, size, integer)
            except Excluded as problem:
                if (excluded := excluded + 1) == _EXCLUDED_IN_A_ROW:
                    raise OpverifyError(f"the restrictions leave no case to draw: {problem}") from None
                continue
            # Now and then even a hopeless case is tried, in case the hunch was wrong.
            if any(map(self._is_always_refused, dice.picked)) and self._random.random() > 0.02:
                continue
            excluded, verdict = 0, self._judge(case)
            self._learn(dice, verdict)
            yield Attempt(case, verdict, choices, size)

    def _size(self) -> str:
        sizes, count = self._only.get("size", SIZES), self.statuses.total()
        wanted = "medium" if count % 4 == 3 else "small"
        if count in _LARGE_TURNS or count % _LARGE_EVERY == _LARGE_EVERY - 1:
            wanted = "large"
        return wanted if wanted in sizes else next(size for size in SIZES if size in sizes)

    def _learn(self, dice: Dice, verdict: Verdict) -> None:
        self.statuses[verdict.status] += 1
        self._tried.update(dice.picked)
        if verdict.status == "unsupported":
            self.refusals[verdict.message[:200]] += 1
        else:
            self._taken |= dice.picked

    def _is_always_refused(self, pick: tuple[str, str]) -> bool:
        """Whether the candidate has refused this choice more often than its other refusals explain."""
        refused_share = (self.statuses["unsupported"] + 1) / (self.statuses.total() + 2)
        return pick not in self._taken and self._tried[pick] >= 6 and refused_share ** self._tried[pick] < _BY_CHANCE
