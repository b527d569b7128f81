"""What a command and its page say to each other.

A job is a list of steps, each a request to one library. The reply has an outcome for each step, or only for the
first few if one fails or they are slow. Both travel as safetensors, whose tensors are the bytes that the other side
lacks, named by their digests.
Whoever holds a link can send anything, so all that comes from the page is checked and bounded here.
"""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from opverify.service.browser.content import Content
from opverify.types.base import Strict
from opverify.types.device import BASELINE_LIMITS
from opverify.types.dtypes import Array
from opverify.types.packing import as_bytes

_MOST_TENSORS = 4096
_MOST_STEPS = 4096
_MOST_AXES = 64
_MOST_FEATURES = 16
_Name = Annotated[str, Field(max_length=200)]
_Text = Annotated[str, Field(max_length=4000)]


@dataclass(frozen=True)
class Library:
    """Code that the page loads into a worker of its own. `kind` names a module in dashboard/browser/job/libraries."""

    kind: Literal["programs", "onnxruntime", "module"]
    name: str
    files: dict[str, bytes] = field(default_factory=dict)
    settings: dict[str, str] = field(default_factory=dict)
    needs_gpu: bool = True


@dataclass(frozen=True)
class Step:
    library: int
    request: dict[str, Any]
    """JSON, in which a Content may stand for bytes, and `earlier_output` for a tensor."""
    extra_seconds: float = 0
    """Beyond the offer's `timeout`."""


def tensor_for_page(array: Array) -> dict[str, Any]:
    return {"dtype": array.dtype.name, "shape": array.shape, "bytes": Content.of(as_bytes(array))}


def earlier_output(step: int, position: int) -> dict[str, Any]:
    """An output of an earlier step of the same job."""
    return {"$output": [step, position]}


class OfferedFile(Strict):
    name: str
    type: str
    digest: str
    download_bytes: int


class OfferedLibrary(Strict):
    kind: str
    name: str
    files: list[OfferedFile]
    settings: dict[str, str]
    needs_gpu: bool


class Offer(Strict):
    """What the page shows before it starts, and what it needs to start."""

    what: str
    data_bytes: int
    is_a_limit: bool
    """Whether the work stops at `data_bytes`. Otherwise that is an estimate."""
    libraries: list[OfferedLibrary]
    timeout: float
    """Seconds for one step."""
    patience: float
    """Seconds for which the command waits for a page that is gone."""
    starts_itself: bool


class _ClaimedDevice(Strict):
    """The fields of a Device that a browser knows."""

    id: _Name
    name: _Name
    driver: _Text
    backend: _Name
    software: bool
    features: list[_Name] = Field(max_length=_MOST_FEATURES)
    limits: dict[str, int]

    @field_validator("limits")
    @classmethod
    def _check_limits(cls, limits: dict[str, int]) -> dict[str, int]:
        """Kernels are planned from these, and a tiny limit would ask for millions of buffers."""
        if any(not least <= limits.get(name, 0) <= 2**53 for name, least in BASELINE_LIMITS.items()):
            raise ValueError("this GPU lacks the limits that WebGPU promises")
        return {name: limits[name] for name in BASELINE_LIMITS}


class Greeting(Strict):
    browser: _Name
    device: _ClaimedDevice | None

    @property
    def name(self) -> str:
        return self.device.name if self.device else self.browser


class ReturnedTensor(Strict):
    dtype: _Name
    shape: list[int] = Field(max_length=_MOST_AXES)
    digest: _Name


class PageProblem(Strict):
    kind: Literal["unusable", "refused", "not_opened", "not_run", "invalid", "crashed", "lost", "timed_out"]
    message: _Text


class ReturnedOutcome(Strict):
    tensors: list[ReturnedTensor] = Field(max_length=_MOST_TENSORS)
    text: _Text = ""
    problem: PageProblem | None = None


class Reply(Strict):
    number: int
    """Of the job."""
    outcomes: list[ReturnedOutcome] = Field(min_length=1, max_length=_MOST_STEPS)
    _uploads: dict[str, Array]

    @model_validator(mode="after")
    def _keep_uploads(self, info: ValidationInfo) -> Self:
        self._uploads = info.context or {}
        return self

    def uploads(self) -> dict[str, bytes]:
        return {digest: array.tobytes() for digest, array in self._uploads.items()}
