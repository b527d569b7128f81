"""Changes a drawn case, one choice at a time, until it meets a kernel's conditions."""

import random
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import permutations, product

from opverify.errors import CandidateError, InvalidCase
from opverify.oracle.generation.generator import Excluded
from opverify.oracle.generation.lengths import LONGEST_AXIS
from opverify.service.candidates.conditions import Condition, Requirements
from opverify.service.hunt.draft import ChoiceKey, Draft, Drawn, Only, draw

# A repair is given up after this many draws. One that spells out its elements counts as several.
_MOST_DRAWS, _ELEMENTS_PER_DRAW = 300, 20_000
# How often changes that have not worked yet go first, so that a condition is met in all the ways that it can be.
_EXPLORING_SHARE = 0.1
# Once a condition has been met, drawing another case is cheaper than trying every change on this one.
_CHANGES_EXPLORED = 40
_VALUES_TRIED_PER_CHOICE = 4
# How a length may meet a number that a condition mentions. Those that keep most of the drawn length come first.
_LENGTH_RULES: dict[str, Callable[[int, int], int]] = {
    "round up": lambda length, number: -(-length // number) * number,
    "stay below": lambda length, number: length % number or 1,
    "exceed": lambda length, number: length + number,
    "equal": lambda length, number: number,
}


@dataclass(frozen=True)
class _ChangeLength:
    place: int
    rule: str
    number: int

    @property
    def preference(self) -> int:
        return list(_LENGTH_RULES).index(self.rule)

    def apply(self, drawn: Drawn) -> Draft | None:
        if self.place >= len(drawn.generator.lengths):
            return None
        old = drawn.generator.lengths[self.place]
        new = _LENGTH_RULES[self.rule](old, self.number)
        # A huge number is a limit on a whole tensor, which one axis need not reach.
        return None if new == old or new > old + LONGEST_AXIS else drawn.draft.with_length(self.place, new)


@dataclass(frozen=True)
class _CopyLength:
    place: int
    source: int
    preference = len(_LENGTH_RULES)

    def apply(self, drawn: Drawn) -> Draft | None:
        lengths = drawn.generator.lengths
        if max(self.place, self.source) >= len(lengths) or lengths[self.source] >= lengths[self.place]:
            return None
        return drawn.draft.with_length(self.place, lengths[self.source])


@dataclass(frozen=True)
class _Restrict:
    name: str
    value: str
    preference = _CopyLength.preference + 1

    def apply(self, drawn: Drawn) -> Draft:
        return replace(drawn.draft, named={**drawn.draft.named, self.name: [self.value]})


@dataclass(frozen=True)
class _Choose:
    key: ChoiceKey
    value: int
    preference = _Restrict.preference + 1

    def apply(self, drawn: Drawn) -> Draft | None:
        if drawn.draft.choices.get(self.key, self.value) == self.value:
            return None
        return drawn.draft.with_choices({self.key: self.value})


# `apply` gives None for a change that would do nothing. A lower `preference` is tried first.
_Change = _ChangeLength | _CopyLength | _Restrict | _Choose


@dataclass
class _Budget:
    draws_left: float = _MOST_DRAWS

    def pay_for(self, drawn: Drawn) -> bool:
        """Whether a case like this can be drawn once more."""
        listed = sum(each.size for each in drawn.case.inputs if each is not None and each.generate is None)
        self.draws_left -= 1 + listed / _ELEMENTS_PER_DRAW
        return self.draws_left >= 0


class Steering:
    """Remembers which changes met each condition, so that most repairs take one further draw for each."""

    def __init__(self, op: str, only: Only, requirements: Requirements, source: random.Random) -> None:
        self._op, self._only, self._requirements, self._random = op, only, requirements, source
        self._worked: dict[int, list[_Change]] = defaultdict(list)

    def repair(self, drawn: Drawn) -> Drawn | None:
        """The nearest case found that meets every condition."""
        try:
            unmet = self._requirements.first_unmet(drawn.case)
        except (CandidateError, InvalidCase):
            # Judging it says what is wrong.
            return drawn
        budget = _Budget()
        while unmet is not None:
            step = self._meet(drawn, unmet, budget)
            if step is None:
                return None
            drawn, unmet = step
        return drawn

    def _meet(self, drawn: Drawn, unmet: int, budget: _Budget) -> tuple[Drawn, int | None] | None:
        """A changed case that meets the conditions up to number `unmet`, and the first that it then fails."""
        for change in self._changes(drawn, unmet):
            draft = change.apply(drawn)
            if draft is None:
                continue
            if not budget.pay_for(drawn):
                return None
            try:
                changed = draw(self._op, self._only, draft, self._random.randint)
                next_unmet = self._requirements.first_unmet(changed.case)
            except (Excluded, CandidateError, InvalidCase):
                continue
            if next_unmet is None or next_unmet > unmet:
                if change not in self._worked[unmet]:
                    self._worked[unmet].append(change)
                return changed, next_unmet
        return None

    def _changes(self, drawn: Drawn, unmet: int) -> Iterator[_Change]:
        worked = self._worked[unmet]
        is_exploring = self._random.random() < _EXPLORING_SHARE
        if not is_exploring:
            yield from self._in_order(worked)
        untried = [*_length_changes(drawn, self._requirements.conditions[unmet]), *self._choice_changes(drawn)]
        if worked and len(untried) > _CHANGES_EXPLORED:
            untried = self._random.sample(untried, _CHANGES_EXPLORED)
        yield from self._in_order(untried)
        if is_exploring:
            yield from self._in_order(worked)

    def _in_order(self, changes: list[_Change]) -> list[_Change]:
        return sorted(changes, key=lambda change: (change.preference, self._random.random()))

    def _choice_changes(self, drawn: Drawn) -> Iterator[_Change]:
        for name, values in drawn.generator.offered.items():
            # Conditions are about a node's form, and the pattern of its data changes nothing there.
            if name != "values":
                yield from (_Restrict(name, each) for each in sorted(values) if each in self._only.get(name, values))
        for key in drawn.draft.choices:
            for value in self._random.sample(key.range, min(len(key.range), _VALUES_TRIED_PER_CHOICE)):
                yield _Choose(key, value)


def _length_changes(drawn: Drawn, condition: Condition) -> Iterator[_Change]:
    if not condition.is_about_lengths:
        return
    places = range(len(drawn.generator.lengths))
    for place, rule, number in product(places, _LENGTH_RULES, condition.numbers):
        yield _ChangeLength(place, rule, number)
    for place, source in permutations(places, 2):
        yield _CopyLength(place, source)
