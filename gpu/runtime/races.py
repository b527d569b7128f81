"""Looks for missing barriers.

A driver runs the invocations of a workgroup in one order, which may happen to suit a kernel that lacks a barrier.
Other orders are just as valid, so a wrong output in one of them is proof. A log of the accesses then names the lines.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from opverify.errors import CandidateError, DeviceLost
from opverify.gpu.runtime.job import Job, JobOutcome, RawOutput
from opverify.gpu.runtime.loaded import JobRunner
from opverify.gpu.runtime.wgsl.accesses import Access, shared_accesses
from opverify.gpu.runtime.wgsl.module import read
from opverify.gpu.runtime.wgsl.reordering import ORDERS, reordered
from opverify.gpu.runtime.wgsl.sizes import Sizes
from opverify.gpu.runtime.wgsl.tokens import Unreadable
from opverify.gpu.runtime.wgsl.tracing import ENTRIES, traced
from opverify.types.dtypes import Array
from opverify.types.program import Binding, Buffer, Pass
from opverify.types.verdict import Finding

_LOCKSTEP_LANES = 32
"""A workgroup up to this size may be one subgroup, in which no order can be changed."""
_LARGE_INVOCATIONS = 1 << 20
"""Above this only one further order is run, since all runs of a case share its time limit."""
_MOST_PASSES_TRACED = 8
_ENTRY_WORDS = 3
_UNIFORM_BYTES = 16
_Place = tuple[str | int, ...]
"""A variable's name, and the members and indices that lead to a part of it."""


class _Event(NamedTuple):
    invocation: int
    place: _Place
    access: Access


def look_for_races(runner: JobRunner, job: Job, result: JobOutcome) -> None:
    sharing = [position for position, step in enumerate(job.program.passes) if _shares_memory(step)]
    if not sharing:
        return
    try:
        differing = _outputs_in_other_orders(runner, job, sharing, result.outputs)
    except DeviceLost:
        raise
    except (CandidateError, Unreadable):
        detail = "the shader does not run with its invocations in another order"
        result.remarks.append(Finding(cause="races_not_checked", detail=detail))
        return
    result.other_outputs += differing
    # A GPU runs a workgroup's subgroups side by side, so there every order may give the right output by luck.
    is_suspect = bool(differing) or not runner.info.software
    suspects = [each for each in sharing if is_suspect or _invocations(job.program.passes[each]) <= _LOCKSTEP_LANES]
    race = next(filter(None, (_race_in(runner, job, each) for each in suspects[:_MOST_PASSES_TRACED])), None)
    if differing:
        evidence = "the output changes with the order in which the invocations of a workgroup run"
        cause, detail = ("missing_barrier", f"{race}, and {evidence}") if race else ("results_vary", evidence)
        result.variation = Finding(cause=cause, detail=detail)
    elif race:
        result.remarks.append(Finding(cause="missing_barrier", detail=f"{race}; it made no difference on this device"))


def _invocations(step: Pass) -> int:
    return math.prod(Sizes(read(step.wgsl)).workgroup_size(step.entry_point))


def _shares_memory(step: Pass) -> bool:
    """Whether an invocation may read what another one writes."""
    module = read(step.wgsl)
    if 0 in step.workgroups or Sizes(module).workgroup_size(step.entry_point) in ([1], [1, 1], [1, 1, 1]):
        return False
    accesses = shared_accesses(module, step.entry_point)
    return any(each.reads or each.variable.address_space == "workgroup" for each in accesses)


