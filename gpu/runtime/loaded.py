"""What the inspections need of a device, be it wgpu's or a browser's."""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Protocol

import numpy as np

from opverify.gpu.runtime.job import POISONS, Job, RawOutput
from opverify.types.device import Device
from opverify.types.dtypes import Array
from opverify.types.program import Buffer
from opverify.types.tensor import TensorType


class LoadedJob(ABC):
    def __init__(self, job: Job) -> None:
        self._job = job
        self.written = {
            binding.buffer for step in job.program.passes for binding in step.bindings if binding.access == "read_write"
        }

    @abstractmethod
    def run(self, poison: int = POISONS[0]) -> list[RawOutput]:
        """Runs the passes from the program's initial state, and returns its outputs."""

    @abstractmethod
    def read(self, buffers: Sequence[Buffer]) -> list[Array]:
        """The bytes that the latest run left in them."""

    def initial(self, buffer: Buffer) -> Array | None:
        """The bytes that a buffer starts with, zeros following them; None if it starts poisoned."""
        if buffer.role == "input" and buffer.tensor is not None:
            return self._job.inputs[buffer.tensor][buffer.offset : buffer.offset + buffer.size]
        return None if buffer.data is None else np.frombuffer(buffer.data, np.uint8)

    def _allocate_outputs(
        self, shapes: Mapping[int | None, list[int]]
    ) -> tuple[list[RawOutput], list[tuple[str, Array]]]:
        """The outputs, still empty, and for the name of each output buffer the place of its bytes."""
        outputs, places = [], []
        for position, described in enumerate(self._job.outputs):
            pages = [each for each in self._job.program.buffers if (each.role, each.tensor) == ("output", position)]
            output = _allocate(described, shapes.get(position), sum(page.size for page in pages))
            outputs.append(output)
            places += [(page.name, output.content[page.offset :][: page.size]) for page in pages]
        return outputs, places


class JobRunner(Hashable, Protocol):
    info: Device

    def load(self, job: Job) -> AbstractContextManager[LoadedJob]: ...


def _allocate(described: TensorType, found_shape: list[int] | None, capacity: int) -> RawOutput:
    """`found_shape` is what the program wrote to the output's shape buffer, if it has one."""
    if found_shape is not None:
        rank = len(described.shape)
        described = described.model_copy(update={"shape": tuple(found_shape[:rank])})
        # A zero on one axis must not hide garbage on the others, for which numpy would refuse the shape.
        if described.nbytes > capacity or math.prod(filter(None, described.shape)) >= 1 << 32:
            empty = described.model_copy(update={"shape": (0,) * rank})
            return RawOutput(empty, np.empty(0, np.uint8), impossible_shape=described.shape)
    return RawOutput(described, np.empty(described.nbytes, np.uint8))
