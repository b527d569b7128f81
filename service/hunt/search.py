"""Draws cases from a seed and has them judged until the time is up."""

import random
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from multiprocessing.pool import ThreadPool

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
# A draw does not know the verdicts on the last quarter of the draws before it, or on the last 256 if those are fewer.
_DRAWS_PER_UNKNOWN_VERDICT, _MOST_UNKNOWN_VERDICTS = 4, 256


@dataclass
class _Turn:
    number: int
    tries: int = 0


@dataclass
class _Pending:
    drawn: Drawn
    turn: _Turn
    verdict: Callable[[], Verdict]
    """Waits for it, or has the case judged now."""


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
    """The same seed and the same answers give the same cases, however fast they come and however many at once.

    For that, the search learns from each verdict a fixed number of draws later, even if it could have it at once.
    """

    def __init__(self, op: str, only: Only, seed: int, judge: Judge, requires: Requirements | None = None) -> None:
        self._op, self._only, self._judge, self._random = op, only, judge, random.Random(seed)
        self.steering = Steering(op, only, requires, self._random) if requires else None
        self.statuses: Counter[str] = Counter()
        self.refusals: Counter[str] = Counter()
        # The named choices, as (name, value), that were tried and that the candidate took at least once.
        self._tried: Counter[tuple[str, str]] = Counter()
        self._taken: set[tuple[str, str]] = set()
        self._sizes = [size for size in SIZES if size in only.get("size", SIZES)]
        self._draws = self._excluded_in_a_row = 0
        # The counts below are by size.
        self._turns: Counter[str] = Counter()
        self._open_turns: dict[str, deque[_Turn]] = defaultdict(deque)
        self._repaired: Counter[str] = Counter()
        self._beyond_repair: Counter[str] = Counter()

    def attempts(self, deadline: float, limit: int | None = None, threads: int = 1) -> Iterator[Attempt]:
        """In the order of their drawing. With several `threads`, that many cases are judged at once."""
        pending: deque[_Pending] = deque()
        with ExitStack() as stack:
            pool = stack.enter_context(ThreadPool(threads)) if threads > 1 else None
            while time.monotonic() < deadline:
                unknown = min(self._draws // _DRAWS_PER_UNKNOWN_VERDICT, _MOST_UNKNOWN_VERDICTS)
                if len(pending) <= unknown and self.statuses.total() + len(pending) != limit:
                    if found := self._draw():
                        case = found[0].case
                        verdict = pool.apply_async(self._judge, (case,)).get if pool else partial(self._judge, case)
                        pending.append(_Pending(*found, verdict))
                    continue
                if not pending:
                    return
                oldest = pending.popleft()
                # Its size may have been ruled out since it was drawn.
                if oldest.drawn.draft.size in self._sizes:
                    yield self._learn(oldest)

    def draw_nothing_above(self, size: str) -> None:
        self._sizes = [each for each in self._sizes if SIZES.index(each) <= SIZES.index(size)] or self._sizes

    def _draw(self) -> tuple[Drawn, _Turn] | None:
        """None if what came up is not worth judging."""
        size = self._next_size()
        turns = self._open_turns[size]
        if not turns:
            turns.append(_Turn(self._turns[size]))
            self._turns[size] += 1
        try:
            drawn = self._steered(draw(self._op, self._only, Draft(size, turns[0].number), self._random.randint))
        except Excluded as problem:
            self._count_exclusion(size, problem)
            return None
        if drawn is None:
            self._try_again(size, turns.popleft())
            return None
        if any(map(self._is_always_refused, drawn.generator.picked)) and self._random.random() > _RETRIED_SHARE:
            return None
        self._excluded_in_a_row = 0
        self._draws += 1
        return drawn, turns.popleft()

    def _count_exclusion(self, size: str, problem: Excluded) -> None:
        self._excluded_in_a_row += 1
        if self._excluded_in_a_row == _MOST_EXCLUDED_IN_A_ROW:
            raise OpverifyError(f"the restrictions leave no case to draw: {problem}") from None
        # This size may be the only one that the restrictions rule out.
        if self._excluded_in_a_row % (_MOST_EXCLUDED_IN_A_ROW // len(SIZES)) == 0 and len(self._sizes) > 1:
            self._sizes.remove(size)

    def _next_size(self) -> str:
        count, sizes = self._draws, self._repairable_sizes() or self._sizes
        large_turns_due = sum(count >= turn for turn in _LARGE_TURNS) + (count + 1) // _LARGE_EVERY
        wanted = _ROUND_OF_SIZES[count % len(_ROUND_OF_SIZES)]
        if (self._turns["large"] < large_turns_due or self._open_turns["large"]) and "large" in sizes:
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

    def _try_again(self, size: str, turn: _Turn) -> None:
        turn.tries += 1
        if turn.tries < _TRIES_PER_TURN:
            self._open_turns[size].append(turn)

    def _learn(self, pending: _Pending) -> Attempt:
        drawn, verdict = pending.drawn, pending.verdict()
        self.statuses[verdict.status] += 1
        self._tried.update(drawn.generator.picked)
        if verdict.status == "unsupported":
            self.refusals[verdict.message[:_REFUSAL_CHARACTERS]] += 1
            self._try_again(drawn.draft.size, pending.turn)
        else:
            self._taken |= drawn.generator.picked
        return Attempt(drawn.case, verdict, drawn.draft)

    def _is_always_refused(self, pick: tuple[str, str]) -> bool:
        """Whether the candidate has refused this choice more often than its other refusals explain."""
        refused_share = (self.statuses["unsupported"] + 1) / (self.statuses.total() + 2)
        tries = self._tried[pick]
        return pick not in self._taken and tries >= _FEWEST_REFUSALS and refused_share**tries < _BY_CHANCE