def _outputs_in_other_orders(
    runner: JobRunner, job: Job, passes: list[int], usual: list[RawOutput]
) -> list[list[RawOutput]]:
    """Those that differ from the usual ones."""
    program = job.program.model_copy(deep=True)
    order = Buffer(name="opverify order", role="uniform", size=_UNIFORM_BYTES, data=bytes(4))
    program.buffers.append(order)
    for step in (program.passes[each] for each in passes):
        step.wgsl = reordered(step.wgsl, step.entry_point, len(step.bindings))
        step.bindings.append(Binding(buffer=order.name, access="uniform"))
    differing = []
    steps = (job.program.passes[each] for each in passes)
    is_large = sum(math.prod(step.workgroups) * _invocations(step) for step in steps) > _LARGE_INVOCATIONS
    for number in ORDERS[-1:] if is_large else ORDERS:
        order.data = np.uint32(number).tobytes()
        with runner.load(replace(job, program=program)) as loaded:
            outputs = loaded.run()
        if not all(map(RawOutput.is_same_as, outputs, usual)):
            differing.append(outputs)
    return differing


def _race_in(runner: JobRunner, job: Job, position: int) -> str | None:
    """Describes the first race in the first workgroup of one pass, if it has one."""
    program = job.program.model_copy(deep=True)
    step = program.passes[position]
    tokens, invocations = read(step.wgsl).tokens, _invocations(step)
    # With some data, the rest starts as zeros and not as poison.
    log = Buffer(name="opverify log", role="scratch", size=invocations * ENTRIES * _ENTRY_WORDS * 4, data=bytes(4))
    program.buffers.append(log)
    # The log takes a binding, which the device may not have left.
    with suppress(CandidateError, Unreadable):
        tracing = traced(step.wgsl, step.entry_point, len(step.bindings))
        step.wgsl = tracing.wgsl
        step.bindings.append(Binding(buffer=log.name, access="read_write"))
        with runner.load(replace(job, program=program)) as loaded:
            loaded.run()
            entries = loaded.read([log])[0].view(np.uint32).reshape(invocations, ENTRIES, _ENTRY_WORDS)
        for events in _epochs(entries, tracing.accesses):
            if race := _first_race(events):
                reading, writing = (tokens.line(each.access.span.start) for each in race)
                return (
                    f"line {reading} of {step.label or f'pass {position}'} reads {_spelled(race[0].place)}, which "
                    f"another invocation writes at line {writing}, with no barrier between the two"
                )
    return None


def _epochs(entries: Array, accesses: list[Access]) -> Iterator[list[_Event]]:
    """What happened from each barrier to the next."""
    events: dict[int, list[_Event]] = defaultdict(list)
    counts = [max(sum(isinstance(step, range) for step in each.steps), 1) for each in accesses]
    for invocation, own in enumerate(entries):
        # One access may lie within an index of another.
        unfinished: dict[int, list[int]] = defaultdict(list)
        for number, index, epoch in own[own[:, 0] != 0].tolist():
            unfinished[number].append(index)
            if len(unfinished[number]) == counts[number - 1]:
                access, indices = accesses[number - 1], iter(unfinished.pop(number))
                path = (next(indices) if isinstance(step, range) else step for step in access.steps)
                events[epoch].append(_Event(invocation, (access.variable.name, *path), access))
    return (events[epoch] for epoch in sorted(events))


def _first_race(events: list[_Event]) -> tuple[_Event, _Event] | None:
    """A read, and another invocation's write to the same place, a part of it, or a whole that holds it."""
    exactly: dict[_Place, dict[int, _Event]] = defaultdict(dict)
    within: dict[_Place, dict[int, _Event]] = defaultdict(dict)
    for event in (each for each in events if each.access.writes):
        exactly[event.place][event.invocation] = event
        for whole in _wholes(event.place):
            within[whole][event.invocation] = event
    own_writes = set()
    for event in events:
        # Invocations that all store the same value, and then read it, come to no harm.
        if event.access.reads and not any((event.invocation, each) in own_writes for each in _wholes(event.place)):
            for writers in (within[event.place], *(exactly[each] for each in _wholes(event.place))):
                if write := next((each for by, each in writers.items() if by != event.invocation), None):
                    return event, write
        if event.access.writes:
            own_writes.add((event.invocation, event.place))
    return None


def _wholes(place: _Place) -> Iterator[_Place]:
    """The place, and all that hold it."""
    return (place[:length] for length in range(1, len(place) + 1))


def _spelled(place: _Place) -> str:
    return f"{place[0]}" + "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in place[1:])
