"""A finished Program as files to edit: program.json, and the WGSL of each pass.

Its sizes, uniforms and workgroups fit one case. program.json says which, so that it is not failed on another.
"""

import json
import re
from typing import Any

from opverify.errors import InvalidCase, unknown
from opverify.formats import json5
from opverify.oracle.core.operator import Operator
from opverify.types import wire
from opverify.types.base import Strict, naming_the_field
from opverify.types.program import Program, SubgroupSize

PROGRAM_FILE = "program.json"
_LISTED_ELEMENTS = 16


class _ProgramFile(Strict):
    made_for: dict[str, str] | None = None
    buffers: list[Any]
    passes: list[dict[str, Any]]
    subgroup_sizes: list[SubgroupSize] | None = None


def as_files(program: Program, operator: Operator) -> dict[str, str]:
    written, sources = program.model_dump(mode="json", exclude_defaults=True), {}
    for number, step in enumerate(written["passes"], 1):
        label = re.sub(r"[^\w-]+", "_", step.pop("label", "").removesuffix(".wgsl"))[:60] or "pass"
        name = f"{label}.wgsl" if len(program.passes) == 1 else f"{number}_{label}.wgsl"
        sources[name], step["wgsl"] = step["wgsl"], name
    outline = {"made_for": _what_is_fixed(program, operator)} | written
    return sources | {PROGRAM_FILE: json.dumps(outline, separators=(",", ":"))}


def from_files(files: dict[str, str], operator: Operator, max_nesting: int) -> Program:
    try:
        with naming_the_field():
            written = _ProgramFile.model_validate(json5.parse(files[PROGRAM_FILE].encode(), max_nesting))
            for step in written.passes:
                if (name := str(step.get("wgsl"))) not in files:
                    raise InvalidCase("passes", unknown("file", name, files))
                step.update(label=name, wgsl=files[name])
            program = Program.model_validate(written.model_dump(exclude={"made_for"}))
    except InvalidCase as problem:
        raise type(problem)(PROGRAM_FILE, str(problem)) from None
    if written.made_for is not None:
        _refuse_another_case(written.made_for, _what_is_fixed(program, operator))
    return program


def _what_is_fixed(program: Program, operator: Operator) -> dict[str, str]:
    """Everything about the case but the values that the Program reads from its buffers."""
    case = operator.node.case
    fixed = {"operator": f"{operator.node.op} {operator.node.version}"}
    fixed["attributes"] = json.dumps(case.attributes, sort_keys=True).replace('"', "'")
    in_buffers = {buffer.tensor for buffer in program.buffers if buffer.role == "input"}
    for position, tensor in enumerate(case.inputs):
        if tensor is not None:
            fixed[f"input{position}"] = f"{tensor.dtype}{list(tensor.shape)}"
            if position not in in_buffers:
                values = tensor.numpy().tolist() if tensor.size <= _LISTED_ELEMENTS else wire.digest(tensor)
                fixed[f"input{position}"] += f" = {values}"
    return fixed | {f"output{position}": str(each) for position, each in enumerate(operator.largest_outputs)}


def _refuse_another_case(then: dict[str, str], now: dict[str, str]) -> None:
    for name in then | now:
        if then.get(name) != now.get(name):
            raise InvalidCase(
                PROGRAM_FILE,
                f"its sizes and uniforms were made for another case: {name} was {then.get(name, 'absent')}, and is "
                f"{now.get(name, 'absent')}. Start again from the built-in kernels, or from a template, which follows "
                "the case. To run it as it is, remove 'made_for'",
            )
