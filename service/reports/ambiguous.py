"""Counts `ambiguous` results by the readings that explain them."""

from collections.abc import Iterable

from opverify.types.run import Result
from opverify.types.verdict import Reply, Verdict


class ReadingCount(Reply):
    reading: str
    count: int = 0
    largest_relative_error: float | None = None

    def __str__(self) -> str:
        text = f"ambiguous, {self.reading}: {self.count} of the cases"
        if self.largest_relative_error is None:
            return text
        return f"{text}; largest relative error {self.largest_relative_error:.2g}"


class AmbiguousTally:
    """A result that needs several readings counts under each."""

    def __init__(self, results: Iterable[Result | Verdict] = ()) -> None:
        self._by_reading: dict[str, ReadingCount] = {}
        for result in results:
            self.add(result)

    def add(self, result: Result | Verdict) -> None:
        if result.status != "ambiguous":
            return
        for reading in result.readings:
            tally = self._by_reading.setdefault(reading, ReadingCount(reading=reading))
            tally.count += 1
            if result.relative_error is not None:
                tally.largest_relative_error = max(tally.largest_relative_error or 0.0, result.relative_error)

    @property
    def counts(self) -> list[ReadingCount]:
        """The most frequent reading first."""
        return sorted(self._by_reading.values(), key=lambda each: (-each.count, each.reading))
