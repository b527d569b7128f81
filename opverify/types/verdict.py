"""What opverify answers."""

from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from opverify.types.case import Case
from opverify.types.tensor import Tensor

Status = Literal["pass", "ambiguous", "fail", "unsupported", "error"]
# Integers stay exact. A string is "NaN", "Infinity" or "-Infinity", which JSON has no numbers for.
Number = Annotated[int | float, BeforeValidator(lambda n: float(n) if isinstance(n, str) else n)]


class Reply(BaseModel):
    """The base of what the server sends. Unknown fields are ignored, so older clients keep working."""

    model_config = ConfigDict(ser_json_inf_nan="strings")


class Element(Reply):
    """One position of an output."""

    index: list[int]
    oracle: Number
    actual: Number
    allowed: float = Field(description="The largest error that passes here.")
    used: float = Field(description="The share of that which was used; above 1 is a mismatch.")


class Diff(Reply):
    """How an output differs from the oracle's."""

    elements: int
    mismatches: int
    max_abs: float
    max_ulp: float = Field(description="In steps of the output dtype at the oracle's value.")
    allowed_used: float = Field(description="The largest share of the allowed error; above 1 is a mismatch.")
    worst: list[Element]


class OutputVerdict(Reply):
    """One output. There is no diff if its shape or dtype is wrong."""

    oracle: Tensor | None = None
    actual: Tensor | None = None
    diff: Diff | None = None


class Finding(Reply):
    """One cause of a miss."""

    cause: str = Field(description="A stable name.")
    detail: str


class Timing(Reply):
    """The speed of kernels whose outputs were verified."""

    kernel_us: float = Field(description="Median device time of all passes, in microseconds.")
    gb_per_s: float = Field(description="The bytes of the inputs and outputs over that time.")
    copy_share: float = Field(description="That rate as a share of the device's measured copy bandwidth.")


class SubgroupRun(Reply):
    """How a kernel did with subgroups of one size."""

    size: int
    emulated: bool = Field(description="No device had this size, so it was made of workgroup memory and barriers.")
    ok: bool


class Verdict(Reply):
    """The judgement of one candidate on one case."""

    status: Status
    message: str = Field(default="", description="Why the status is not `pass`.")
    code: str | None = Field(default=None, description="For `unsupported` and `error`: a stable name for the reason.")
    device: str | None = Field(default=None, description="What computed the outputs.")
    readings: list[str] = Field(default_factory=list)
    relative_error: float | None = Field(
        default=None,
        description="Where readings explain the outputs: their root-mean-square error, as a share of the natural size.",
    )
    diagnosis: list[Finding] = Field(default_factory=list)
    warnings: list[Finding] = Field(default_factory=list, description="Worth knowing; the status ignores them.")
    compilers: list[str] = Field(
        default_factory=list, description="Those that accepted a user's WGSL: `tint`, and `naga` or `browser`."
    )
    subgroups: list[SubgroupRun] = Field(default_factory=list, description="The sizes tried, if it uses subgroups.")
    outputs: list[OutputVerdict] = Field(default_factory=list)
    timing: Timing | None = None
    twin: int | None = Field(
        default=None,
        description="If the case passed, but a twin of it (the same shapes, with inputs whose sums are exact) failed: "
        "which, from 0. `outputs` then describes it.",
    )
    twin_case: Case | None = Field(default=None, description="That twin, in a reply that holds tensors.")

    @property
    def ok(self) -> bool:
        return self.status in ("pass", "ambiguous")


class OracleReply(Reply):
    """The right outputs."""

    outputs: list[Tensor]
