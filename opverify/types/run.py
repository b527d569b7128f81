"""Runs: many cases on one or more devices, and their stored results."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from opverify.types.base import Strict
from opverify.types.candidate import INVALID_CASE_CODES, ForManyCases
from opverify.types.case import Case
from opverify.types.device import Device
from opverify.types.model import ModelReport
from opverify.types.tensor import Tensor, TensorType
from opverify.types.verdict import Finding, Reply, Status, SubgroupRun, Timing, Verdict

LONGEST_TITLE = 300
RunState = Literal["running", "done", "cancelled", "interrupted"]
RunKind = Literal["check", "playground", "hunt", "model"]
ChangeKind = Literal[
    "newly_failing",
    "failing_without_earlier",
    "newly_unsupported",
    "newly_ambiguous",
    "other_reading",
    "slower",
    "fixed",
    "newly_supported",
    "no_longer_ambiguous",
    "still_failing",
    "missing",
    "added",
]


class RunRequest(Strict):
    """With neither `cases` nor `total`, the run takes the bundled fixtures."""

    id: str | None = Field(
        default=None, pattern=r"^[A-Za-z0-9_-]{8,64}$", description="Choose one to make a retry harmless."
    )
    title: str = Field(default="", max_length=LONGEST_TITLE)
    kind: RunKind = "check"
    cases: list[Case] | None = None
    op: str | None = Field(default=None, description="Keeps the cases of this operator.")
    match: str | None = Field(default=None, description="Keeps the cases whose name contains this.")
    candidate: ForManyCases | None = Field(
        default=None, description="What the server runs, such as onnxruntime:cpu; by default the built-in kernels."
    )
    devices: list[str] = Field(
        default_factory=list, max_length=256, description="Default: the first device. `all` is one of every kind."
    )
    time: bool = False
    external: Device | None = Field(
        default=None, description="The caller's own device: it fetches each Program and submits the outputs."
    )
    total: int | None = Field(
        default=None, ge=0, lt=2**31, description="The caller submits at least this many cases, one by one."
    )


class Result(Reply):
    """One case on one device, in brief."""

    position: int
    name: str
    op: str
    file: str | None = None
    case_digest: str | None = Field(default=None, description="Equal for equal cases, whatever their names.")
    device: str | None = None
    device_kind: str | None = Field(default=None, description="The adapter's name, backend and driver.")
    software: bool = Field(default=False, description="Whether the adapter computes on the processor.")
    host: str | None = Field(default=None, description="The host of a fleet that judged it.")
    status: Status | None = Field(default=None, description="Null while the case waits.")
    message: str = ""
    code: str | None = Field(default=None, description="As in the verdict.")
    readings: list[str] = Field(default_factory=list)
    relative_error: float | None = Field(default=None, description="As in the verdict.")
    twin: int | None = Field(default=None, description="As in the verdict. The stored case is then that twin.")
    diagnosis: list[Finding] = Field(default_factory=list)
    warnings: list[Finding] = Field(default_factory=list)
    compilers: list[str] = Field(default_factory=list, description="As in the verdict.")
    subgroups: list[SubgroupRun] = Field(default_factory=list, description="As in the verdict.")
    allowed_used: float | None = None
    timing: Timing | None = None
    seconds: float = 0.0
    model: ModelReport | None = Field(default=None, description="In the last result of a model's run.")

    @property
    def ok(self) -> bool:
        return self.status in ("pass", "ambiguous")

    @property
    def is_invalid_case(self) -> bool:
        return self.status == "error" and self.code in INVALID_CASE_CODES


class ResultWithOutputs(Result):
    """The reply to a submission that asks for the outputs."""

    outputs: list[Tensor] | None = Field(
        default=None, description="Those that were judged. A repeated call has them only if they were stored."
    )


class ResultDetail(Result):
    """A result with what is needed to read and replay it."""

    verdict: Verdict | None = None
    adapter: Device | None = None
    version: str = Field(description="Of the opverify that judged it.")
    spec: dict[str, Any] | None = Field(default=None, description="The case, without the elements of large tensors.")
    output_types: list[TensorType] = Field(default_factory=list, description="What the oracle gives.")
    actual_types: list[TensorType] = Field(default_factory=list, description="What the candidate gave.")
    origin: Literal["built-in", "program", "outputs"] = "built-in"
    submission_digest: str | None = Field(default=None, description="Tells a repeated PUT from a different one.")
    has_program: bool = False
    has_outputs: bool = False


class Run(Reply):
    id: str
    title: str
    kind: RunKind
    state: RunState
    message: str = ""
    created: datetime
    version: str
    total: int
    counts: dict[Status, int] = Field(default_factory=dict)
    devices: list[str] = Field(default_factory=list)


class LatestResult(Result):
    """A result that no later check has replaced."""

    run: str


class Cell(Reply):
    """How one operator did on one device, by the latest result of each case."""

    op: str
    device: str
    column: str = Field(description="The device, or for a fleet's host its kind, since like hosts share their cases.")
    run: str = Field(description="The newest of the runs that these results are from.")
    counts: dict[Status, int] = Field(default_factory=dict)


class Disagreement(Reply):
    """A case whose verdict depends on the device."""

    op: str
    name: str
    results: list[Result] = Field(description="One for each device.")


class Change(Reply):
    before: Result | None
    after: Result | None


class RunDifference(Reply):
    """What changed from one set of results to another."""

    newly_failing: list[Change] = Field(default_factory=list, description="New cases that fail count too.")
    fixed: list[Change] = Field(default_factory=list)
    slower: list[Change] = Field(default_factory=list)
    still_failing: list[Change] = Field(default_factory=list)
    missing: list[Change] = Field(default_factory=list, description="In the earlier results only.")


class RunChanges(Reply):
    """Every difference between two runs, each under one kind."""

    changes: dict[ChangeKind, list[Change]] = Field(default_factory=dict)
    unchanged: int = 0
    timed_in_software: int = Field(default=0, description="Pairs whose times were too noisy to compare.")
    before_columns: list[str] = Field(description="The devices on which the earlier run has results.")
    after_columns: list[str]
