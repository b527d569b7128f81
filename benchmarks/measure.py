"""What the benchmarks share: medians, means and Markdown tables."""

import statistics
import time
from collections.abc import Callable, Iterable


def seconds(work: Callable[[], object], repeats: int = 5) -> float:
    """The median, after one call to warm up."""
    work()
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def mean(ratios: Iterable[float]) -> str:
    listed = list(ratios)
    return f"{statistics.geometric_mean(listed):.2f}x over {len(listed)} rows" if listed else "not measured"


def header(*titles: str) -> None:
    print()
    row(*titles)
    print("|---" * len(titles) + "|")


def row(*cells: object) -> None:
    print("| " + " | ".join(map(_cell_text, cells)) + " |", flush=True)


def _cell_text(cell: object) -> str:
    if cell is None:
        return "-"
    if isinstance(cell, float):
        return f"{cell:,.0f}" if cell >= 20 else f"{cell:,.1f}"
    return str(cell)
