"""Descriptions of the candidates that a request may name.

Folders, Python functions and commands are left out on purpose: no request can make a server read a path or run code.
"""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field

from opverify.errors import CandidateError, InvalidCase, LimitExceeded, NotCovered, OpverifyError, Unsupported, unknown
from opverify.types.base import Strict
from opverify.types.case import Case
from opverify.types.device import Device
from opverify.types.program import Program
from opverify.types.tensor import Tensor
from opverify.types.verdict import Finding, Verdict

LONGEST_NAME = 300
_LONGEST_MESSAGE = 20_000
INVALID_CASE_CODES = (InvalidCase.code, LimitExceeded.code)
"""The codes of an `error` that is the fault of the case, and not of the candidate."""

Provider = Literal["cpu", "webgpu"]
PROVIDERS: tuple[Provider, ...] = get_args(Provider)
Name = Annotated[str | None, Field(max_length=LONGEST_NAME, description="What reports call the candidate.")]
DeviceName = Annotated[str | None, Field(description="An id from /v1/devices, or part of a name.")]


class Problem(Strict):
    """Why there are no outputs to judge."""

    status: Literal["unsupported", "error"]
    message: str = Field(max_length=_LONGEST_MESSAGE)
    code: str | None = Field(default=None, max_length=100, description="As in a verdict.")

    @classmethod
    def of_case(cls, refusal: InvalidCase) -> Self:
        """For a case that cannot be judged, whatever the candidate."""
        if isinstance(refusal, NotCovered):
            return cls(status="unsupported", message=str(refusal)[:_LONGEST_MESSAGE], code=refusal.code)
        return cls(status="error", message=f"invalid case: {refusal}"[:_LONGEST_MESSAGE], code=refusal.code)

    @classmethod
    def of_candidate(cls, failure: OpverifyError) -> Self:
        """For a valid case. An InvalidCase is then about what the candidate made, such as its Program."""
        return cls(
            status="unsupported" if isinstance(failure, Unsupported) else "error",
            message=str(failure)[:_LONGEST_MESSAGE],
            code=CandidateError.code if isinstance(failure, InvalidCase) else failure.code,
        )

    def verdict(self) -> Verdict:
        usual_code = Unsupported.code if self.status == "unsupported" else CandidateError.code
        return Verdict(status=self.status, message=self.message, code=self.code or usual_code)


class TwinOutputs(Strict):
    """An exact twin of the case that the caller ran too, and found wrong."""

    number: int = Field(ge=0, lt=2**31)
    case: Case
    outputs: list[Tensor]


class BuiltInSpec(Strict):
    """The built-in kernels."""

    kind: Literal["builtin"] = "builtin"
    device: DeviceName = None


class ProgramSpec(Strict):
    """The caller's WGSL, to be run on the server."""

    kind: Literal["program"] = "program"
    program: Program
    name: Name = None
    device: DeviceName = None
    require_tint: bool | None = Field(default=None, description="Makes it an `error` if the server has no Tint.")


class OnnxRuntimeSpec(Strict):
    """ONNX Runtime with one provider, which never falls back to another."""

    kind: Literal["onnxruntime"] = "onnxruntime"
    provider: Provider
    device: DeviceName = Field(default=None, description="Only in a fleet: the hosts of these devices run it.")

    def heading_on(self, device: Device) -> str:
        """Under which a host's results are listed. It names no adapter, because the runtime picks its own."""
        return f"{device.host}/onnxruntime:{self.provider}"


class OutputsSpec(Strict):
    """Outputs that were computed elsewhere."""

    kind: Literal["outputs"] = "outputs"
    outputs: list[Tensor]
    name: Name = None
    twin: TwinOutputs | None = Field(default=None, description="Judged if `outputs` are right.")
    faults: list[Finding] = Field(default_factory=list, description="Misbehaviour that the caller saw.")
    remarks: list[Finding] = Field(default_factory=list, description="Added to the verdict's warnings.")


class ProblemSpec(Strict):
    """A candidate elsewhere that gave no outputs."""

    kind: Literal["problem"] = "problem"
    problem: Problem
    name: Name = None
    is_wgsl: bool = Field(default=False, description="Lists the result under `device`, beside those of its Programs.")
    device: DeviceName = None


ServedSpec = BuiltInSpec | ProgramSpec | OnnxRuntimeSpec | OutputsSpec | ProblemSpec
"""Everything that a server can judge."""

BY_SHORT_NAME: dict[str, dict[str, str]] = {
    "builtin": {"kind": "builtin"},
    **{f"onnxruntime:{provider}": {"kind": "onnxruntime", "provider": provider} for provider in PROVIDERS},
}
"""The candidates that a request can name with the same text as `--with`."""


def _reading(union: Any) -> BeforeValidator:
    """Expands a short name, and refuses a kind that `union` lacks with a message that says what a server runs."""
    kinds = [spec.model_fields["kind"].default for spec in get_args(union)]
    advice = "folders, Python functions and commands run only on the command line"

    def read(given: Any) -> Any:
        if isinstance(given, str):
            if given not in BY_SHORT_NAME:
                raise ValueError(f"{unknown('candidate', given, BY_SHORT_NAME)} ({advice})")
            return BY_SHORT_NAME[given]
        if isinstance(given, dict) and given.get("kind") not in kinds:
            raise ValueError(f"{unknown('kind', given.get('kind'), kinds)} ({advice})")
        return given

    short_name = Annotated[str, Field(json_schema_extra={"enum": [*BY_SHORT_NAME]})]
    return BeforeValidator(read, json_schema_input_type=union | short_name)


ForOneCase = Annotated[ServedSpec, Field(discriminator="kind"), _reading(ServedSpec)]
"""The type of a request's `candidate` field."""
_ReusableSpec = BuiltInSpec | OnnxRuntimeSpec
ForManyCases = Annotated[_ReusableSpec, Field(discriminator="kind"), _reading(_ReusableSpec)]
"""The same for a run. A Program or outputs fit only one case."""
