"""How many invocations share a fold. A team is some neighbours within one workgroup."""

BUSY_THREADS = 1 << 17
"""Enough invocations to keep a large GPU's memory busy."""


def next_power_of_two(count: int) -> int:
    """The least that is at least `count`."""
    return 1 << (max(count, 1) - 1).bit_length()


def team_for(members: int, workgroup_size: int) -> int:
    """The power of two that covers `members`, or else the largest that divides the workgroup."""
    largest_divisor = workgroup_size & -workgroup_size
    return min(largest_divisor, next_power_of_two(members))
