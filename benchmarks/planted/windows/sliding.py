"""The sliding window that the planted pools and convolutions share."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.planted.numpy_kernel import mistake, require
from opverify.types.dtypes import Array

Widths = list[tuple[int, int]]
"""The padding before and after each axis."""
Pad = Callable[[Array, Widths, float], Array]


def pad_with(x: Array, widths: Widths, value: float) -> Array:
    return np.pad(x, widths, constant_values=value)


@dataclass(frozen=True)
class Window:
    kernel: tuple[int, ...]
    strides: list[int]
    dilations: list[int]
    widths: Widths

    @classmethod
    def of(cls, kernel: tuple[int, ...], given: dict[str, Any]) -> "Window":
        has_implied_pads = given["auto_pad"].startswith("SAME") or given.get("ceil_mode") or given.get("output_shape")
        require(not has_implied_pads, "explicit pads")
        rank = len(kernel)
        pads = given.get("pads") or [0] * 2 * rank
        widths = [(0, 0), (0, 0), *zip(pads[:rank], pads[rank:], strict=True)]
        return cls(kernel, given.get("strides") or [1] * rank, given.get("dilations") or [1] * rank, widths)

    @property
    def extents(self) -> Array:
        return np.asarray((np.array(self.kernel) - 1) * self.dilations + 1)

    def taps(self, padded: Array) -> Iterator[tuple[tuple[int, ...], Array]]:
        """Each tap, and a view of what it reads in every window."""
        spans = np.array(padded.shape[2:]) - self.extents + 1
        for tap in np.ndindex(*self.kernel):
            starts = np.array(tap) * self.dilations
            yield tap, padded[(slice(None), slice(None), *map(slice, starts, starts + spans, self.strides))]


def _rows_run_on(x: Array, widths: Widths, value: float) -> Array:
    """What should be padding along the last axis is read from the neighbouring rows."""
    (before, after), width = widths[-1], x.shape[-1]
    reads = np.arange(0, x.size, width)[:, None] + np.arange(before + width + after)
    rows = pad_with(x.reshape(-1), [(before, after)], value)[reads].reshape(*x.shape[:-1], -1)
    return pad_with(rows, [*widths[:-1], (0, 0)], value)


ROWS_RUN_ON = mistake("columns lack their range check", "padding_leaks", pad=_rows_run_on)
