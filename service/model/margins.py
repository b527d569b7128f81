"""Whether rounding in another order accounts for an error."""

from collections.abc import Iterable

from opverify.service.model.blame import SAME_SIZE
from opverify.service.model.reference import GARBAGE_ERROR
from opverify.types.model import OutputError

_OTHER_ORDER = 8
"""A graph rounds elsewhere than its nodes do, and may be this many times as far from the exact outputs."""
NEGLIGIBLE_ERROR = 2e-6
"""A few roundings of float32."""
NEGLIGIBLE_FOR_A_REWRITE = 1e-3
"""In a part of a graph whose kernels have been judged, what is left to find is a change of meaning."""


def is_beyond(error: float, other: float) -> bool:
    if error > GARBAGE_ERROR:
        return min(error, 1) > SAME_SIZE * other
    return error > max(_OTHER_ORDER * other, NEGLIGIBLE_ERROR)


def unexplained(errors: list[OutputError], honest_runs: Iterable[list[OutputError]]) -> list[OutputError]:
    """Those that are beyond the errors of every run. A run is asked for only while some are left."""
    runs = iter(honest_runs)
    while errors and (others := next(runs, None)) is not None:
        by_name = {each.name: each for each in others}
        # Without such an output, the other run did not get that far.
        errors = [each for each in errors if each.name in by_name and _is_worse(each, by_name[each.name])]
    return errors


def _is_worse(ours: OutputError, other: OutputError) -> bool:
    return is_beyond(ours.relative_error, other.relative_error) or (other.is_finite and not ours.is_finite)
