"""A case as the choices that it was drawn from, so that it can be drawn again with one of them changed."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from opverify.oracle.core.operator import operators
from opverify.oracle.generation.generator import CaseGenerator
from opverify.types.case import Case

Only = Mapping[str, Sequence[str]]
"""For some named choices, such as `dtype`, the values that cases may have."""
Integer = Callable[[int, int], int]


class ChoiceKey(NamedTuple):
    """Names a choice. Unlike its position, this mostly stays the same when an earlier choice adds or removes others."""

    low: int
    high: int
    earlier: int
    """How many choices with the same range came before."""

    @property
    def range(self) -> range:
        return range(self.low, self.high + 1)


@dataclass(frozen=True)
class Draft:
    size: str
    turn: int | None = None
    choices: Mapping[ChoiceKey, int] = field(default_factory=dict)
    """In the order in which they were made."""
    named: Only = field(default_factory=dict)
    """Restrictions on top of the hunt's own."""
    lengths: Mapping[int, int] = field(default_factory=dict)
    """Replacements for some of `CaseGenerator.lengths`."""

    def with_choices(self, changed: Mapping[ChoiceKey, int]) -> "Draft":
        return replace(self, choices={**self.choices, **changed})

    def with_length(self, place: int, length: int) -> "Draft":
        return replace(self, lengths={**self.lengths, place: length})


@dataclass
class Drawn:
    case: Case
    generator: CaseGenerator
    draft: Draft
    """With every choice that was made."""


def draw(op: str, only: Only, draft: Draft, integer: Integer) -> Drawn:
    """`integer` makes the choices that the draft leaves open. Raises Excluded."""
    made: dict[ChoiceKey, int] = {}
    earlier: Counter[tuple[int, int]] = Counter()

    def choose(low: int, high: int) -> int:
        if low == high:
            return low
        key = ChoiceKey(low, high, earlier[low, high])
        earlier[low, high] += 1
        made[key] = draft.choices[key] if key in draft.choices else integer(low, high)
        return made[key]

    generator = CaseGenerator(op, choose, {**only, **draft.named}, draft.size, draft.turn, draft.lengths)
    return Drawn(operators()[op].draw(generator), generator, replace(draft, choices=made))
