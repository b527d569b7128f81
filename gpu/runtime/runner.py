"""Runs a Program on one wgpu device. Lives in the worker process."""

import statistics
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np
import wgpu
from wgpu.backends.wgpu_native._ffi import lib

from opverify.errors import CandidateError, DeviceLost, DoesNotCompile, Unsupported
from opverify.gpu.runtime.adapters import open_device
from opverify.gpu.runtime.clock import SPIN, Clock
from opverify.gpu.runtime.job import POISONS, Job, RawOutput
from opverify.gpu.runtime.loaded import LoadedJob
from opverify.gpu.runtime.transfer import Transfers
from opverify.gpu.runtime.wgsl.for_naga import for_naga
from opverify.types.device import Device
from opverify.types.dtypes import Array
from opverify.types.program import Buffer, Pass

_PIPELINES = 512
_SPINS = 8
_POISON_BYTES = 4 << 20
_BINDING_TYPES = {"read": "read-only-storage", "read_write": "storage", "uniform": "uniform"}
_USAGE = wgpu.BufferUsage
_COPIES = _USAGE.COPY_SRC | _USAGE.COPY_DST


class Runner:
    def __init__(self, device: Device) -> None:
        self.info = device
        self.device = open_device(device)
        self.transfers = Transfers(self.device)
        self.pipeline = lru_cache(_PIPELINES)(self._compile)
        self.clock = Clock()
        self.poisons = {}
        for poison in POISONS:
            self.poisons[poison] = self.device.create_buffer(size=_POISON_BYTES, usage=_COPIES)
            self.device.queue.write_buffer(self.poisons[poison], 0, np.full(_POISON_BYTES, poison, np.uint8))

    @contextmanager
    def load(self, job: Job) -> Iterator["Loaded"]:
        """The job's buffers are new and die with the block, so no job can see another's bytes."""
        buffers: dict[str, Any] = {}
        try:
            for buffer in job.program.buffers:
                usage = _USAGE.UNIFORM if buffer.role == "uniform" else _USAGE.STORAGE
                buffers[buffer.name] = self.device.create_buffer(size=buffer.size, usage=usage | _COPIES)
            yield Loaded(self, job, buffers)
        except wgpu.GPUError as problem:
            raise _failure(problem) from None
        finally:
            for each in buffers.values():
                each.destroy()

    def _compile(self, wgsl: str, entry_point: str, accesses: tuple[str, ...], is_users: bool) -> tuple[Any, Any]:
        code = for_naga(wgsl) if is_users else wgsl
        entries = [
            {
                "binding": slot,
                "visibility": wgpu.ShaderStage.COMPUTE,
                "buffer": {"type": _BINDING_TYPES[access]},
            }
            for slot, access in enumerate(accesses)
        ]
        layout = self.device.create_bind_group_layout(entries=entries)
        pipeline = self.device.create_compute_pipeline(
            layout=self.device.create_pipeline_layout(bind_group_layouts=[layout]),
            compute={"module": self.device.create_shader_module(code=code), "entry_point": entry_point},
        )
        return pipeline, layout


