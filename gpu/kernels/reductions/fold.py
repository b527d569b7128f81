"""How elements are combined into one. fold.wgsl holds the arithmetic."""

from dataclasses import dataclass
from typing import Literal

from opverify.errors import Unsupported
from opverify.gpu.codegen.builder import Builder, Storage
from opverify.types.dtypes import is_float
from opverify.types.packing import bit_width


@dataclass(frozen=True)
class Fold:
    kind: Literal["sum", "product", "average", "extreme", "rank", "exponentials", "moments"]
    """`average` counts its own elements, and rounds integers down. `rank` finds the position of the extreme."""
    dtype: str
    power: int | Literal["p"] | None = None
    """A sum adds this power of the magnitudes: 1, 2, or the uniform `power`."""
    last_step: Literal["", "mean", "sqrt", "log", "root"] = ""
    order: Literal["largest", "smallest", "ascending"] = "largest"
    """Which element is best. A NaN beats all numbers, except in `ascending`."""
    prefers_last: bool = False
    skips_nan: bool = False

    def __post_init__(self) -> None:
        if self.uses_float32 and self.bits == 64:
            raise Unsupported(f"WGSL has no floats that can hold {self.dtype}")

    @property
    def bits(self) -> int:
        return bit_width(self.dtype)

    @property
    def is_float(self) -> bool:
        return is_float(self.dtype)

    @property
    def is_signed(self) -> bool:
        return self.dtype.startswith("int")

    @property
    def uses_float32(self) -> bool:
        if self.kind in ("extreme", "rank"):
            return False
        if self.kind in ("exponentials", "moments"):
            return True
        if self.dtype == "float64":
            # Products and plain sums of float64 are done in software.
            only_adds = self.kind == "sum" and not self.last_step and self.power != 2
            return not (only_adds or self.kind == "product")
        return self.is_float or self.last_step in ("sqrt", "log", "root")

    @property
    def words(self) -> int:
        """The size of a State, which sums up some of the elements."""
        if self.kind == "average":
            return 2 if self.uses_float32 else 4
        fields = {"rank": 2, "exponentials": 2, "moments": 4}.get(self.kind, 1)
        return 2 * fields if self.bits == 64 else fields

    def states(self, build: Builder, count: int) -> Storage:
        """Scratch for `count` States, to be used with `words` lanes."""
        return build.scratch("uint32", count * self.words)
