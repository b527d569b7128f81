"""Holds a user's Program to what browsers enforce and wgpu does not."""

from collections import Counter
from contextlib import suppress

from opverify.errors import RefusedByBrowsers, quote
from opverify.gpu.runtime.wgsl.module import read
from opverify.gpu.runtime.wgsl.subgroups import subgroup_features
from opverify.gpu.runtime.wgsl.tokens import Unreadable
from opverify.service.workers.tint import Tint
from opverify.types.program import Pass, Program


def check_with_tint(program: Program, tint: Tint) -> None:
    """Raises RefusedByBrowsers, or TintUnavailable."""
    for step in program.passes:
        if (refusal := tint.refusal(step)) is not None:
            raise RefusedByBrowsers(f"{_name(step)} does not compile with Tint, as in Chrome and Edge: {refusal}")


def check_without_compiler(program: Program) -> None:
    """The rules that hold whether or not there is a Tint. Raises RefusedByBrowsers."""
    for step in program.passes:
        times_bound = Counter(binding.buffer for binding in step.bindings)
        for binding in step.bindings:
            if binding.access == "read_write" and times_bound[binding.buffer] > 1:
                raise RefusedByBrowsers(
                    f"{_name(step)} binds {quote(binding.buffer)} more than once, which WebGPU forbids "
                    "if one of those bindings is read_write"
                )
        with suppress(Unreadable):
            module = read(step.wgsl)
            if "subgroups" not in module.enabled and (used := subgroup_features(module)):
                raise RefusedByBrowsers(f"{_name(step)} has {used[0]}, so browsers need `enable subgroups;` at its top")


def _name(step: Pass) -> str:
    return step.label or "a pass"