class Loaded(LoadedJob):
    """A job whose buffers and pipelines are on the device."""

    def __init__(self, runner: Runner, job: Job, buffers: dict[str, Any]) -> None:
        super().__init__(job)
        self._runner, self._buffers = runner, buffers
        self._device = runner.device
        self._steps = [self._bind(step) for step in job.program.passes]
        self._has_run = False

    def run(self, poison: int = POISONS[0]) -> list[RawOutput]:
        encoder = self._device.create_command_encoder()
        for buffer in self._job.program.buffers:
            target = self._buffers[buffer.name]
            content = self.initial(buffer)
            if content is None and poison == 0:
                encoder.clear_buffer(target)
            elif content is None:
                for start in range(0, buffer.size, _POISON_BYTES):
                    size = min(_POISON_BYTES, buffer.size - start)
                    encoder.copy_buffer_to_buffer(self._runner.poisons[poison], 0, target, start, size)
            elif not self._has_run:
                self._runner.transfers.upload(target, content)
            elif buffer.name in self.written:
                self._runner.transfers.upload(target, np.pad(content, (0, buffer.size - content.size)))
        self._has_run = True
        self._encode(encoder)
        return self._download_outputs(encoder)

    def _download_outputs(self, encoder: Any) -> list[RawOutput]:
        shape_buffers = [buffer for buffer in self._job.program.buffers if buffer.role == "shape"]
        shapes = {}
        if shape_buffers:
            self._device.queue.submit([encoder.finish()])
            encoder = None
            for buffer, content in zip(shape_buffers, self.read(shape_buffers), strict=True):
                shapes[buffer.tensor] = content.view(np.uint32).tolist()
        outputs, places = self._allocate_outputs(shapes)
        self._runner.transfers.download(encoder, [(self._buffers[name], place) for name, place in places])
        return outputs

    def read(self, buffers: Sequence[Buffer]) -> list[Array]:
        contents = [np.empty(buffer.size, np.uint8) for buffer in buffers]
        targets = [(self._buffers[buffer.name], host) for buffer, host in zip(buffers, contents, strict=True)]
        self._runner.transfers.download(None, targets)
        return contents

    def time(self, repeats: int) -> float:
        """The median device time of all passes together, in microseconds. Call `run` first."""
        if "timestamp-query" not in self._runner.info.features:
            raise Unsupported(f"{self._runner.info.name} has no timestamp queries")
        if not self._runner.info.software:
            with self._runner.load(Job(SPIN, {}, [])) as spin:
                self._runner.clock.speed_up(lambda: spin._measure(_SPINS))
        return self._measure(repeats)

    def _measure(self, repeats: int) -> float:
        stamps = self._device.create_query_set(type="timestamp", count=2 * repeats)
        resolved = self._device.create_buffer(size=16 * repeats, usage=_USAGE.QUERY_RESOLVE | _COPIES)
        encoder = self._device.create_command_encoder()
        for turn in range(repeats):
            places = {"beginning_of_pass_write_index": 2 * turn, "end_of_pass_write_index": 2 * turn + 1}
            self._encode(encoder, timestamp_writes={"query_set": stamps, **places})
        encoder.resolve_query_set(stamps, 0, 2 * repeats, resolved, 0)
        ticks = np.empty(2 * repeats, np.int64)
        self._runner.transfers.download(encoder, [(resolved, ticks.view(np.uint8))])
        resolved.destroy()
        tick_ns = float(lib.wgpuQueueGetTimestampPeriod(self._device.queue._internal))
        return float(statistics.median((ticks[1::2] - ticks[::2]).tolist())) * tick_ns / 1000

    def _bind(self, step: Pass) -> tuple[Any, Any, tuple[int, int, int]]:
        accesses = tuple(str(binding.access) for binding in step.bindings)
        try:
            pipeline, layout = self._runner.pipeline(step.wgsl, step.entry_point, accesses, self._job.is_users)
        except wgpu.GPUError as problem:
            raise _failure(problem, f"{step.label or 'a pass'} does not compile: ", DoesNotCompile) from None
        entries = [
            {"binding": slot, "resource": {"buffer": self._buffers[binding.buffer]}}
            for slot, binding in enumerate(step.bindings)
        ]
        return pipeline, self._device.create_bind_group(layout=layout, entries=entries), step.workgroups

    def _encode(self, encoder: Any, **options: Any) -> None:
        compute = encoder.begin_compute_pass(**options)
        for pipeline, group, workgroups in self._steps:
            compute.set_pipeline(pipeline)
            compute.set_bind_group(0, group)
            compute.dispatch_workgroups(*workgroups)
        compute.end()


def _failure(problem: Exception, context: str = "", kind: type[CandidateError] = CandidateError) -> CandidateError:
    """wgpu says only in its wording that a device is of no more use. This is the one place that reads it."""
    text = str(problem).strip()[:4000]
    is_lost = any(sign in text.lower() for sign in ("out of memory", "not enough memory", "is lost"))
    return DeviceLost(context + text) if is_lost else kind(context + text)
