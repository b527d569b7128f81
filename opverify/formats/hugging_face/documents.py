"""What a test.json and a manifest.json hold, under the names that they use."""

from typing import Any

from pydantic import BaseModel, Field

from opverify.types.base import Strict
from opverify.types.tensor import TensorType


class FileTensor(TensorType):
    data: dict[str, Any] | None = None


class FileOutput(FileTensor):
    tolerance: float | None = None
    relTolerance: float | None = None
    allowNaN: bool = False


class FileCase(Strict):
    name: str | None = None
    attrs: dict[str, Any] = Field(default_factory=dict)
    args: dict[str, Any] = Field(default_factory=dict)
    inputs: dict[str, FileTensor | None]
    outputs: dict[str, FileOutput] = Field(min_length=1)
    tolerance: float | None = None
    relTolerance: float | None = None
    allowNaN: bool = False
    provenance: dict[str, Any] = Field(default_factory=dict)
    skipGpu: dict[str, str] = Field(default_factory=dict)
    readings: list[str] | None = None
    """opverify's own, so that a user can follow the advice that a verdict gives."""
    # These choose a device and a variant of that project's kernel, and do not change the right answer.
    requires: dict[str, Any] = Field(default_factory=dict)
    tunables: dict[str, Any] = Field(default_factory=dict)


class CaseFile(BaseModel):
    op: str | None = None
    fixtureArrays: dict[str, Any] = Field(default_factory=dict)
    cases: list[dict[str, Any]]


class Binding(BaseModel):
    onnx: str | None = None
    """The ONNX name, where the key is another."""


class Manifest(BaseModel):
    """The part of a kernel's manifest that says what its cases mean."""

    domain: str
    name: str
    sinceVersion: int | None = None
    inputs: dict[str, Binding] = Field(default_factory=dict)
    outputs: dict[str, Binding] = Field(default_factory=dict)

    @property
    def op(self) -> str:
        return f"{self.domain}.{self.name}"
