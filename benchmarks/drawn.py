"""Benchmark rows whose shapes are drawn from a seed, so that no kernel can have been tuned for them."""

import math
import random
from collections.abc import Iterator
from dataclasses import dataclass

from benchmarks.families.resampling import pad, resize
from benchmarks.families.windows import unpool
from benchmarks.rows import case, noise
from opverify.errors import LimitExceeded
from opverify.oracle.core.operator import resolve
from opverify.types.case import Case

_FEWEST_BYTES = 160 << 20
# For each kind of plane: its number of axes, and the shortest and the longest that each may be.
_PLANES = {
    "usual": (2, 50, 400),
    "tiny": (2, 5, 16),
    "huge": (2, 1500, 2500),
    "rank3": (1, 2000, 40000),
    "rank5": (3, 20, 70),
}


@dataclass(frozen=True)
class _Input:
    dtype: str
    batch: int
    channels: int
    spatial: list[int]
    is_channels_last: bool

    def arranged(self, batch: int, channels: int, spatial: list[int]) -> list[int]:
        """One number for each axis, in this input's order."""
        return [batch, *spatial, channels] if self.is_channels_last else [batch, channels, *spatial]

    @property
    def shape(self) -> list[int]:
        return self.arranged(self.batch, self.channels, self.spatial)

    def __str__(self) -> str:
        return f"{self.dtype} {'x'.join(map(str, self.shape))}"


def drawn_rows(seed: int, count: int = 40) -> Iterator[Case]:
    """Odd widths, channels last, uint8, ranks 3 and 5, extreme ratios, tiny and huge planes; 160 MB or more each."""
    source = random.Random(seed)
    while count:
        # Each row is drawn twice: once to measure one image, and again with a batch that reaches the size.
        state = source.getstate()
        try:
            image_bytes = resolve(_draw(source, batch=1)).nbytes
        except LimitExceeded:
            continue
        source.setstate(state)
        count -= 1
        yield _draw(source, math.ceil(_FEWEST_BYTES / image_bytes))


def _draw(source: random.Random, batch: int) -> Case:
    op = source.choice(["Resize"] * 5 + ["Pad"] * 2 + ["GlobalMaxPool"] * 2 + ["MaxUnpool"])
    takes_images = op in ("Resize", "Pad")
    floats = ["float32"] * 4 + ["float16"] * 2
    dtype = source.choice([*floats, "uint8"] if takes_images else floats)
    plane = source.choice(["usual", "usual", "usual", "tiny", "huge", "rank3", "rank5"])
    axes, shortest, longest = _PLANES[plane]
    spatial = [source.randint(shortest, longest) for _ in range(axes)]
    channels = source.choice([1, 3] if plane == "huge" else [3, 4, 16, 21, 64])
    x = _Input(dtype, batch, channels, spatial, is_channels_last=takes_images and source.random() < 0.3)
    match op:
        case "GlobalMaxPool":
            return case(f"gmp {x}", op, [noise(x.shape, dtype)])
        case "MaxUnpool":
            return unpool(f"unpool {x}", x.shape, 2, dtype)
        case "Pad":
            return _draw_pad(source, x)
        case _:
            return _draw_resize(source, x, extreme_ratios=plane in ("usual", "rank3"))


def _draw_pad(source: random.Random, x: _Input) -> Case:
    mode = source.choice(["constant", "reflect", "edge", "wrap"])
    amounts = x.arranged(0, 0, [source.randint(1, 4) for _ in x.spatial])
    return pad(f"pad {mode} {x}", x.shape, amounts, mode, x.dtype)


def _draw_resize(source: random.Random, x: _Input, extreme_ratios: bool) -> Case:
    mode = source.choice(["nearest", "linear", "linear", "cubic"])
    ratios = [2, 2, 1.5, 0.5, 0.7, 3]
    ratio = source.choice([*ratios, 12, 0.08] if extreme_ratios else ratios)
    # Without antialias a strong reduction reads only some of its input, and bytes per second would flatter it.
    if mode == "nearest":
        ratio = max(ratio, 0.5)
    antialias = ratio < 0.5
    sizes = x.arranged(x.batch, x.channels, [max(round(length * ratio), 1) for length in x.spatial])
    label = f"{mode} aa" if antialias else mode
    return resize(f"{label} x{ratio} {x}", x.shape, sizes, x.dtype, mode=mode, antialias=int(antialias))
