"""Cuts a sequence into passes, since old lavapipe silently ends an invocation's loops after 65,535 turns in all."""

from collections.abc import Iterator

from opverify.errors import Unsupported

_MOST_TURNS = 60_000


def require_turns(turns: int) -> None:
    """For loops that cannot be cut into passes."""
    if turns > _MOST_TURNS:
        raise Unsupported(f"an invocation would take {turns:,} turns of its loops, and some drivers stop at 65,535")


def passes_over(steps: int, turns_per_step: int) -> Iterator[tuple[int, int]]:
    """The first step of each pass, and the one after its last."""
    require_turns(turns_per_step)
    per_pass = _MOST_TURNS // turns_per_step
    for first in range(0, steps, per_pass):
        yield first, min(first + per_pass, steps)
