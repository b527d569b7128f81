"""A user's folder of WGSL templates and kernel.toml, rendered into a Program for each case."""

import math
import struct
import tomllib
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import zip_longest
from pathlib import Path
from typing import Any, Literal

from jinja2 import FileSystemLoader, StrictUndefined, TemplateSyntaxError, Undefined
from jinja2.sandbox import SandboxedEnvironment
from pydantic import Field

from opverify.errors import CandidateError, InvalidCase, Unsupported, quote, unknown
from opverify.gpu.runtime.transfer import aligned
from opverify.oracle.core.limits import Limits
from opverify.oracle.core.operator import DataShapedOperator, Operator, operators, resolve
from opverify.oracle.core.readings import parse_readings
from opverify.oracle.ops.resampling.filters.simplest_fraction import simplest_fraction
from opverify.service.candidates.conditions import Requirements, parse_conditions
from opverify.spec.schemas import find_schema, qualified_name
from opverify.types.base import Strict, naming_the_field
from opverify.types.program import Binding, Program, SubgroupSize
from opverify.types.tensor import Tensor, TensorType

MANIFEST = "kernel.toml"
_Expression = str | int | float
_Variables = dict[str, Any]
"""What expressions and templates see."""
_BufferFields = dict[str, Any]
"""A Buffer before it is validated as part of the whole Program."""
_MOST_WORKGROUPS_PER_AXIS = 65535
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


class _TensorView:
    """A tensor as expressions see it."""

    def __init__(self, tensor: TensorType) -> None:
        self._tensor = tensor
        self.dtype, self.shape, self.rank = tensor.dtype, list(tensor.shape), len(tensor.shape)
        self.size, self.bytes = tensor.size, tensor.nbytes
        self.strides = [math.prod(self.shape[axis + 1 :]) for axis in range(self.rank)]

    @property
    def values(self) -> list[Any]:
        if not isinstance(self._tensor, Tensor):
            raise ValueError("an output has no values yet")
        return list(self._tensor.numpy().ravel().tolist())


def _grid(count: int, workgroup_size: int) -> list[int]:
    """Enough workgroups for `count` invocations, in several rows if one cannot hold them."""
    groups = math.ceil(count / workgroup_size)
    rows = math.ceil(groups / _MOST_WORKGROUPS_PER_AXIS)
    return [math.ceil(groups / max(rows, 1)), rows]


def _padded(values: Sequence[Any], length: int, fill: Any = 0) -> list[Any]:
    return list(values) + [fill] * (length - len(values))


def _fraction(value: float) -> list[int]:
    return list(simplest_fraction(value, "float32").as_integer_ratio())


