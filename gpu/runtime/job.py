"""What the server asks of the worker, and what it gets back."""

from dataclasses import dataclass, field

import numpy as np

from opverify.types.dtypes import Array, Shape
from opverify.types.packing import as_bytes, from_bytes
from opverify.types.program import Program
from opverify.types.tensor import TensorType
from opverify.types.verdict import Finding

# Complements of each other, and finite in every float format: a NaN would pass where NaN is right.
POISONS = (0x7B, 0x84)


@dataclass
class Job:
    program: Program
    inputs: dict[int, Array]
    """The bytes of each input that the program reads, by its position in the case."""
    outputs: list[TensorType]
    """A `shape` buffer of the program replaces the shape of its output."""
    strict: bool = False
    """Also look for overruns, changed inputs and results that vary."""
    is_users: bool = False
    """The WGSL was written for browsers, and not with naga's ways in mind. It may also hang or crash."""
    reorders: bool = False
    """Also run the invocations of each workgroup in other orders, which shows up a missing barrier."""


@dataclass
class RawOutput:
    """An output as bytes, which cross to another process without a copy whatever their dtype."""

    type: TensorType
    content: Array
    impossible_shape: Shape | None = None
    """One that the program gave and that its buffers cannot hold. The output is then empty."""

    def numpy(self) -> Array:
        return from_bytes(self.content, self.type.dtype, self.type.size).reshape(self.type.shape)

    def is_same_as(self, other: "RawOutput") -> bool:
        """The padding after an odd number of narrow elements may differ."""
        return self.type.shape == other.type.shape and np.array_equal(as_bytes(self.numpy()), as_bytes(other.numpy()))


@dataclass
class JobOutcome:
    outputs: list[RawOutput]
    faults: list[Finding] = field(default_factory=list)
    """Misbehaviour that makes the run a failure whatever the values."""
    other_outputs: list[list[RawOutput]] = field(default_factory=list)
    """Of repeats that gave something else."""
    variation: Finding | None = None
    """Why they differ, if that is known."""
    remarks: list[Finding] = field(default_factory=list)
