"""The ways in which the roundings of a sum can all lean to one side."""

from dataclasses import dataclass
from enum import Enum, auto


class Rounding(Enum):
    NEAREST = auto()
    """Leans only where the data make it lean: on equal, cyclic or sorted terms, or beside a huge one."""
    TOWARD_ZERO = auto()
    ONE_WAY = auto()
    """Always up, or always down."""


@dataclass(frozen=True)
class SecondLook:
    """A request to replay sums on their real terms, made once an output misses the bound for scattered roundings."""

    rounding: Rounding
    suspects: tuple[tuple[int, ...], ...]
    """The indices of the output elements that missed by the most."""
