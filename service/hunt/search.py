"""Draws cases from a seed and has them judged until the time is up."""

import random
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from opverify.errors import InvalidCase, OpverifyError, unknown
from opverify.oracle.generation.generator import SIZES, Excluded
from opverify.service.candidates.conditions import Requirements
from opverify.service.hunt.draft import Draft, Drawn, Only, draw
from opverify.service.hunt.steering import Steering
from opverify.types.case import Case
from opverify.types.verdict import Verdict

Judge = Callable[[Case], Verdict]
# A model's case costs as much as ten small ones and a large case as a thousand, so they come at fixed turns.
_ROUND_OF_SIZES = ("small", "small", "small", "medium", "small", "model", "small", "medium")
_LARGE_TURNS, _LARGE_EVERY = (150, 450, 700), 1000
# A turn of a size is taken again if its case was refused, because some kinds of case come up only once in a hunt.
_TRIES_PER_TURN = 4
_MOST_EXCLUDED_IN_A_ROW = 2000
# A choice is avoided once it has been refused this often, and chance would do that less than once in a thousand.
_FEWEST_REFUSALS, _BY_CHANCE = 6, 0.001
# This share of the avoided cases is tried all the same, in case the refusals had another reason.
_RETRIED_SHARE = 0.02
_REFUSAL_CHARACTERS = 200
_DRAWS_TO_LEARN_CHOICES = 400
# A size is dropped once steering has failed on 12 of its cases, plus 4 for each on which it succeeded.
_FAILED_REPAIRS, _FAILED_REPAIRS_PER_SUCCESS = 12, 4


@dataclass
class Attempt:
    case: Case
    verdict: Verdict
    draft: Draft


def check_restrictions(op: str, only: Only) -> None:
    """Refuses a name or value that this operator's cases never have, which would otherwise do nothing."""
    if not only:
        return
    offered, source = {"size": set(SIZES)}, random.Random(0)
    for _ in range(_DRAWS_TO_LEARN_CHOICES):
        for name, spellings in draw(op, {}, Draft("small"), source.randint).generator.offered.items():
            offered.setdefault(name, set()).update(spellings)
    for name, values in only.items():
        if name not in offered:
            raise InvalidCase("--only", unknown(f"choice of {op}", name, offered))
        for value in values:
            if value not in offered[name]:
                raise InvalidCase("--only", unknown(name, value, sorted(offered[name])))


class Search:
    """The same seed and the same answers give the same cases, however fast the machine is."""

    def __init__(self, op: str, only: Only, seed: int, judge: Judge, requires: Requirements | None = None) -> None:
        self._op, self._only, self._judge, self._random = op, only, judge, random.Random(seed)
        self.steering = Steering(op, only, requires, self._random) if requires else None
        self.statuses: Counter[str] = Counter()
        self.refusals: Counter[str] = Counter()
        # The named choices, as (name, value), that were tried and that the candidate took at least once.
        self._tried: Counter[tuple[str, str]] = Counter()
        self._taken: set[tuple[str, str]] = set()
        self._sizes = [size for size in SIZES if size in only.get("size", SIZES)]
        # The counts below are by size.
        self._turns: Counter[str] = Counter()
        self._tries_this_turn: Counter[str] = Counter()
        self._repaired: Counter[str] = Counter()
        self._beyond_repair: Counter[str] = Counter()

    def attempts(self, deadline: float, limit: int | None = None) -> Iterator[Attempt]:
        excluded = 0
        while time.monotonic() < deadline and self.statuses.total() != limit:
            size = self._next_size()
            try:
                drawn = self._steered(draw(self._op, self._only, Draft(size, self._turns[size]), self._random.randint))
            except Excluded as problem:
                excluded += 1
                if excluded == _MOST_EXCLUDED_IN_A_ROW:
                    raise OpverifyError(f"the restrictions leave no case to draw: {problem}") from None
                # This size may be the only one that the restrictions rule out.
                if excluded % (_MOST_EXCLUDED_IN_A_ROW // len(SIZES)) == 0 and len(self._sizes) > 1:
                    self._sizes.remove(size)
                continue
            if drawn is None:
                self._count_try(size, is_taken=False)
                continue
            if any(map(self._is_always_refused, drawn.generator.picked)) and self._random.random() > _RETRIED_SHARE:
                continue
            excluded = 0
            verdict = self._judge(drawn.case)
            self._learn(drawn, verdict)
            yield Attempt(drawn.case, verdict, drawn.draft)

    def draw_nothing_above(self, size: str) -> None:
        self._sizes = [each for each in self._sizes if SIZES.index(each) <= SIZES.index(size)] or self._sizes

    def _next_size(self) -> str:
        count, sizes = self.statuses.total(), self._repairable_sizes() or self._sizes
        large_turns_due = sum(count >= turn for turn in _LARGE_TURNS) + (count + 1) // _LARGE_EVERY
        wanted = _ROUND_OF_SIZES[count % len(_ROUND_OF_SIZES)]
        if self._turns["large"] < large_turns_due and "large" in sizes:
            return "large"
        return wanted if wanted in sizes else sizes[0]

    def _repairable_sizes(self) -> list[str]:
        return [
            size
            for size in self._sizes
            if self._beyond_repair[size] < _FAILED_REPAIRS + _FAILED_REPAIRS_PER_SUCCESS * self._repaired[size]
        ]

    def _steered(self, drawn: Drawn) -> Drawn | None:
        """If no size can meet the conditions, cases go as they are, and their refusals say why."""
        if self.steering is None or not self._repairable_sizes():
            return drawn
        repaired = self.steering.repair(drawn)
        if repaired is None:
            self._beyond_repair[drawn.draft.size] += 1
        else:
            self._repaired[drawn.draft.size] += 1
        return repaired

    def _count_try(self, size: str, is_taken: bool) -> None:
        self._tries_this_turn[size] += 1
        if is_taken or self._tries_this_turn[size] == _TRIES_PER_TURN:
            self._turns[size] += 1
            self._tries_this_turn[size] = 0

    def _learn(self, drawn: Drawn, verdict: Verdict) -> None:
        self.statuses[verdict.status] += 1
        self._tried.update(drawn.generator.picked)
        self._count_try(drawn.draft.size, is_taken=verdict.status != "unsupported")
        if verdict.status == "unsupported":
            self.refusals[verdict.message[:_REFUSAL_CHARACTERS]] += 1
        else:
            self._taken |= drawn.generator.picked

    def _is_always_refused(self, pick: tuple[str, str]) -> bool:
        """Whether the candidate has refused this choice more often than its other refusals explain."""
        refused_share = (self.statuses["unsupported"] + 1) / (self.statuses.total() + 2)
        tries = self._tried[pick]
        return pick not in self._taken and tries >= _FEWEST_REFUSALS and refused_share**tries < _BY_CHANCE
