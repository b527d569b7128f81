"""How many invocations share a fold. A team is some neighbours within one workgroup."""

from opverify.errors import Unsupported

BUSY_THREADS = 1 << 17
"""Enough invocations to keep a large GPU's memory busy."""
_FEWEST_TURNS, _MOST_TURNS = 8, 1 << 14
"""Fewer turns do not repay a member. Some drivers end an invocation's loops after 65,535 in all."""


def next_power_of_two(count: int) -> int:
    """The least that is at least `count`."""
    return 1 << (max(count, 1) - 1).bit_length()


def team_for(members: int, workgroup_size: int) -> int:
    """The power of two that covers `members`, or else the largest that divides the workgroup."""
    largest_divisor = workgroup_size & -workgroup_size
    return min(largest_divisor, next_power_of_two(members))


def team_within_loop_limit(turns: int, workgroup_size: int) -> int:
    """For a loop of so many `turns` that only one team shares. Raises Unsupported if none is large enough."""
    team = team_for(turns // _FEWEST_TURNS, workgroup_size)
    if turns > team * _MOST_TURNS:
        raise Unsupported(f"a loop of {turns:,} turns is too long for a workgroup of {workgroup_size}")
    return team
