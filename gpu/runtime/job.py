"""What the server asks of the worker, and what it gets back."""

from dataclasses import dataclass, field

from opverify.types.dtypes import Array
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
    strict: bool = False
    """Also look for overruns, changed inputs and results that vary."""


@dataclass
class JobOutcome:
    outputs: list[Array]
    """Bytes."""
    faults: list[Finding] = field(default_factory=list)
    """Misbehaviour that makes the run a failure whatever the values."""
    other_outputs: list[list[Array]] = field(default_factory=list)
    """Of repeats that gave something else."""
    remarks: list[Finding] = field(default_factory=list)
