"""The lengths that axes have in models, and how they are drawn."""

import math
from collections.abc import Callable

SHORTEST_LONG_AXIS, LONGEST_AXIS = 768, 150_000

# Channels, hidden and feed-forward widths, context lengths, image planes and vocabularies.
_ROUND_LENGTHS = (
    *(2**power for power in range(18)),
    *(3 * 2**power for power in range(4, 16)),
    *(320, 576, 640, 896, 1280, 2560, 3584, 4864, 5120, 11008, 12544, 14336, 28672),
    *(30522, 32000, 50176, 50257, 128256, 150_000),
)


def draw_length(integer: Callable[[int, int], int], low: int, high: int, is_round: bool) -> int:
    """A length from `low` to `high`, uniform on a logarithmic scale. `integer` draws a number between two ends.

    With `is_round` it is moved to the nearest length that models really have.
    """
    log_range = math.log(high / low)
    # The steps are so fine that every length can be drawn, even at the high end.
    steps = math.ceil(high * log_range) + 1
    length = round(low * math.exp(log_range * integer(0, steps) / steps))
    if not is_round:
        return length
    in_range = [each for each in _ROUND_LENGTHS if low <= each <= high]
    return min(in_range, key=lambda each: abs(each - length), default=length)
