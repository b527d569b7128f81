"""Arithmetic on lengths and shapes."""

from typing import TypeVar

Entry = TypeVar("Entry")


def ceil_div(dividend: int, divisor: int) -> int:
    """Divides and rounds up, exactly for integers of any size."""
    return -(-dividend // divisor)


def with_axis(entries: tuple[Entry, ...], axis: int, entry: Entry) -> tuple[Entry, ...]:
    """A shape or a chunk with its entry for `axis` replaced. `axis` must not be negative."""
    return (*entries[:axis], entry, *entries[axis + 1 :])
