"""A user's folder of WGSL templates and kernel.toml, rendered into a Program for each case."""

import math
import struct
import tomllib
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any, Literal

from jinja2 import FileSystemLoader, StrictUndefined, TemplateSyntaxError, Undefined
from jinja2.sandbox import SandboxedEnvironment
from pydantic import Field

from opverify.errors import CandidateError, InvalidCase, Unsupported, quote, unknown
from opverify.gpu.runtime.transfer import aligned
from opverify.oracle.core.limits import Limits
from opverify.oracle.core.operator import Operator, operators, resolve
from opverify.oracle.core.readings import parse_readings
from opverify.oracle.ops.resampling.filters.simplest_fraction import simplest_fraction
from opverify.service.candidates.conditions import Requirements, parse_conditions
from opverify.spec.schemas import find_schema
from opverify.types.base import Strict, naming_the_field
from opverify.types.program import Binding, Program
from opverify.types.tensor import Tensor, TensorType

MANIFEST = "kernel.toml"
_Expression = str | int | float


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
    groups = math.ceil(count / workgroup_size)
    rows = math.ceil(groups / 65535)
    return [math.ceil(groups / max(rows, 1)), rows]


class KernelFolder:
    def __init__(self, folder: Path) -> None:
        file = folder / MANIFEST
        try:
            with naming_the_field():
                self._manifest = _Manifest.model_validate(tomllib.loads(file.read_text(encoding="utf-8-sig")))
            self.op: str = find_schema(self._manifest.op, None).name
            # Some readings stand in their operator's module, which this loads.
            operators()
            parse_readings(self._manifest.excused, "excused")
        except (InvalidCase, ValueError) as problem:
            raise InvalidCase(str(file), str(problem)) from None
        self.excused = self._manifest.excused
        self.hunt_only = {name: [str(value) for value in values] for name, values in self._manifest.hunt.items()}
        # Without trimming, so that a compiler's line numbers are the file's unless a loop or an include adds lines.
        self._jinja = SandboxedEnvironment(loader=FileSystemLoader(folder, "utf-8-sig"), undefined=StrictUndefined)
        self._jinja.globals |= {"grid": _grid, "ceil": math.ceil, "min": min, "max": max, "product": math.prod}
        self._jinja.filters |= {
            "padded": lambda values, length, fill=0: [*values, *[fill] * (length - len(values))],
            "fraction": lambda value: list(simplest_fraction(value, "float32").as_integer_ratio()),
        }
        self._compiled = cache(lambda text: self._jinja.compile_expression(text, undefined_to_none=False))

    def requirements(self, limits: Limits) -> Requirements | None:
        """For a hunt to steer by."""
        conditions = parse_conditions(self._jinja, self._manifest.requires)
        return Requirements(conditions, lambda case: _scope(resolve(case, limits))[0]) if conditions else None

    def render(self, operator: Operator) -> Program:
        node, manifest = operator.node, self._manifest
        if node.op != self.op:
            raise Unsupported(f"this kernel is for {self.op}")
        scope, tensors = _scope(operator)
        for condition in manifest.requires:
            if not self._evaluate(condition, scope):
                raise Unsupported(f"the kernel requires {condition}")
        for name, expression in manifest.define.items():
            scope[name] = self._evaluate(expression, scope)

        buffers = {name: self._buffer(name, buffer, scope) for name, buffer in manifest.buffers.items()}
        for position, output in enumerate(operator.outputs):
            buffers[f"output{position}"] = _tensor_buffer("output", position, output)
        passes = []
        for step in (each for each in manifest.passes if self._evaluate(each.when, scope)):
            bindings = [Binding(buffer=each) if isinstance(each, str) else each.model_copy() for each in step.bindings]
            for binding in (each for each in bindings if each.buffer not in manifest.buffers):
                if binding.buffer not in tensors:
                    raise CandidateError(
                        f"{MANIFEST}: {unknown('binding', binding.buffer, [*tensors, *manifest.buffers])}"
                    )
                described = tensors[binding.buffer]
                binding.buffer = described["name"]
                buffers[binding.buffer] = described
            counts = step.workgroups if isinstance(step.workgroups, list) else [step.workgroups]
            workgroups = [*_flat(self._evaluate(count, scope) for count in counts)]
            workgroups += [1] * (3 - len(workgroups))
            fields = {
                "label": step.wgsl,
                "entry_point": step.entry_point,
                "bindings": bindings,
                "workgroups": workgroups,
            }
            passes.append(fields | {"wgsl": self._template(step.wgsl, scope)})
        with naming_the_field():
            return Program.model_validate({"buffers": list(buffers.values()), "passes": passes})

    def _buffer(self, name: str, buffer: _Buffer, scope: dict[str, Any]) -> dict[str, Any]:
        data = None
        try:
            if buffer.values is not None:
                numbers = _flat(self._evaluate(each, scope) for each in buffer.values)
                data = b"".join(
                    struct.pack("<f" if isinstance(n, float) else "<i" if n < 0 else "<I", n) for n in numbers
                )
            size = len(data or b"") if buffer.size is None else math.ceil(self._evaluate(buffer.size, scope))
        except (struct.error, TypeError, OverflowError) as problem:
            raise CandidateError(f"{MANIFEST}: buffer {quote(name)} needs 32-bit numbers: {problem}") from None
        return {"name": name, "role": buffer.role, "data": data, "size": aligned(max(size, 1), 16 if data else 4)}

    def _evaluate(self, expression: _Expression, scope: dict[str, Any]) -> Any:
        if not isinstance(expression, str):
            return expression
        try:
            value = self._compiled(expression)(scope)
            if isinstance(value, Undefined):
                value._fail_with_undefined_error()
        except Exception as problem:
            raise CandidateError(f"{MANIFEST}: {quote(expression, 200)}: {problem}") from None
        return value

    def _template(self, name: str, scope: dict[str, Any]) -> str:
        try:
            return self._jinja.get_template(name).render(scope)
        except Exception as problem:
            line = f", line {problem.lineno}" if isinstance(problem, TemplateSyntaxError) else ""
            raise CandidateError(f"{name}{line}: {type(problem).__name__}: {problem}") from None


def _tensor_buffer(role: str, position: int, tensor: TensorType | None) -> dict[str, Any]:
    """An omitted input is a word of zeros, so that a pass can bind it all the same."""
    source = {"role": "constant", "data": bytes(4)} if tensor is None else {"role": role, "tensor": position}
    return {"name": f"{role}{position}", "size": aligned(max(tensor.nbytes if tensor else 0, 1))} | source


def _scope(operator: Operator) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
    """The variables of expressions and templates, and the buffer that each tensor's names stand for."""
    node, newest = operator.node, find_schema(operator.node.op, None)
    scope: dict[str, Any] = dict.fromkeys([*newest.attributes, *(each.name for each in newest.inputs)])
    scope |= {name: _TensorView(v) if isinstance(v, Tensor) else v for name, v in node.attributes.items()}
    scope["opset"], buffers = node.version, {}
    for role, formals, given in (
        ("input", node.schema.inputs, node.inputs),
        ("output", node.schema.outputs, operator.outputs),
    ):
        scope[f"{role}s"] = [each and _TensorView(each) for each in given]
        for position in range(max(len(given), len(formals))):
            tensor = given[position] if position < len(given) else None
            for name in [f"{role}{position}"] + [formal.name for formal in formals[position : position + 1]]:
                scope[name], buffers[name] = tensor and _TensorView(tensor), _tensor_buffer(role, position, tensor)
    return scope, buffers


def _flat(values: Iterable[Any]) -> Iterator[Any]:
    for value in values:
        yield from _flat(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
