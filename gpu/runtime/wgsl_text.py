"""What can be told from a shader's text, where wgpu offers no way to ask."""

import ast
import math
import operator
import re
from collections.abc import Callable

# Shaders come from users, so every pattern and loop here has a limit.
_COMMENTS = re.compile(r"//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_CONSTANT = re.compile(r"\b(?:const|override)\s+(\w+)\s*(?::\s*\w+\s*)?=([^;]{1,200});")
_ALIAS = re.compile(r"\balias\s+(\w+)\s*=([^;]{1,200});")
_STRUCT = re.compile(r"\bstruct\s+(\w+)\s*\{([^{}]*)\}")
_WORKGROUP_VARIABLE = re.compile(r"\bvar\s*<\s*workgroup\s*>\s*(\w+)\s*:([^;]{1,200});")
_SUFFIXED_INTEGER = re.compile(r"\b(\d+|0x[\da-fA-F]+)[ui]\b")
_VECTOR_OR_MATRIX = re.compile(r"(?:vec|mat(?P<columns>\d)x)(?P<rows>\d)\w?")
_MOST_VARIABLES = 64
_MOST_STEPS = 2000
_WORKGROUP_GRANULE = 16
"""WebGPU counts each workgroup variable as a multiple of this many bytes."""
_OPERATORS: dict[type[ast.AST], Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.floordiv,
    ast.LShift: lambda value, by: value << min(by, 32),
}
_UNREADABLE = (KeyError, SyntaxError, ValueError, ZeroDivisionError, RecursionError, MemoryError)
"""What following an expression or a type raises if it is too involved."""


def without_comments(wgsl: str) -> str:
    return _COMMENTS.sub(" ", wgsl)


class Declarations:
    """Works out sizes from a shader's constants and types. What is too involved to follow is left out."""

    def __init__(self, wgsl: str) -> None:
        self._text = without_comments(wgsl)
        self._constants = dict(_CONSTANT.findall(self._text))
        self._aliases = dict(_ALIAS.findall(self._text))
        self._structs = dict(_STRUCT.findall(self._text))
        self._steps = 0

    def workgroup_size(self, entry_point: str) -> list[int]:
        """The arguments of the entry point's @workgroup_size; none if they cannot be followed."""
        pattern = rf"@workgroup_size\s*\(([^@{{}}]{{1,200}})\)(?:\s*@compute)?\s*fn\s+{re.escape(entry_point)}\b"
        found = re.search(pattern, self._text)
        if found is None:
            return []
        try:
            return [self._value(argument) for argument in _split(found[1])]
        except _UNREADABLE:
            return []

    def workgroup_bytes(self) -> int:
        """The memory of the workgroup variables that are used."""
        total = 0
        for name, type_text in _WORKGROUP_VARIABLE.findall(self._text)[:_MOST_VARIABLES]:
            try:
                size, _ = self._layout(type_text)
            except _UNREADABLE:
                continue
            is_used = len(re.findall(rf"\b{name}\b", self._text)) > 1
            if is_used:
                total += _round_up(size, _WORKGROUP_GRANULE)
        return total

    def has_array_in_struct(self) -> bool:
        """Whether a struct ends in an array of run-time length."""
        last_types = (_member_type(member) for body in self._structs.values() for member in _split(body)[-1:])
        return any(name == "array" and len(arguments) == 1 for name, arguments in map(_parse_type, last_types))

    def _step(self) -> None:
        self._steps += 1
        if self._steps > _MOST_STEPS:
            raise ValueError("too involved")

    def _value(self, text: str) -> int:
        """Evaluates an integer expression. Without its suffixes, WGSL's syntax for one is Python's."""

        def evaluate(node: ast.AST) -> int:
            self._step()
            match node:
                case ast.Constant(int(value)):
                    return value
                case ast.Name(name):
                    return self._value(self._constants[name])
                case ast.BinOp(left, op, right):
                    return _OPERATORS[type(op)](evaluate(left), evaluate(right)) % 2**32
                case ast.Call(ast.Name("u32" | "i32"), [argument]):
                    return evaluate(argument)
            raise ValueError("not an integer expression")

        as_python = _SUFFIXED_INTEGER.sub(r"\1", text).strip()
        return evaluate(ast.parse(as_python, mode="eval").body)

    def _layout(self, type_text: str) -> tuple[int, int]:
        """The size and the alignment of a type, in bytes."""
        self._step()
        name, arguments = _parse_type(type_text)
        if name in self._aliases:
            return self._layout(self._aliases[name])
        if name in self._structs:
            end, widest = 0, 1
            for member in _split(self._structs[name]):
                size, alignment = self._layout(_member_type(member))
                end = _round_up(end, alignment) + size
                widest = max(widest, alignment)
            return _round_up(end, widest), widest
        if name == "array":
            element, count = arguments
            size, alignment = self._layout(element)
            return _round_up(size, alignment) * self._value(count), alignment
        scalar = 2 if "f16" in type_text or name.endswith("h") else 4
        shaped = _VECTOR_OR_MATRIX.fullmatch(name)
        if shaped is None:
            return scalar, scalar
        # A vector of three is aligned as one of four, and a matrix is an array of column vectors.
        rows = int(shaped["rows"])
        alignment = scalar * (2 if rows == 2 else 4)
        size = int(shaped["columns"]) * alignment if shaped["columns"] else scalar * rows
        return size, alignment


def _parse_type(type_text: str) -> tuple[str, list[str]]:
    """The name of a type such as `array<f32, 4>`, and its arguments."""
    name, _, rest = type_text.strip().partition("<")
    return name.strip(), _split(rest[:-1])


def _member_type(member: str) -> str:
    """What follows the colon in `name: type`."""
    return member.partition(":")[2]


def _round_up(size: int, multiple: int) -> int:
    return math.ceil(size / multiple) * multiple


def _split(text: str) -> list[str]:
    """Splits at the commas that are outside all brackets. `<<` is a shift, not two brackets."""
    parts, depth, start = [], 0, 0
    for found in re.finditer(r"<<|[<>(),]", text):
        depth += {"<": 1, "(": 1, ">": -1, ")": -1}.get(found[0], 0)
        if found[0] == "," and depth == 0:
            parts.append(text[start : found.start()])
            start = found.end()
    return [part for part in [*parts, text[start:]] if part.strip()]
