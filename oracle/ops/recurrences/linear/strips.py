"""The results of a linear recurrence, a strip at a time: some of the value channels of one head.

No channel depends on another. With errors and sizes, the results take twelve times a float16 tensor.
"""

import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from opverify.oracle.compute.chunks import THREADS, Chunk, Returned, as_slice, in_parallel, overlap, run_all, runs
from opverify.oracle.compute.shelf import Need, Shelf
from opverify.oracle.core.answer import Answer
from opverify.oracle.ops.recurrences.linear.scan import PLANES
from opverify.types.dtypes import Array

Kind = Literal["output", "final", "kept", "deltas"]
_STRIP_ELEMENTS = 1 << 20
"""Of all results together, in one plane. A result that has no more than this in all strips is held whole."""
_CASE_BYTES_PER_ELEMENT = 2 * len(PLANES) * 8
"""In a large case, the strips of all threads may take half of its bytes."""


class Strip(NamedTuple):
    head: int
    channels: range


class Strips:
    def __init__(
        self,
        scan: Callable[[Strip], Mapping[Kind, Array]],
        shape: tuple[int, int],
        per_channel: Mapping[Kind, int],
        case_bytes: int,
        need: Need,
    ) -> None:
        """`shape` is [head, channel], and `per_channel` counts the elements of each result for one of those."""
        self._scan, (heads, width) = scan, shape
        most = max(_STRIP_ELEMENTS, case_bytes // (_CASE_BYTES_PER_ELEMENT * max(THREADS, 2)))
        self._channels = [range(width)[cut] for cut in runs(width, sum(per_channel.values()), most)]
        self.all = [Strip(head, channels) for head in range(heads) for channels in self._channels]
        self.small_kinds = {kind for kind, count in per_channel.items() if count * heads * width <= _STRIP_ELEMENTS}
        self._small: dict[tuple[Strip, Kind], Array] = {}
        self._shelf: Shelf[Array] = Shelf(need)
        self._latest: dict[int, tuple[Strip, Mapping[Kind, Array]]] = {}
        """By thread."""

    def result(self, strip: Strip, kind: Kind) -> Array:
        found = self._small.get((strip, kind)) if kind in self.small_kinds else self._shelf.find((strip, kind))
        if found is not None:
            return found
        thread = threading.get_ident()
        latest = self._latest.get(thread)
        if latest is None or latest[0] != strip:
            del latest
            self._latest.pop(thread, None)
            latest = self._latest[thread] = strip, self._scan(strip)
            for each, array in latest[1].items():
                if each in self.small_kinds:
                    self._small[strip, each] = array
                else:
                    self._shelf.offer((strip, each), array)
        return latest[1][kind]

    def overlapping(self, head: int, channels: slice) -> Iterator[tuple[Strip, slice, slice]]:
        """The strips that hold some of the channels, each with where those lie in it, and where among `channels`."""
        for own in self._channels:
            if shared := overlap(own, channels):
                yield Strip(head, own), as_slice(shared, own.start), as_slice(shared, channels.start)

    def each(self, job: Callable[[Strip], Returned]) -> Iterator[Returned]:
        numbers: list[Chunk] = [(slice(number, number + 1),) for number in range(len(self.all))]
        try:
            yield from in_parallel(numbers, lambda chunk: job(self.all[chunk[0].start]))
        finally:
            self._latest.clear()


@dataclass
class AnswerInStrips(Answer):
    """One thread takes all chunks of a strip, so that it is scanned only once."""

    strips: Strips = field(kw_only=True)
    kind: Kind = field(kw_only=True)
    chunks_of: Callable[[Strip], Iterator[Chunk]] = field(kw_only=True)

    def each_chunk(self, job: Callable[[Chunk], Returned], bounded: bool) -> Iterator[Returned]:
        if self.kind in self.strips.small_kinds:
            run_all(self.strips.each(partial(self.strips.result, kind=self.kind)))
            yield from super().each_chunk(job, bounded)
            return
        for results in self.strips.each(lambda strip: [job(chunk) for chunk in self.chunks_of(strip)]):
            yield from results


def flat_indices(chunk: Chunk, shape: tuple[int, ...]) -> Array:
    """Of a chunk's elements, in row-major order."""
    return np.ravel(np.ravel_multi_index(np.ix_(*(np.arange(cut.start, cut.stop) for cut in chunk)), shape))
