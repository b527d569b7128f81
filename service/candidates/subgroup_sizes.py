"""Finds a way to run a Program at each size of subgroup: on a device that has the size, or else by emulation."""

import math
from dataclasses import dataclass, field
from functools import lru_cache
from threading import Condition

import numpy as np
from cachetools import LRUCache, cached

from opverify.errors import CandidateError, Unsupported
from opverify.gpu.runtime.admission import check_limits
from opverify.gpu.runtime.job import Job
from opverify.gpu.runtime.wgsl.emulation import Emulation
from opverify.gpu.runtime.wgsl.module import read
from opverify.gpu.runtime.wgsl.sizes import Sizes
from opverify.gpu.runtime.wgsl.subgroups import subgroup_features
from opverify.gpu.runtime.wgsl.tokens import Unreadable
from opverify.service.candidates.base import Subgroups
from opverify.service.workers.gpu_host import GpuHost
from opverify.service.workers.tint import Tint
from opverify.types.device import Device
from opverify.types.program import SUBGROUP_SIZES, Binding, Buffer, Pass, Program
from opverify.types.tensor import TensorType

_MOST_INVOCATIONS_EMULATED = 1 << 20
_PROBE = """
enable subgroups;
@group(0) @binding(0) var<storage, read_write> found: vec2<u32>;
@compute @workgroup_size(128) fn main(@builtin(local_invocation_index) index: u32, @builtin(subgroup_size) size: u32) {
  let lanes = subgroupAdd(1u);
  if index == 0u { found = vec2(size, lanes); }
}
"""


@dataclass(frozen=True)
class Way:
    """A device and a Program that together have these subgroups."""

    subgroups: Subgroups
    device: Device
    program: Program


@dataclass
class Ways:
    found: list[Way] = field(default_factory=list)
    """The one on the user's own device first, if it is among them."""
    left_out: dict[int, str] = field(default_factory=dict)
    """For each other size, why."""


def uses_subgroups(program: Program) -> bool:
    try:
        return any(subgroup_features(read(step.wgsl)) for step in program.passes)
    except Unreadable:
        return False


def find_ways(program: Program, device: Device, gpus: GpuHost, tint: Tint) -> Ways:
    """For the sizes that the Program is meant for."""
    wanted = sorted(set(program.subgroup_sizes or SUBGROUP_SIZES))
    by_size: dict[int, Way] = {}

    def consider(offered: Device | None) -> None:
        if offered and _fits(program, offered) and (size := _size_on(gpus, offered)) in wanted:
            by_size.setdefault(size, Way(Subgroups(size, is_emulated=False), offered, program))

    for each in [device, *gpus.devices()]:
        consider(each)
    for size in wanted:
        if size not in by_size:
            consider(gpus.lavapipe_with(size))
    ways = Ways(list(by_size.values()))
    for size in (each for each in wanted if each not in by_size):
        try:
            emulated = _emulated(program, size, tint)
            check_limits(emulated, device)
            ways.found.append(Way(Subgroups(size, is_emulated=True), device, emulated))
        except (Unsupported, CandidateError) as why:
            ways.left_out[size] = str(why)
    return ways


def _fits(program: Program, device: Device) -> bool:
    try:
        check_limits(program, device)
    except Unsupported:
        return False
    return True


@cached(LRUCache(64), key=lambda gpus, device: (gpus, device.id), condition=Condition())
def _size_on(gpus: GpuHost, device: Device) -> int:
    """Measured, since a driver may report more lanes than it adds. 0 if it does, or if it fails."""
    found = Buffer(name="found", role="output", tensor=0, size=8)
    step = Pass(wgsl=_PROBE, bindings=[Binding(buffer=found.name)], workgroups=(1, 1, 1))
    job = Job(Program(buffers=[found], passes=[step]), {}, [TensorType(dtype="uint32", shape=(2,))], is_users=True)
    try:
        reported, added = gpus.run(device, job).outputs[0].content.view(np.uint32).tolist()
    except CandidateError:
        return 0
    return int(reported) if reported == added else 0


def _emulated(program: Program, size: int, tint: Tint) -> Program:
    passes = []
    for step in program.passes:
        module = read(step.wgsl)
        if not subgroup_features(module):
            passes.append(step)
            continue
        invocations = math.prod([*step.workgroups, *Sizes(module).workgroup_size(step.entry_point)])
        if invocations > _MOST_INVOCATIONS_EMULATED:
            raise Unsupported(f"a pass has more than {_MOST_INVOCATIONS_EMULATED:,} invocations")
        if isinstance(emulation := _emulation(step.wgsl, tint), str):
            raise Unsupported(emulation)
        passes.append(step.model_copy(update={"wgsl": emulation[size]}))
    return program.model_copy(update={"passes": passes})


@lru_cache(32)
def _emulation(wgsl: str, tint: Tint) -> dict[int, str] | str:
    """The shader for each size, or why there is none."""
    try:
        emulation = Emulation(read(wgsl), tint.accepts)
    except (Unsupported, Unreadable) as why:
        return str(why)
    return {size: emulation.at(size) for size in SUBGROUP_SIZES}
