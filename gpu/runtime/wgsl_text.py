"""What can be told from a shader's text, where wgpu offers no way to ask."""

import ast
import math
import operator
import re
from collections.abc import Callable

_COMMENTS = re.compile(r"//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_OPERATORS: dict[type[ast.AST], Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.floordiv,
    ast.LShift: lambda value, by: value << min(by, 32),
}
_UNREADABLE = (KeyError, SyntaxError, ValueError, ZeroDivisionError, RecursionError, MemoryError)


def without_comments(wgsl: str) -> str:
    return _COMMENTS.sub(" ", wgsl)


class Declarations:
    """Sizes that depend on constants. One too involved to follow is given as 0."""

    def __init__(self, wgsl: str) -> None:
        self._text = text = without_comments(wgsl)
        self._constants = dict(re.findall(r"\b(?:const|override)\s+(\w+)\s*(?::\s*\w+\s*)?=([^;]{1,200});", text))
        self._aliases = dict(re.findall(r"\balias\s+(\w+)\s*=([^;]{1,200});", text))
        self._structs = dict(re.findall(r"\bstruct\s+(\w+)\s*\{([^{}]*)\}", text))
        self._steps = 0

    def workgroup_size(self, entry_point: str) -> list[int]:
        pattern = rf"@workgroup_size\s*\(([^@{{}}]{{1,200}})\)(?:\s*@compute)?\s*fn\s+{re.escape(entry_point)}\b"
        try:
            return [self._value(each) for found in re.findall(pattern, self._text)[:1] for each in _split(found)]
        except _UNREADABLE:
            return []

    def workgroup_bytes(self) -> int:
        """Of the variables that are used, each rounded up to 16 as WebGPU counts them."""
        total = 0
        for name, kind in re.findall(r"\bvar\s*<\s*workgroup\s*>\s*(\w+)\s*:([^;]{1,200});", self._text)[:64]:
            try:
                is_used = len(re.findall(rf"\b{name}\b", self._text)) > 1
                total += _round_up(self._layout(kind)[0], 16) * is_used
            except _UNREADABLE:
                continue
        return total

    def has_array_in_struct(self) -> bool:
        """Whether a struct ends in an array of run-time length."""
        members = (_split(body)[-1].partition(":")[2].strip() for body in self._structs.values() if body.strip())
        return any(each.startswith("array") and len(_split(each[each.find("<") + 1 : -1])) == 1 for each in members)

    def _step(self) -> None:
        self._steps += 1
        if self._steps > 2000:
            raise ValueError("too involved")

    def _value(self, text: str) -> int:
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

        return evaluate(ast.parse(re.sub(r"\b(\d+|0x[\da-fA-F]+)[ui]\b", r"\1", text).strip(), mode="eval").body)

    def _layout(self, kind: str) -> tuple[int, int]:
        """Size and alignment."""
        self._step()
        name, _, rest = kind.strip().partition("<")
        name, arguments = name.strip(), _split(rest[:-1])
        if name in self._aliases:
            return self._layout(self._aliases[name])
        if name in self._structs:
            end, widest = 0, 1
            for member in _split(self._structs[name]):
                size, alignment = self._layout(member.partition(":")[2])
                end, widest = _round_up(end, alignment) + size, max(widest, alignment)
            return _round_up(end, widest), widest
        if name == "array":
            element, count = arguments
            size, alignment = self._layout(element)
            return _round_up(size, alignment) * self._value(count), alignment
        scalar = 2 if "f16" in kind or name.endswith("h") else 4
        if shaped := re.fullmatch(r"(?:vec|mat(\d)x)(\d)\w?", name):
            alignment = scalar * (2 if shaped[2] == "2" else 4)
            return int(shaped[1]) * alignment if shaped[1] else scalar * int(shaped[2]), alignment
        return scalar, scalar


def _round_up(size: int, multiple: int) -> int:
    return math.ceil(size / multiple) * multiple


def _split(text: str) -> list[str]:
    """At the commas outside brackets."""
    parts, depth, start = [], 0, 0
    for found in re.finditer(r"<<|[<>(),]", text):
        depth += {"<": 1, "(": 1, ">": -1, ")": -1}.get(found[0], 0)
        if found[0] == "," and depth == 0:
            parts.append(text[start : found.start()])
            start = found.end()
    return [part for part in [*parts, text[start:]] if part.strip()]
