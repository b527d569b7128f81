"""Cuts a sequence into passes, since old lavapipe silently ends an invocation's loops after 65,535 turns in all."""

from collections.abc import Iterator

from opverify.errors import Unsupported

_MOST_TURNS = 60_000


def passes_over(steps: int, turns_per_step: int) -> Iterator[tuple[int, int]]:
    """The first step of each pass, and the one after its last."""
    if turns_per_step > _MOST_TURNS:
        raise Unsupported(f"one step takes {turns_per_step:,} turns of a loop, and some drivers stop at 65,535")
    per_pass = _MOST_TURNS // turns_per_step
    for first in range(0, steps, per_pass):
        yield first, min(first + per_pass, steps)
