"""A page's GPU as a host for Programs. They get the same inspections as on this machine's devices."""

import statistics
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from opverify.errors import CandidateError, Unsupported
from opverify.gpu.runtime import inspection
from opverify.gpu.runtime.job import POISONS, Job, JobOutcome, RawOutput
from opverify.gpu.runtime.loaded import LoadedJob
from opverify.service.browser.content import Content
from opverify.service.browser.messages import Library, Step
from opverify.service.browser.page import Page
from opverify.service.workers.gpu_host import GpuHost
from opverify.types.device import Device
from opverify.types.dtypes import Array
from opverify.types.program import Buffer

_MOST_REPEATS_IN_SOFTWARE = 3
_STAMP_BYTES = 8


class PageGpus(GpuHost):
    def __init__(self, page: Page, device_name: str) -> None:
        """`device_name` is what --device says, such as chromium:baseline."""
        super().__init__(workers=1, timeout=1, default_device=device_name)
        self._page, self._id = page, device_name.partition(":")[0]
        self._library = page.add(Library("programs", "WebGPU compute shaders"))
        self._runners: dict[str, _Runner] = {}

    def devices(self) -> list[Device]:
        claimed = self._page.connect().device
        assert claimed, "a page without a GPU is turned away"
        return [Device(**claimed.model_dump() | {"id": self._id})]

    def run(self, device: Device, job: Job) -> JobOutcome:
        return inspection.run(self._runner(device), job)

    def meets_loop_cap(self, device: Device, job: Job) -> bool:
        return inspection.meets_loop_cap(self._runner(device), job)

    def time(self, device: Device, job: Job, repeats: int = 20) -> float:
        if "timestamp-query" not in device.features:
            raise Unsupported(f"{device.name} has no timestamp queries")
        repeats = min(repeats, _MOST_REPEATS_IN_SOFTWARE) if device.software else repeats
        (stamps,) = _Loaded(self._runner(device), job).ask({"repeats": repeats}, [2 * repeats * _STAMP_BYTES])
        nanoseconds = stamps.view(np.int64)
        if (median := statistics.median((nanoseconds[1::2] - nanoseconds[::2]).tolist())) <= 0:
            raise Unsupported("the kernel is quicker than the browser's clock, which is coarse on purpose")
        return float(median) / 1000

    def _runner(self, device: Device) -> "_Runner":
        return self._runners.setdefault(device.id, _Runner(self._page, self._library, device))


class _Runner:
    def __init__(self, page: Page, library: int, device: Device) -> None:
        self.page, self.library, self.info = page, library, device

    @contextmanager
    def load(self, job: Job) -> Iterator["_Loaded"]:
        yield _Loaded(self, job)


class _Loaded(LoadedJob):
    """The page keeps nothing of a job, so that it may be reloaded between two runs."""

    def __init__(self, runner: _Runner, job: Job) -> None:
        super().__init__(job)
        self._runner = runner
        self._request = {
            "device": runner.info.model_dump(include={"features", "limits"}),
            "program": Content.of(job.program.model_dump_json(exclude_none=True).encode()),
            "inputs": [(position, Content.of(content.data)) for position, content in job.inputs.items()],
        }
        self._poison = POISONS[0]
        self._contents: dict[str, Array] = {}

    def run(self, poison: int = POISONS[0]) -> list[RawOutput]:
        buffers = self._job.program.buffers
        self._poison, self._contents = poison, {}
        # The inspections of a user's kernel go on to read all else that it may have written.
        self.read([each for each in buffers if each.role in ("output", "shape") or self._will_be_read(each)])
        shapes = {
            each.tensor: self._contents[each.name].view(np.uint32).tolist() for each in buffers if each.role == "shape"
        }
        outputs, places = self._allocate_outputs(shapes)
        for name, place in places:
            place[:] = self._contents[name][: place.size]
        return outputs

    def read(self, buffers: Sequence[Buffer]) -> list[Array]:
        if missing := [each for each in buffers if each.name not in self._contents]:
            names = [each.name for each in missing]
            contents = self.ask({"poison": self._poison, "read": names}, [each.size for each in missing])
            self._contents |= dict(zip(names, contents, strict=True))
        return [self._contents[each.name] for each in buffers]

    def ask(self, request: dict[str, Any], sizes: list[int]) -> list[Array]:
        """Runs the Program, and returns bytes of those sizes."""
        (outcome,) = self._runner.page.run([Step(self._runner.library, self._request | request)])
        contents = outcome.arrays()
        if [(each.dtype.name, each.shape) for each in contents] != [("uint8", (size,)) for size in sizes]:
            raise CandidateError("the page has returned other buffers than were asked for")
        return contents

    def _will_be_read(self, buffer: Buffer) -> bool:
        return self._job.strict and buffer.name in self.written
