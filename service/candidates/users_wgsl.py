"""What a user's WGSL gets, however it arrives: the browsers' rules, the inspections, and every size of subgroup."""

from dataclasses import replace
from functools import partial

from opverify.errors import DoesNotCompile, NagaLacksFeature, TintUnavailable, Unsupported
from opverify.gpu.runtime.admission import check_limits
from opverify.oracle.core.operator import Operator
from opverify.service.candidates.base import Computed
from opverify.service.candidates.browser_rules import check_with_tint, check_without_compiler
from opverify.service.candidates.subgroup_sizes import Way, find_ways, uses_subgroups
from opverify.service.candidates.wgsl import RanOnDevice, WgslCandidate
from opverify.service.workers.gpu_host import GpuHost, make_job
from opverify.service.workers.tint import Tint
from opverify.types.device import Device
from opverify.types.program import Program
from opverify.types.verdict import Finding

_BROWSER_BACKEND = "WebGPU"


class UsersWgsl(WgslCandidate):
    def __init__(self, gpus: GpuHost, device: str | None, tint: Tint, requires_tint: bool = False) -> None:
        super().__init__(gpus, device)
        self._tint, self._requires_tint = tint, requires_tint or tint.policy == "required"

    def _run(self, operator: Operator, program: Program, adapter: Device) -> Computed:
        is_browser = adapter.backend == _BROWSER_BACKEND
        compilers, remarks = [], []
        # Before anything runs: a barrier that not all invocations reach may hang a device.
        check_without_compiler(program)
        try:
            check_with_tint(program, self._tint)
            compilers.append("tint")
        except TintUnavailable as why:
            if self._requires_tint:
                raise
            if not is_browser and self._tint.policy != "off":
                remarks.append(Finding(cause="not_checked_for_browsers", detail=str(why)))
        remarks += check_limits(program, adapter)
        try:
            if uses_subgroups(program):
                computed = self._run_with_subgroups(operator, program, adapter)
            else:
                computed = self._inspect(operator, program, adapter, reorders=True)
        except DoesNotCompile as refusal:
            if "tint" not in compilers:
                raise
            raise NagaLacksFeature(
                f"Tint accepts this WGSL, but naga, the compiler of this device and of Firefox, does not; "
                f"--device chromium runs it. {refusal}"
            ) from None
        compilers.append("browser" if is_browser else "naga")
        return replace(computed, program=program, compilers=compilers, remarks=remarks + computed.remarks)

    def _inspect(self, operator: Operator, program: Program, device: Device, reorders: bool) -> RanOnDevice:
        job = replace(make_job(operator, program, strict=True), is_users=True, reorders=reorders)
        return self._run_job(operator, job, device)

    def _run_with_subgroups(self, operator: Operator, program: Program, adapter: Device) -> RanOnDevice:
        ways = find_ways(program, adapter, self._gpus, self._tint)
        sizes = ", ".join(map(str, ways.left_out))
        why = f"no device here has subgroups of {sizes}, and they are not emulated: "
        why += "; ".join(dict.fromkeys(ways.left_out.values()))
        if not ways.found:
            raise Unsupported(why)

        def run(way: Way, reorders: bool = False) -> RanOnDevice:
            computed = self._inspect(operator, way.program, way.device, reorders and not way.subgroups.is_emulated)
            if way.subgroups.is_emulated or way.device != adapter:
                computed.why_not_timed = f"{adapter.name} has none of the program's sizes of subgroup"
            return computed

        first, *others = ways.found
        computed = run(first, reorders=True)
        computed.subgroups = first.subgroups
        computed.with_other_subgroups = {way.subgroups: partial(run, way) for way in others}
        if ways.left_out:
            computed.remarks.append(Finding(cause="subgroup_sizes_left_out", detail=why))
        return computed
