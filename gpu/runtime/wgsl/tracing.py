"""Rewrites a shader so that its first workgroup logs what it reads and writes of shared memory."""

from dataclasses import dataclass
from functools import lru_cache

from opverify.gpu.runtime.wgsl.accesses import BARRIERS, Access, shared_accesses
from opverify.gpu.runtime.wgsl.editing import Editor
from opverify.gpu.runtime.wgsl.module import Module, read
from opverify.gpu.runtime.wgsl.sizes import resolve_type

ENTRIES = 1024
"""The most that one invocation logs. An entry is three words: the access's number from 1, an index, and the epoch."""
_LOG = f"""
@group(0) @binding(SLOT) var<storage, read_write> opverify_log: array<array<u32, 3>>;
var<private> opverify_next = 0u;
var<private> opverify_end = 0u;
var<private> opverify_epoch = 0u;
fn opverify_note(number: u32, index: u32) -> u32 {{
  if opverify_next < opverify_end {{
    opverify_log[opverify_next] = array(number, index, opverify_epoch);
    opverify_next++;
  }}
  return index;
}}
fn opverify_start_log(invocation: u32) {{
  opverify_next = invocation * {ENTRIES}u;
  opverify_end = opverify_next + {ENTRIES}u;
}}
fn opverify_workgroupBarrier() {{ opverify_epoch++; workgroupBarrier(); }}
fn opverify_storageBarrier() {{ opverify_epoch++; storageBarrier(); }}"""


@dataclass(frozen=True)
class Traced:
    wgsl: str
    accesses: list[Access]
    """Those that are logged. Each logs one entry for each of its indices, or a single one if it has none."""


@lru_cache(64)
def traced(wgsl: str, entry_point: str, slot: int) -> Traced:
    """The log is a further storage binding, `slot`. An epoch is the number of barriers that have been passed."""
    module = read(wgsl)
    editor, tokens = Editor(module), module.tokens
    editor.append(_LOG.replace("SLOT", str(slot)))
    start = "if opverify_group_index == 0u { opverify_start_log(opverify_index); }"
    editor.wrap(module.declarations[entry_point], start)
    for position in module.calls(BARRIERS):
        if tokens[position] == "workgroupUniformLoad":
            _count_before_statement(module, editor, position)
        else:
            editor.replace(position, f"opverify_{tokens[position]}")

    # A variable that is no array becomes an array of one, so that an access to it has an index to log from.
    variables = module.workgroup_variables(entry_point)
    boxed = {each.name for each in variables if resolve_type(module, each.type)[0] != "array"}
    for name in boxed:
        editor.surround(module.declarations[name].type, "array<", ", 1>")
    for position in (each for names in module.free_names.values() for each in names if tokens[each] in boxed):
        editor.replace(position, f"{tokens[position]}[0]")

    waiting = _functions_that_wait(module)
    logged: list[Access] = []
    for access in shared_accesses(module, entry_point):
        indices = [step for step in access.steps if isinstance(step, range)]
        can_log = (access.reads or access.writes) and (indices or access.variable.name in boxed)
        if not can_log or (access.writes and _is_assigned_after_barrier(module, access, waiting)):
            continue
        logged.append(access)
        for index in indices:
            editor.surround(index, f"opverify_note({len(logged)}u, u32(", "))")
        if not indices:
            editor.replace(access.span.start, f"{access.variable.name}[opverify_note({len(logged)}u, 0u)]")
    return Traced(editor.text(), logged)


def _count_before_statement(module: Module, editor: Editor, position: int) -> None:
    """workgroupUniformLoad is a barrier within an expression, whose argument must stay uniform."""
    while module.tokens[position - 1] not in (";", "{", "}"):
        position -= 1
    editor.surround(range(position, position + 1), "opverify_epoch++; ", "")


def _functions_that_wait(module: Module) -> set[str]:
    """The barriers, and the functions that reach one."""
    callers: dict[str, set[str]] = {}
    for function in module.functions:
        for position in module.free_names[function.name]:
            callers.setdefault(module.tokens[position], set()).add(function.name)
    found, unvisited = set(BARRIERS), list(BARRIERS)
    while unvisited:
        new = callers.get(unvisited.pop(), set()) - found
        found |= new
        unvisited += new
    return found


def _is_assigned_after_barrier(module: Module, access: Access, waiting: set[str]) -> bool:
    """In `tile[i] = f()` the index is worked out first, so a barrier in `f` would log the write too early."""
    value = range(access.span.stop, module.tokens.find(access.span.stop, ";", "{"))
    return any(module.tokens[position] in waiting for position in value)
