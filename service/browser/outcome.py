"""What one step gave, as arrays or as an error."""

from dataclasses import dataclass

from opverify.errors import (
    CandidateError,
    DeviceLost,
    InvalidCase,
    OpverifyError,
    RuntimeUnavailable,
    Unsupported,
    WorkerCrashed,
    WorkerTimedOut,
)
from opverify.service.browser.messages import PageProblem, ReturnedTensor
from opverify.types.base import naming_the_field
from opverify.types.dtypes import Array
from opverify.types.packing import from_bytes
from opverify.types.tensor import TensorType


@dataclass(frozen=True)
class Outcome:
    tensors: list[tuple[ReturnedTensor, bytes]]
    text: str = ""
    problem: PageProblem | None = None

    def arrays(self) -> list[Array]:
        """Raises the problem, if there is one."""
        if self.problem:
            raise _error(self.problem)
        return [_array(position, *tensor) for position, tensor in enumerate(self.tensors)]


def _array(position: int, claimed: ReturnedTensor, content: bytes) -> Array:
    try:
        with naming_the_field():
            described = TensorType(dtype=claimed.dtype, shape=tuple(claimed.shape))
    except InvalidCase as refusal:
        raise CandidateError(f"output {position}: {refusal}") from None
    if len(content) != described.nbytes:
        sizes = f"takes {described.nbytes:,} bytes, and its data has {len(content):,}"
        raise CandidateError(f"output {position} is {described}, which {sizes}")
    return from_bytes(content, described.dtype, described.size).reshape(described.shape)


def _error(problem: PageProblem) -> OpverifyError:
    message = problem.message.strip()
    match problem.kind:
        case "unusable":
            return RuntimeUnavailable(f"the library does not load in the browser: {message}")
        case "refused" | "not_opened" | "not_run":
            return Unsupported(message)
        case "invalid":
            return CandidateError(message)
        case "crashed":
            return WorkerCrashed(message)
        case "lost":
            return DeviceLost(f"the device was lost on each of two tries: {message}")
        case "timed_out":
            return WorkerTimedOut("no result within the limit (case_timeout); the page's worker was restarted")
