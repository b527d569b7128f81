"""A user's folder of WGSL templates and kernel.toml, rendered into a Program for each case."""

import math
import re
import struct
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal

from jinja2 import DictLoader, FileSystemLoader, StrictUndefined, TemplateSyntaxError, Undefined
from jinja2.sandbox import SandboxedEnvironment
from pydantic import Field

from opverify.errors import CandidateError, InvalidCase, Unsupported, quote, unknown
from opverify.oracle.core.limits import Limits
from opverify.oracle.core.operator import DataShapedOperator, Operator, operators, resolve
from opverify.oracle.core.readings import parse_readings
from opverify.service.candidates.conditions import Requirements, parse_conditions
from opverify.service.candidates.folder_scope import (
    FILTERS,
    FUNCTIONS,
    MANIFEST,
    NamedTensor,
    Variables,
    named_tensors,
    padded,
    variables_of,
)
from opverify.service.candidates.sandbox import PlainValuesOnly
from opverify.spec.schemas import find_schema, qualified_name
from opverify.types.base import Strict, naming_the_field
from opverify.types.packing import BYTE_BITS, aligned, bit_width
from opverify.types.program import Binding, Program, SubgroupSize
from opverify.types.tensor import TensorType

_Expression = str | int | float
_BufferFields = dict[str, Any]
"""A Buffer before it is validated as part of the whole Program."""
_GRID_AXES = 3
_WORD_BYTES = 4
_UNIFORM_ALIGNMENT = 16
_LONGEST_QUOTED_EXPRESSION = 200


class _Buffer(Strict):
    role: Literal["uniform", "constant", "scratch"]
    size: _Expression | None = None
    values: list[_Expression] | None = None


class _Pass(Strict):
    wgsl: str
    entry_point: str = "main"
    bindings: list[str | Binding]
    workgroups: _Expression | list[_Expression]
    when: str = "true"


class _Manifest(Strict):
    op: str
    requires: list[str] = Field(default_factory=list)
    excused: list[str] = Field(default_factory=list)
    hunt: dict[str, list[str | int]] = Field(default_factory=dict)
    subgroup_sizes: list[SubgroupSize] | None = Field(default=None, min_length=1)
    define: dict[str, _Expression] = Field(default_factory=dict)
    buffers: dict[str, _Buffer] = Field(default_factory=dict)
    passes: list[_Pass] = Field(min_length=1)


class KernelFolder:
    def __init__(self, folder: Path | Mapping[str, str]) -> None:
        """In the place of a path, the files' texts by name. Those may be a stranger's, and can reach no other file."""
        # Without trimming, so that a compiler's line numbers are the file's unless a loop or an include adds lines.
        if isinstance(folder, Path):
            self._jinja = SandboxedEnvironment(loader=FileSystemLoader(folder, "utf-8-sig"), undefined=StrictUndefined)
            file, content = folder / MANIFEST, (folder / MANIFEST).read_bytes()
        else:
            self._jinja = PlainValuesOnly(loader=DictLoader(folder), undefined=StrictUndefined)
            file, content = Path(MANIFEST), folder.get(MANIFEST, "").encode()
        try:
            with naming_the_field():
                self._manifest = _Manifest.model_validate(tomllib.loads(content.decode("utf-8-sig")))
            self.op = qualified_name(find_schema(self._manifest.op, None))
            # Some readings are registered by their operator's module, so load those first.
            operators()
            parse_readings(self._manifest.excused, "excused")
        except (InvalidCase, ValueError) as problem:
            raise InvalidCase(str(file), str(problem)) from None
        self.excused = self._manifest.excused
        self.hunt_only = {name: [str(value) for value in values] for name, values in self._manifest.hunt.items()}
        self._jinja.globals |= FUNCTIONS
        self._jinja.filters |= FILTERS
        self._compiled = cache(lambda text: self._jinja.compile_expression(text, undefined_to_none=False))

    def requirements(self, limits: Limits) -> Requirements | None:
        """The conditions of `requires`, which a hunt makes its cases meet."""
        conditions = parse_conditions(self._jinja, self._manifest.requires)
        if not conditions:
            return None
        return Requirements(conditions, lambda case: variables_of(resolve(case, limits)))

    def render(self, operator: Operator) -> Program:
        node, manifest = operator.node, self._manifest
        if node.op != self.op:
            raise Unsupported(f"this kernel is for {self.op}")
        variables = variables_of(operator)
        for condition in manifest.requires:
            if not self._evaluate(condition, variables):
                raise Unsupported(f"the kernel requires {condition}")
        for name, expression in manifest.define.items():
            variables[name] = self._evaluate(expression, variables)

        buffers = {name: self._buffer(name, buffer, variables) for name, buffer in manifest.buffers.items()}
        tensors = _bindable_tensors(operator)
        for position in range(len(operator.largest_outputs)):
            buffers[f"output{position}"] = _tensor_buffer(tensors[f"output{position}"])
        passes = []
        for step in manifest.passes:
            if self._evaluate(step.when, variables):
                written = list(_expanded(step.bindings, variables))
                names = [each.buffer for each in written]
                of_pass = {"bindings": names, "binding": partial(_attributes_of_binding, names)}
                bindings = [self._bind(each, tensors, buffers) for each in written]
                passes.append(self._pass(step, bindings, of_pass | variables))
        with naming_the_field():
            return Program.model_validate(
                {"buffers": list(buffers.values()), "passes": passes, "subgroup_sizes": manifest.subgroup_sizes}
            )

    def _bind(self, written: Binding, tensors: dict[str, NamedTensor], buffers: dict[str, _BufferFields]) -> Binding:
        """A tensor that is bound is added to `buffers`, under one name whichever of its names the manifest uses."""
        if written.buffer in self._manifest.buffers:
            return written
        if written.buffer not in tensors:
            known = [*tensors, *self._manifest.buffers]
            raise CandidateError(f"{MANIFEST}: {unknown('binding', written.buffer, known)}")
        named = tensors[written.buffer]
        buffer = _tensor_buffer(named)
        buffers[buffer["name"]] = buffer
        usual_access = "read" if named.role == "input" else "read_write"
        return Binding(buffer=buffer["name"], access=written.access or usual_access)

    def _pass(self, step: _Pass, bindings: list[Binding], variables: Variables) -> dict[str, Any]:
        expressions = step.workgroups if isinstance(step.workgroups, list) else [step.workgroups]
        counts = list(_flatten(self._evaluate(each, variables) for each in expressions))
        return {
            "label": step.wgsl,
            "wgsl": self._template(step.wgsl, variables),
            "entry_point": step.entry_point,
            "bindings": bindings,
            "workgroups": padded(counts, _GRID_AXES, fill=1),
        }

    def _buffer(self, name: str, buffer: _Buffer, variables: Variables) -> _BufferFields:
        data = None
        try:
            if buffer.values is not None:
                numbers = _flatten(self._evaluate(each, variables) for each in buffer.values)
                data = b"".join(map(_as_word, numbers))
            size = len(data or b"") if buffer.size is None else math.ceil(self._evaluate(buffer.size, variables))
        except (struct.error, TypeError, OverflowError) as problem:
            raise CandidateError(f"{MANIFEST}: buffer {quote(name)} needs 32-bit numbers: {problem}") from None
        alignment = _UNIFORM_ALIGNMENT if data else _WORD_BYTES
        return {"name": name, "role": buffer.role, "data": data, "size": aligned(max(size, 1), alignment)}

    def _evaluate(self, expression: _Expression, variables: Variables) -> Any:
        if not isinstance(expression, str):
            return expression
        try:
            value = self._compiled(expression)(variables)
            if isinstance(value, Undefined):
                value._fail_with_undefined_error()
        except Exception as problem:
            raise CandidateError(f"{MANIFEST}: {quote(expression, _LONGEST_QUOTED_EXPRESSION)}: {problem}") from None
        return value

    def _template(self, name: str, variables: Variables) -> str:
        try:
            return self._jinja.get_template(name).render(variables)
        except Exception as problem:
            line = f", line {problem.lineno}" if isinstance(problem, TemplateSyntaxError) else ""
            raise CandidateError(f"{name}{line}: {type(problem).__name__}: {problem}") from None


