"""The arithmetic that a correct implementation may work in."""

from dataclasses import dataclass, replace

from opverify.oracle.core.node import Node
from opverify.oracle.core.readings import (
    FLOAT16_ARITHMETIC,
    FLOAT32_ARITHMETIC,
    FLUSH_SUBNORMALS,
    LOST_INTERMEDIATE,
    Reading,
)
from opverify.types.dtypes import float_info, is_float

FLOAT32_ROUNDOFF = 2.0**-24
SHORT_FLOATS = ("float16", "bfloat16")


@dataclass(frozen=True)
class Precision:
    node: Node
    dtype: str
    """The type that the implementation computes in."""
    roundoff: float
    """The relative error of one rounding to nearest."""
    underflow: float
    """The absolute error of one rounding near zero."""
    largest: float
    flushed_below: float
    """Inputs of smaller magnitude may be read as zero."""
    breakdown: Reading = LOST_INTERMEDIATE
    """The reading under which a partial result may overflow, or lose all of its digits."""
    tracks_errors: bool = True

    @classmethod
    def of(cls, node: Node, dtype: str, working: str | None = None) -> "Precision":
        """The arithmetic that `node`'s readings allow for tensors of `dtype`.

        Give `working` if the node itself names the type to compute in.
        """
        if working is None:
            stays_in_16_bits = dtype in SHORT_FLOATS and node.reads(FLOAT16_ARITHMETIC)
            working = dtype if stays_in_16_bits or dtype == "float64" else "float32"
        if working == "float64" and node.reads(FLOAT32_ARITHMETIC):
            working = "float32"
        info = float_info(working)
        flushes = is_float(dtype) and node.reads(FLUSH_SUBNORMALS)
        return cls(
            node,
            working,
            # In float64 the oracle rounds as much as the candidate does, so the two can differ by twice as much.
            roundoff=float(info.eps) * (1 if working == "float64" else 0.5),
            underflow=float(info.smallest_normal if flushes else info.smallest_subnormal),
            largest=float(info.max),
            flushed_below=float(float_info(dtype).smallest_normal) if flushes else 0.0,
        )

    @property
    def ulp(self) -> float:
        """One unit in the last place, as a share of the value at most. WGSL lets an operation lose that much."""
        return 2 * self.roundoff

    @property
    def is_short(self) -> bool:
        """Whether the arithmetic has 16 bits."""
        return self.dtype in SHORT_FLOATS

    def narrows(self, dtype: str) -> bool:
        """Whether an input of `dtype` may be rounded as it is read."""
        return not is_float(dtype) or float(float_info(dtype).eps) < float(float_info(self.dtype).eps)

    def tracking(self, tracks_errors: bool) -> "Precision":
        """Without errors, a formula costs only what its values do."""
        return self if tracks_errors == self.tracks_errors else replace(self, tracks_errors=tracks_errors)

    def breaking_down_under(self, reading: Reading) -> "Precision":
        return replace(self, breakdown=reading)

    def may_break_down(self) -> bool:
        """Whether `breakdown` is in force. Ask only where it matters: after a miss, each reading asked for is tried."""
        return self.node.reads(self.breakdown)
