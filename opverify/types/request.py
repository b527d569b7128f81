"""The bodies that ask for a verdict on one case: alone, or as part of a run."""

from typing import Any

from pydantic import Field, SerializerFunctionWrapHandler, field_serializer, model_validator

from opverify.errors import InvalidCase
from opverify.types.base import Strict
from opverify.types.candidate import (
    BuiltInSpec,
    DeviceName,
    ForOneCase,
    OutputsSpec,
    Problem,
    ProblemSpec,
    ProgramSpec,
    ServedSpec,
)
from opverify.types.case import Case
from opverify.types.model import ModelReport
from opverify.types.program import Program
from opverify.types.tensor import Tensor

_KIND_BY_MAIN_FIELD: dict[str, type[Strict]] = {"outputs": OutputsSpec, "program": ProgramSpec, "problem": ProblemSpec}
_CANDIDATE_FIELDS = (*_KIND_BY_MAIN_FIELD, "twin", "faults", "remarks", "is_wgsl", "device")


class VerifyRequest(Case):
    """A case, and whose outputs to judge: by default those of the built-in kernels."""

    candidate: ForOneCase | None = Field(default=None, description="A description, or a name like onnxruntime:cpu.")
    outputs: list[Tensor] | None = Field(default=None, description="Short for a candidate of the kind `outputs`.")
    program: Program | None = Field(default=None, description="Short for a candidate of the kind `program`.")
    device: DeviceName = None
    time: bool = Field(default=False, description="Also time the kernels, if their outputs are right.")

    # No return annotation: pydantic would publish it as the schema, in place of the field's.
    @field_serializer("candidate", mode="wrap")
    def _keep_kind(self, candidate: ServedSpec | None, write: SerializerFunctionWrapHandler):  # type: ignore[no-untyped-def]
        """The kind is a default of its class, yet a body that is written without defaults needs it."""
        return None if candidate is None else {"kind": candidate.kind} | write(candidate)

    def candidate_spec(self) -> ServedSpec:
        """The candidate, whichever way it was written."""
        _refuse_several([name for name in ("outputs", "program", "candidate") if getattr(self, name) is not None])
        if self.outputs is not None:
            return OutputsSpec(outputs=self.outputs)
        if self.program is not None:
            return ProgramSpec(program=self.program, device=self.device)
        if self.candidate is None:
            return BuiltInSpec(device=self.device)
        if self.device is None:
            return self.candidate
        if not isinstance(self.candidate, BuiltInSpec | ProgramSpec) or self.candidate.device is not None:
            raise InvalidCase("device", "it is only for WGSL whose description names no device")
        return self.candidate.model_copy(update={"device": self.device})


class Submission(Strict):
    """One case of a run, and its candidate.

    In the short form the candidate's fields, such as `outputs` or `program`, stand beside `case`, and `candidate` is
    its name.
    """

    case: Case | None = Field(default=None, description="May be left out if the run already holds it.")
    candidate: ForOneCase = Field(default_factory=BuiltInSpec)
    name: str | None = Field(default=None, description="Of the result; by default the case's.")
    op: str | None = Field(default=None, description="For a result that has no case.")
    file: str | None = Field(default=None, description="Where the case came from. It is only recorded.")
    time: bool = False
    twins: bool = Field(
        default=True, description="Whether WGSL that passes is run again on inputs whose sums are exact."
    )
    in_graph: bool = Field(default=False, description="A node of a model: a large one that passes is not kept.")
    model: ModelReport | None = Field(
        default=None, description="In place of a case: what the caller's check of a whole model concludes."
    )

    @model_validator(mode="before")
    @classmethod
    def _expand_short_form(cls, body: Any) -> Any:
        if not isinstance(body, dict):
            return body
        loose = {name: body[name] for name in _CANDIDATE_FIELDS if body.get(name) is not None}
        rest = {name: value for name, value in body.items() if name not in _CANDIDATE_FIELDS}
        candidate = rest.pop("candidate", None)
        if loose:
            try:
                candidate = _gather_candidate(loose, candidate)
            except InvalidCase as contradiction:
                # Like an invalid case, this is one result of the run and leaves no position empty.
                candidate = ProblemSpec(problem=Problem.of_case(contradiction))
        return rest if candidate is None else rest | {"candidate": candidate}


def _gather_candidate(loose: dict[str, Any], name: Any) -> dict[str, Any]:
    """The description that the fields of a short form stand for."""
    main_fields = [field for field in _KIND_BY_MAIN_FIELD if field in loose]
    _refuse_several(main_fields)
    if name is not None and not (main_fields and isinstance(name, str)):
        raise InvalidCase(next(iter(loose)), "put it inside the candidate's description")
    kind = main_fields[0] if main_fields else "builtin"
    accepted = _KIND_BY_MAIN_FIELD.get(kind, BuiltInSpec).model_fields
    for field in ("twin", "faults"):
        # Dropping either could turn a failure into a pass. A problem is no pass anyway.
        if loose.get(field) and field not in accepted and kind != "problem":
            raise InvalidCase(field, "this goes with supplied outputs, and there are none")
    return {"kind": kind} | {field: value for field, value in (loose | {"name": name}).items() if field in accepted}


def _refuse_several(fields: list[str]) -> None:
    if len(fields) > 1:
        first, second = (field if field == "outputs" else f"a {field}" for field in fields[:2])
        raise InvalidCase(fields[0], f"give {first} or {second}, not both")