def _as_word(number: float) -> bytes:
    """A number as WGSL's f32, i32 or u32."""
    if isinstance(number, float):
        return struct.pack("<f", number)
    return struct.pack("<i" if number < 0 else "<I", number)


def _tensor_buffer(named: NamedTensor) -> _BufferFields:
    name, role, position, tensor = named
    if tensor is None:
        # An omitted tensor is a word of zeros, so that a pass can bind it all the same.
        return {"name": f"omitted {role} {name}", "role": "constant", "data": bytes(_WORD_BYTES), "size": _WORD_BYTES}
    # WebGPU binds no array without room for one element.
    size = aligned(max(tensor.nbytes, bit_width(tensor.dtype) // BYTE_BITS, 1))
    return {"name": f"{role}{position}", "role": role, "tensor": position, "size": size}


def _bindable_tensors(operator: Operator) -> dict[str, NamedTensor]:
    tensors = {each.name: each for each in named_tensors(operator)}
    if isinstance(operator, DataShapedOperator):
        for position, output in enumerate(operator.largest_outputs):
            lengths = TensorType(dtype="uint32", shape=(len(output.shape),))
            tensors[f"shape{position}"] = NamedTensor(f"shape{position}", "shape", position, lengths)
    return tensors


def _expanded(written: list[str | Binding], variables: Variables) -> Iterator[Binding]:
    """`inputs*` and `outputs*` stand for all that the case has, and `NAME?` is left out if it lacks that tensor."""
    for each in written:
        binding = Binding(buffer=each) if isinstance(each, str) else each
        names = [binding.buffer]
        if binding.buffer in ("inputs*", "outputs*"):
            role = binding.buffer.removesuffix("s*")
            names = [f"{role}{position}" for position, tensor in enumerate(variables[f"{role}s"]) if tensor]
        elif binding.buffer.endswith("?"):
            name = binding.buffer.removesuffix("?")
            names = [] if _is_omitted(name, variables) else [name]
        yield from (Binding(buffer=name, access=binding.access) for name in names)


def _is_omitted(name: str, variables: Variables) -> bool:
    """A shape buffer goes with its output. A name that is unknown stays, and is refused as a misspelling."""
    return variables.get(re.sub(r"^shape(?=\d)", "output", name), True) is None


def _attributes_of_binding(names: list[str], name: str) -> str:
    if name not in names:
        raise ValueError(unknown("binding", name, names))
    return f"@group(0) @binding({names.index(name)})"


def _flatten(values: Iterable[Any]) -> Iterator[Any]:
    for value in values:
        if isinstance(value, Iterable) and not isinstance(value, str):
            yield from _flatten(value)
        else:
            yield value
