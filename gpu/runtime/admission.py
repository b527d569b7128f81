"""Checks a user's Program against its case and a device before it runs."""

import math
from collections.abc import Iterator
from contextlib import suppress

from opverify.errors import InvalidCase, LimitExceeded, Unsupported, quote
from opverify.gpu.runtime.wgsl.module import read
from opverify.gpu.runtime.wgsl.sizes import Sizes
from opverify.gpu.runtime.wgsl.tokens import Unreadable
from opverify.oracle.core.operator import DataShapedOperator, Operator
from opverify.types.device import BASELINE_LIMITS, Device
from opverify.types.program import LENGTH_BYTES, Program
from opverify.types.verdict import Finding

MAX_PASSES = 1024
_FEATURE_NAMES = {"f16": {"shader-f16"}, "subgroups": {"subgroup", "subgroups"}}
"""For each extension of WGSL, what wgpu and browsers call the feature that it needs."""


def check_program(operator: Operator, program: Program, max_wgsl: int) -> None:
    """Raises InvalidCase unless the program fits the case and the service's limits."""
    if len(program.passes) > MAX_PASSES or len(program.buffers) > 4 * MAX_PASSES:
        raise LimitExceeded("program", f"the limit is {MAX_PASSES} passes and {4 * MAX_PASSES} buffers")
    if (size := sum(map(len, {step.wgsl for step in program.passes}))) > max_wgsl:
        raise LimitExceeded("program.passes", f"{size:,} bytes of WGSL is above the limit of {max_wgsl:,} (max_wgsl)")
    total = sum(buffer.size for buffer in program.buffers)
    operator.node.limits.check("max_case_bytes", total, "program.buffers", "bytes of buffers")
    covered = [0] * len(operator.largest_outputs)
    for position, buffer in sorted(enumerate(program.buffers), key=lambda each: each[1].offset):
        field, tensor = f"program.buffers[{position}]", buffer.tensor or 0
        if buffer.role == "input" and operator.node.optional(tensor) is None:
            raise InvalidCase(field, f"the case has no input {tensor}")
        if buffer.role == "output":
            if tensor >= len(covered):
                raise InvalidCase(field, f"the case has no output {tensor}")
            if buffer.offset != covered[tensor]:
                raise InvalidCase(field, f"the buffers of output {tensor} must follow each other from offset 0")
            covered[tensor] += buffer.size
    for position, (output, size) in enumerate(zip(operator.largest_outputs, covered, strict=True)):
        if size < output.nbytes:
            raise InvalidCase(
                "program.buffers", f"output {position} is {output}, {output.nbytes} bytes; they hold {size}"
            )
    _check_shape_buffers(operator, program)


def _check_shape_buffers(operator: Operator, program: Program) -> None:
    """Without one, a kernel that miscounts would be read at the oracle's shape, and could pass."""
    wanted = operator.largest_outputs if isinstance(operator, DataShapedOperator) else []
    buffers = sorted((each for each in program.buffers if each.role == "shape"), key=lambda each: each.tensor or 0)
    if buffers and not wanted:
        raise InvalidCase("program.buffers", f"{operator.node.op} takes no shape buffer, as its shapes are known")
    if [buffer.tensor for buffer in buffers] != list(range(len(wanted))):
        why = f"the shapes of {operator.node.op}'s outputs depend on the data"
        raise InvalidCase("program.buffers", f"{why}, so each needs one buffer with the role 'shape'")
    for buffer, output in zip(buffers, wanted, strict=True):
        if buffer.size < LENGTH_BYTES * len(output.shape):
            raise InvalidCase(
                "program.buffers", f"{quote(buffer.name)} needs a u32 for each of {len(output.shape)} axes"
            )


def check_limits(program: Program, device: Device) -> list[Finding]:
    """Raises Unsupported if the device is too small or lacks a feature. Warns of what other devices may lack."""
    for extension in sorted(_extensions(program) & _FEATURE_NAMES.keys()):
        if _FEATURE_NAMES[extension].isdisjoint(device.features):
            raise Unsupported(f"the program has `enable {extension}`, which {device.name} lacks")
    needs = _needs(program)

    def above(limits: dict[str, int]) -> str:
        return ", ".join(
            f"{name} {need:,} (of {limits[name]:,})" for name, need in needs.items() if need > limits[name]
        )

    if excess := above(device.limits):
        raise Unsupported(f"the program needs more than {device.name} has: {excess}")
    if excess := above(BASELINE_LIMITS):
        return [Finding(cause="above_default_limits", detail=f"needs more than every WebGPU device has: {excess}")]
    return []


def _needs(program: Program) -> dict[str, int]:
    sizes = {buffer.name: buffer.size for buffer in program.buffers}
    needs = {"max-buffer-size": max(sizes.values(), default=0)}

    def need(name: str, amount: int) -> None:
        needs[name] = max(needs.get(name, 0), amount)

    for step in program.passes:
        need("max-compute-workgroups-per-dimension", max(step.workgroups))
        for kind in ("uniform", "storage"):
            bound = [sizes[each.buffer] for each in step.bindings if (each.access == "uniform") == (kind == "uniform")]
            need(f"max-{kind}-buffers-per-shader-stage", len(bound))
            need(f"max-{kind}-buffer-binding-size", max(bound, default=0))
    for wgsl, entry_point in {(step.wgsl, step.entry_point) for step in program.passes}:
        for name, amount in _needs_of_shader(wgsl, entry_point):
            need(name, amount)
    return needs


def _needs_of_shader(wgsl: str, entry_point: str) -> Iterator[tuple[str, int]]:
    # What cannot be read is left for the compilers to refuse.
    with suppress(Unreadable):
        sizes = Sizes(read(wgsl))
        yield "max-compute-workgroup-storage-size", sizes.workgroup_bytes(entry_point)
        size = sizes.workgroup_size(entry_point)
        yield "max-compute-invocations-per-workgroup", math.prod(size)
        for axis, length in zip("xyz", size, strict=False):
            yield f"max-compute-workgroup-size-{axis}", length


def _extensions(program: Program) -> set[str]:
    enabled: set[str] = set()
    for wgsl in {step.wgsl for step in program.passes}:
        with suppress(Unreadable):
            enabled |= read(wgsl).enabled
    return enabled