class KernelFolder:
    def __init__(self, folder: Path) -> None:
        file = folder / MANIFEST
        try:
            with naming_the_field():
                self._manifest = _Manifest.model_validate(tomllib.loads(file.read_text(encoding="utf-8-sig")))
            self.op = qualified_name(find_schema(self._manifest.op, None))
            # Some readings are registered by their operator's module, so load those first.
            operators()
            parse_readings(self._manifest.excused, "excused")
        except (InvalidCase, ValueError) as problem:
            raise InvalidCase(str(file), str(problem)) from None
        self.excused = self._manifest.excused
        self.hunt_only = {name: [str(value) for value in values] for name, values in self._manifest.hunt.items()}
        # Without trimming, so that a compiler's line numbers are the file's unless a loop or an include adds lines.
        self._jinja = SandboxedEnvironment(loader=FileSystemLoader(folder, "utf-8-sig"), undefined=StrictUndefined)
        self._jinja.globals |= {"grid": _grid, "ceil": math.ceil, "min": min, "max": max, "product": math.prod}
        self._jinja.filters |= {"padded": _padded, "fraction": _fraction}
        self._compiled = cache(lambda text: self._jinja.compile_expression(text, undefined_to_none=False))

    def requirements(self, limits: Limits) -> Requirements | None:
        """The conditions of `requires`, which a hunt makes its cases meet."""
        conditions = parse_conditions(self._jinja, self._manifest.requires)
        if not conditions:
            return None
        return Requirements(conditions, lambda case: _variables(resolve(case, limits)))

    def render(self, operator: Operator) -> Program:
        node, manifest = operator.node, self._manifest
        if node.op != self.op:
            raise Unsupported(f"this kernel is for {self.op}")
        variables = _variables(operator)
        for condition in manifest.requires:
            if not self._evaluate(condition, variables):
                raise Unsupported(f"the kernel requires {condition}")
        for name, expression in manifest.define.items():
            variables[name] = self._evaluate(expression, variables)

        buffers = {name: self._buffer(name, buffer, variables) for name, buffer in manifest.buffers.items()}
        for position, output in enumerate(operator.largest_outputs):
            buffers[f"output{position}"] = _tensor_buffer("output", position, output)
        tensor_buffers = _tensor_buffers(operator)
        passes = []
        for step in manifest.passes:
            if self._evaluate(step.when, variables):
                bindings = [self._bind(each, tensor_buffers, buffers) for each in step.bindings]
                passes.append(self._pass(step, bindings, variables))
        with naming_the_field():
            return Program.model_validate(
                {"buffers": list(buffers.values()), "passes": passes, "subgroup_sizes": manifest.subgroup_sizes}
            )

    def _bind(
        self, written: str | Binding, tensor_buffers: dict[str, _BufferFields], buffers: dict[str, _BufferFields]
    ) -> Binding:
        """A tensor that is bound is added to `buffers`, under one name whichever of its names the manifest uses."""
        binding = Binding(buffer=written) if isinstance(written, str) else written.model_copy()
        if binding.buffer in self._manifest.buffers:
            return binding
        if binding.buffer not in tensor_buffers:
            known = [*tensor_buffers, *self._manifest.buffers]
            raise CandidateError(f"{MANIFEST}: {unknown('binding', binding.buffer, known)}")
        buffer = tensor_buffers[binding.buffer]
        binding.buffer = buffer["name"]
        buffers[binding.buffer] = buffer
        return binding

    def _pass(self, step: _Pass, bindings: list[Binding], variables: _Variables) -> dict[str, Any]:
        expressions = step.workgroups if isinstance(step.workgroups, list) else [step.workgroups]
        counts = list(_flatten(self._evaluate(each, variables) for each in expressions))
        return {
            "label": step.wgsl,
            "wgsl": self._template(step.wgsl, variables),
            "entry_point": step.entry_point,
            "bindings": bindings,
            "workgroups": _padded(counts, _GRID_AXES, fill=1),
        }

    def _buffer(self, name: str, buffer: _Buffer, variables: _Variables) -> _BufferFields:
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

    def _evaluate(self, expression: _Expression, variables: _Variables) -> Any:
        if not isinstance(expression, str):
            return expression
        try:
            value = self._compiled(expression)(variables)
            if isinstance(value, Undefined):
                value._fail_with_undefined_error()
        except Exception as problem:
            raise CandidateError(f"{MANIFEST}: {quote(expression, _LONGEST_QUOTED_EXPRESSION)}: {problem}") from None
        return value

    def _template(self, name: str, variables: _Variables) -> str:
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


def _tensor_buffer(role: str, position: int, tensor: TensorType | None) -> _BufferFields:
    name = f"{role}{position}"
    if tensor is None:
        # An omitted tensor is a word of zeros, so that a pass can bind it all the same.
        return {"name": name, "role": "constant", "data": bytes(_WORD_BYTES), "size": _WORD_BYTES}
    return {"name": name, "role": role, "tensor": position, "size": aligned(max(tensor.nbytes, 1))}


def _named_tensors(operator: Operator) -> Iterator[tuple[str, str, int, TensorType | None]]:
    """The name, role and position of each tensor, omitted ones too: once as `input0`, and once by its ONNX name."""
    node = operator.node
    for role, formals, given in (
        ("input", node.schema.inputs, node.inputs),
        ("output", node.schema.outputs, operator.largest_outputs),
    ):
        for position, (formal, tensor) in enumerate(zip_longest(formals, given)):
            yield f"{role}{position}", role, position, tensor
            if formal is not None:
                yield formal.name, role, position, tensor


def _tensor_buffers(operator: Operator) -> dict[str, _BufferFields]:
    """The buffer that each name of a tensor stands for."""
    buffers = {
        name: _tensor_buffer(role, position, tensor) for name, role, position, tensor in _named_tensors(operator)
    }
    if isinstance(operator, DataShapedOperator):
        for position, output in enumerate(operator.largest_outputs):
            lengths = TensorType(dtype="uint32", shape=(len(output.shape),))
            buffers[f"shape{position}"] = _tensor_buffer("shape", position, lengths)
    return buffers


def _variables(operator: Operator) -> _Variables:
    node = operator.node
    # What only newer opsets have is `none`, so that one template serves them all.
    newest = find_schema(node.op, None)
    variables: _Variables = dict.fromkeys([*newest.attributes, *(each.name for each in newest.inputs)])
    for name, value in node.attributes.items():
        variables[name] = _TensorView(value) if isinstance(value, Tensor) else value
    variables["opset"] = node.version
    variables["inputs"] = [_view(each) for each in node.inputs]
    variables["outputs"] = [_view(each) for each in operator.largest_outputs]
    return variables | {name: _view(tensor) for name, _, _, tensor in _named_tensors(operator)}


def _view(tensor: TensorType | None) -> _TensorView | None:
    return None if tensor is None else _TensorView(tensor)


def _flatten(values: Iterable[Any]) -> Iterator[Any]:
    for value in values:
        if isinstance(value, Iterable) and not isinstance(value, str):
            yield from _flatten(value)
        else:
            yield value
