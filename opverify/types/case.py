"""One ONNX node with its inputs, and what is asked about it."""

from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from opverify.errors import quote
from opverify.types.base import Strict
from opverify.types.tensor import Tensor, TensorType

NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False)]


def _plain(value: Any) -> Any:
    """An attribute as JSON holds it, so that a case means the same before and after it is sent."""
    if isinstance(value, Tensor):
        return value.model_dump()
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, list | tuple):
        return [item.item() if isinstance(item, np.generic) else item for item in value]
    return value


class PrintedTolerance(Strict):
    """For `expected` values printed to few digits: each holds within `atol` or within `rtol`."""

    atol: NonNegative
    rtol: NonNegative


class OutputTolerance(Strict):
    """Of one output. With neither, that output has the derived bound."""

    atol: NonNegative | None = None
    rtol: NonNegative | None = None


class Case(Strict):
    """An operator, its attributes and its inputs. A numpy array is accepted wherever a tensor is."""

    name: str | None = None
    op: str = Field(max_length=200)
    domain: str | None = Field(
        default=None,
        max_length=200,
        exclude=True,
        description="Such as com.microsoft. It becomes the beginning of `op`, where it may also be written.",
    )
    opset: int | None = Field(default=None, description="Of the operator's domain. Defaults to the newest.")
    attributes: dict[str, Any] = Field(default_factory=dict)
    inputs: list[Tensor | None] = Field(description="In ONNX order; null for an omitted one.")
    constants: list[Annotated[int, Field(ge=0)]] = Field(
        default_factory=list, description="The positions of inputs that a runtime gets as a model's weights."
    )
    output_count: int | None = Field(
        default=None, ge=1, le=1024, description="How many outputs the node has, where ONNX leaves a choice."
    )
    output_names: list[str] | None = Field(
        default=None,
        min_length=1,
        max_length=64,
        description="Which outputs the node has, by the schema's names, if it leaves out one before another.",
    )
    expected: list[Tensor | None] | None = Field(
        default=None, description="Checked against the oracle; null for an output that is left open."
    )
    expected_tolerance: PrintedTolerance | None = None
    declared: list[TensorType] | None = Field(
        default=None, description="The outputs' dtypes and shapes, checked against the oracle."
    )
    atol: NonNegative | None = Field(default=None, description="With `rtol`, replaces the derived bound.")
    rtol: NonNegative | None = None
    output_tolerances: list[OutputTolerance] | None = Field(
        default=None, max_length=1024, description="Instead of `atol` and `rtol`: one for each output."
    )
    readings: list[str] | None = Field(
        default=None,
        description="Other readings of the specs that this case requires. Any that it does not list fails.",
    )
    excused: list[str] = Field(
        default_factory=list, description="Readings of the specs that give `ambiguous` where they would otherwise fail."
    )
    workgroup_size: int | None = Field(default=None, ge=1, description="For the built-in kernels.")
    caveat: str | None = Field(default=None, description="Every verdict on the case repeats it as a warning.")
    note: str | None = None
    source: str | None = Field(default=None, description="Credit for where the case comes from.")

    @field_validator("attributes")
    @classmethod
    def _plain_attributes(cls, attributes: dict[str, Any]) -> dict[str, Any]:
        return {name: _plain(value) for name, value in attributes.items()}

    @model_validator(mode="after")
    def _qualify_the_operator(self) -> Self:
        """From here on `op` alone says which operator this is."""
        written = self.op.rpartition(".")[0]
        if self.domain and written and written != self.domain:
            raise ValueError(f"op {quote(self.op)} is not in domain {quote(self.domain)}")
        if self.domain not in (None, "", "ai.onnx") and not written:
            self.op = f"{self.domain}.{self.op}"
        self.domain = None
        return self

    @property
    def has_tolerance(self) -> bool:
        return self.atol is not None or self.rtol is not None or self.output_tolerances is not None

    @property
    def has_taken_a_side(self) -> bool:
        return self.expected is not None or self.readings is not None
