"""Checks beyond values, made by running a program again under other conditions."""

from dataclasses import replace
from functools import cache

import numpy as np

from opverify.errors import CandidateError
from opverify.gpu.runtime.job import POISONS, Job, JobOutcome, RawOutput
from opverify.gpu.runtime.loaded import JobRunner, LoadedJob
from opverify.gpu.runtime.races import look_for_races
from opverify.gpu.runtime.wgsl.editing import Editor
from opverify.gpu.runtime.wgsl.module import read
from opverify.gpu.runtime.wgsl.sizes import has_array_in_struct
from opverify.types.dtypes import Array
from opverify.types.packing import BYTE_BITS, bit_width, from_bytes
from opverify.types.program import Binding, Buffer, Pass, Program
from opverify.types.verdict import Finding

_WIDEST_ELEMENT_BYTES = 8
_WRITTEN_ROLES = ("output", "shape", "scratch")
_GUARD_BYTES = 1 << 14
# The cap counts for eight invocations together, so one of them may meet it with fewer turns of its own.
_SUSPICIOUS_TURNS = 30_000
_TICK = f"""
@group(0) @binding(SLOT) var<storage, read_write> opverify_flag: u32;
var<private> opverify_turns = 0u;
fn opverify_tick() {{
  opverify_turns++;
  if opverify_turns == {_SUSPICIOUS_TURNS}u {{ opverify_flag = 1u; }}
}}
"""
_PROBE = """
@group(0) @binding(0) var<storage, read_write> state: vec2<u32>;
@compute @workgroup_size(1) fn main() {
  var turns = 0u;
  for (var mixed = 1u; turns < state.x && mixed != 0u; mixed = (mixed * 3u) | 1u) { turns++; }
  state.y = turns;
}
"""


def run(runner: JobRunner, job: Job) -> JobOutcome:
    """The outputs, and what the checks that the job asks for have found."""
    with runner.load(job) as loaded:
        result = JobOutcome(loaded.run())
        if job.strict:
            result.faults += changed_inputs(loaded, job)
        result.faults += impossible_shapes(result.outputs)
        result.faults += unwritten(loaded, result.outputs)
        if job.strict and not result.faults:
            repeat(loaded, result)
    if job.reorders and not result.faults:
        look_for_races(runner, job, result)
    if job.strict:
        overruns(runner, job, result)
    return result


def impossible_shapes(outputs: list[RawOutput]) -> list[Finding]:
    return [
        Finding(
            cause="impossible_shape",
            detail=f"the shape buffer of output {position} says {list(output.impossible_shape)}, which cannot be",
        )
        for position, output in enumerate(outputs)
        if output.impossible_shape is not None
    ]


def unwritten(loaded: LoadedJob, outputs: list[RawOutput]) -> list[Finding]:
    """The poison may be the right value by chance, so a second run with another poison decides."""
    suspects = [_holds(POISONS[0], output) for output in outputs]
    if not any(mask.any() for mask in suspects):
        return []
    findings = []
    for position, (suspect, again) in enumerate(zip(suspects, loaded.run(POISONS[1]), strict=True)):
        # An output whose shape varies with the poison counts as unwritten wherever the first run left poison.
        both = suspect & _holds(POISONS[1], again) if again.type.size == suspect.size else suspect
        if count := int(np.count_nonzero(both)):
            detail = f"{count:,} elements of output {position} were never written, from flat index {both.argmax():,}"
            findings.append(Finding(cause="unwritten_output", detail=detail))
    return findings


def _holds(poison: int, output: RawOutput) -> Array:
    """Marks the elements whose bits are still those of a buffer filled with `poison`."""
    width = bit_width(output.type.dtype)
    unsigned = f"uint{width}"
    elements = from_bytes(output.content, unsigned, output.type.size)
    # Elements that share a byte hold different parts of it.
    pattern = from_bytes(bytes([poison]) * _WIDEST_ELEMENT_BYTES, unsigned, max(BYTE_BITS // width, 1))
    marks = np.empty(elements.size, bool)
    for place, part in enumerate(pattern):
        marks[place :: pattern.size] = elements[place :: pattern.size] == part
    return marks


def changed_inputs(loaded: LoadedJob, job: Job) -> list[Finding]:
    exposed = [buffer for buffer in job.program.buffers if buffer.role == "input" and buffer.name in loaded.written]
    findings = []
    for buffer, content in zip(exposed, loaded.read(exposed), strict=True):
        before = loaded.initial(buffer)
        if before is not None and (changed := content[: before.size] != before).any():
            detail = f"input {buffer.tensor} was changed, from byte {buffer.offset + changed.argmax():,}"
            findings.append(Finding(cause="input_changed", detail=detail))
    return findings


def repeat(loaded: LoadedJob, result: JobOutcome) -> None:
    """One repeat starts from another poison, which shows up a read of memory that nothing wrote."""
    for poison in reversed(POISONS):
        again = loaded.run(poison)
        if not all(map(RawOutput.is_same_as, again, result.outputs)):
            result.other_outputs.append(again)


def overruns(runner: JobRunner, job: Job, result: JobOutcome) -> None:
    """Drivers drop such writes or clamp them onto the last element; larger buffers show them."""
    program = job.program.model_copy(deep=True)
    asks_length = any(read(step.wgsl).calls({"arrayLength"}) for step in program.passes)
    sizes = {buffer.name: buffer.size for buffer in program.buffers}
    for buffer in program.buffers:
        # For arrayLength() to give what it did, every array is doubled and the answer is halved.
        if buffer.role in _WRITTEN_ROLES or (asks_length and buffer.role != "uniform"):
            buffer.size += buffer.size if asks_length else _GUARD_BYTES
    fits = all(buffer.size <= runner.info.limits["max-storage-buffer-binding-size"] for buffer in program.buffers)
    if not fits or (asks_length and any(has_array_in_struct(read(step.wgsl)) for step in program.passes)):
        why = "arrayLength() of an array in a struct would change" if fits else "a buffer is too large to extend"
        result.remarks.append(Finding(cause="overruns_not_checked", detail=why))
        return
    for step in program.passes if asks_length else []:
        step.wgsl = _with_halved_lengths(step.wgsl)
    guarded = [buffer for buffer in program.buffers if buffer.role in _WRITTEN_ROLES]
    with runner.load(replace(job, program=program)) as loaded:
        reaches: dict[str, int] = {}
        # A maximum or an OR may leave the poison as it was, and a written 0 leaves zeros so.
        for fill in (POISONS[0], 0):
            loaded.run(fill)
            for buffer, content in zip(guarded, loaded.read(guarded), strict=True):
                touched = content[sizes[buffer.name] :] != (fill if buffer.data is None else 0)
                if touched.any():
                    reaches.setdefault(buffer.name, touched.size - int(touched[::-1].argmax()))
    for name, reach in reaches.items():
        detail = f"buffer {name!r} was written up to {reach:,} bytes past its {sizes[name]:,}"
        result.faults.append(Finding(cause="write_past_end", detail=detail))


def _with_halved_lengths(wgsl: str) -> str:
    module = read(wgsl)
    editor = Editor(module)
    for position in module.calls({"arrayLength"}):
        editor.surround(range(position, module.tokens.after(position + 1)), "(", " / 2u)")
    return editor.text()


def _with_counted_turns(wgsl: str, slot: int) -> str:
    module = read(wgsl)
    editor = Editor(module)
    for position, token in enumerate(module.tokens.all):
        if token.text in ("for", "while", "loop"):
            editor.replace(module.tokens.find(position, "{"), "{ opverify_tick();")
    editor.append(_TICK.replace("SLOT", str(slot)))
    return editor.text()


@cache
def _caps_loops(runner: JobRunner) -> bool:
    turns = 100_000
    state = Buffer(name="state", role="scratch", size=8, data=np.array([turns, 0], np.uint32).tobytes())
    probe = Program(
        buffers=[state], passes=[Pass(wgsl=_PROBE, bindings=[Binding(buffer="state")], workgroups=(1, 1, 1))]
    )
    with runner.load(Job(probe, {}, [])) as loaded:
        loaded.run()
        return bool(loaded.read([state])[0].view(np.uint32)[1] < turns)


def meets_loop_cap(runner: JobRunner, job: Job) -> bool:
    """Whether the driver ends loops early, as lavapipe 22 does, and this job loops enough to be cut short."""
    if not _caps_loops(runner):
        return False
    program, flag = (
        job.program.model_copy(deep=True),
        Buffer(name="opverify flag", role="scratch", size=4, data=bytes(4)),
    )
    program.buffers.append(flag)
    for step in program.passes:
        step.wgsl = _with_counted_turns(step.wgsl, len(step.bindings))
        step.bindings.append(Binding(buffer=flag.name, access="read_write"))
    try:
        with runner.load(replace(job, program=program)) as loaded:
            loaded.run()
            return bool(loaded.read([flag])[0].any())
    except CandidateError:
        return False
