"""Works out the constant expressions that give sizes. wgpu offers no way to ask for those."""

import math
import operator
import re
from collections.abc import Callable
from typing import Any

from opverify.gpu.runtime.wgsl.module import Module
from opverify.gpu.runtime.wgsl.tokens import Unreadable

_Value = Any
"""A number, a bool, a list for a vector or an array, or a dict for a struct."""
_LARGEST = 2**64
_VECTOR = re.compile(r"vec([234])[iufh]?")
_COMPONENT = {letter: index for letters in ("xyzw", "rgba") for index, letter in enumerate(letters)}


def _divide(a: float, b: float) -> float:
    """WGSL rounds a quotient of integers toward zero."""
    if isinstance(a, float) or isinstance(b, float):
        return a / b
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


# From the loosest to the tightest. Where WGSL gives no order, it demands parentheses.
_LEVELS: list[dict[str, Callable[..., _Value]]] = [
    {"||": operator.or_, "&&": operator.and_},
    {"|": operator.or_, "&": operator.and_, "^": operator.xor},
    {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "==": operator.eq, "!=": operator.ne},
    {"<<": lambda value, by: value << min(by, 64), ">>": operator.rshift},
    {"+": operator.add, "-": operator.sub},
    {"*": operator.mul, "/": _divide, "%": lambda a, b: a - b * _divide(a, b)},
]
_PREFIXES: dict[str, Callable[..., _Value]] = {"-": operator.neg, "!": operator.not_, "~": operator.invert}
_FUNCTIONS: dict[str, Callable[..., _Value]] = {
    "u32": lambda value=0: int(value) % 2**32,
    "i32": int,
    "f32": float,
    "f16": float,
    "bool": bool,
    "abs": abs,
    "min": min,
    "max": max,
    "clamp": lambda value, low, high: min(max(value, low), high),
    "select": lambda if_false, if_true, condition: if_true if condition else if_false,
    "ceil": lambda value: float(math.ceil(value)),
    "floor": lambda value: float(math.floor(value)),
    "round": lambda value: float(round(value)),
    "sqrt": math.sqrt,
    "log2": math.log2,
    "exp2": math.exp2,
    "pow": math.pow,
    "countOneBits": int.bit_count,
    "firstLeadingBit": lambda value: value.bit_length() - 1,
}


class Constants:
    def __init__(self, module: Module) -> None:
        self._module, self._tokens = module, module.tokens
        self._known: dict[str, _Value] = {}

    def count(self, span: range) -> int:
        """The value of an expression that gives a size. Raises Unreadable if it cannot be followed."""
        try:
            value = self._whole(span)
        except (ArithmeticError, LookupError, TypeError, ValueError, RecursionError) as problem:
            raise Unreadable(str(problem)) from None
        if type(value) is not int or value < 1:
            raise Unreadable("a size is a positive integer")
        return value

    def _whole(self, span: range) -> _Value:
        value, end = self._binary(span.start, 0)
        if end != span.stop:
            raise Unreadable("not an expression")
        return value

    # Each of these reads from a position on, and returns a value with the position after it.

    def _binary(self, position: int, level: int) -> tuple[_Value, int]:
        if level == len(_LEVELS):
            return self._unary(position)
        value, position = self._binary(position, level + 1)
        # The `>` that ends a template list compares nothing.
        while (function := _LEVELS[level].get(self._tokens[position])) and position not in self._tokens.closers:
            right, position = self._binary(position + 1, level + 1)
            value = _apply(function, value, right)
        return value, position

    def _unary(self, position: int) -> tuple[_Value, int]:
        tokens = self._tokens
        if function := _PREFIXES.get(tokens[position]):
            value, position = self._unary(position + 1)
            return _apply(function, value), position
        value, position = self._primary(position)
        while tokens[position] in (".", "["):
            if tokens[position] == "[":
                value, position = value[self._whole(tokens.items(position)[0])], tokens.after(position)
            else:
                value, position = _member(value, tokens[position + 1]), position + 2
        return value, position

    def _primary(self, position: int) -> tuple[_Value, int]:
        tokens = self._tokens
        text = tokens[position]
        if text == "(":
            return self._whole(tokens.items(position)[0]), tokens.after(position)
        if not tokens.is_name(position):
            return _number(text), position + 1
        has_template = tokens[position + 1] == "<" and position + 1 in tokens.closer
        bracket = tokens.after(position + 1) if has_template else position + 1
        if tokens[bracket] == "(":
            return self._call(text, [self._whole(each) for each in tokens.items(bracket)]), tokens.after(bracket)
        return self._named(text), position + 1

    def _named(self, name: str) -> _Value:
        if name in ("true", "false"):
            return name == "true"
        if name not in self._known:
            declaration = self._module.declarations[name]
            value = self._whole(declaration.value)
            # `const half: f32 = 3;` is a float, which divides as one.
            is_scalar = len(declaration.type) == 1 and not isinstance(value, list | dict)
            self._known[name] = self._call(self._tokens[declaration.type.start], [value]) if is_scalar else value
        return self._known[name]

    def _call(self, name: str, arguments: list[_Value]) -> _Value:
        if declaration := self._module.declarations.get(name):
            if declaration.keyword == "alias":
                return self._call(self._tokens[declaration.value.start], arguments)
            return {member.name: value for member, value in zip(declaration.members, arguments, strict=True)}
        if name == "array":
            return arguments
        if vector := _VECTOR.fullmatch(name):
            parts = [part for each in arguments for part in (each if isinstance(each, list) else [each])]
            return (parts * 4)[: int(vector[1])]
        return _apply(_FUNCTIONS[name], *arguments)


def _apply(function: Callable[..., _Value], *arguments: _Value) -> _Value:
    """On vectors, by components."""
    if lengths := [len(each) for each in arguments if isinstance(each, list)]:
        columns = [each if isinstance(each, list) else [each] * lengths[0] for each in arguments]
        return [_bounded(function(*row)) for row in zip(*columns, strict=True)]
    return _bounded(function(*arguments))


def _bounded(value: float) -> float:
    if abs(value) > _LARGEST:
        raise OverflowError("too large")
    return value


def _member(value: _Value, name: str) -> _Value:
    if isinstance(value, dict):
        return value[name]
    picked = [value[_COMPONENT[letter]] for letter in name]
    return picked if len(picked) > 1 else picked[0]


def _number(text: str) -> float:
    if text[:2].lower() == "0x":
        if "p" in text.lower():
            return float.fromhex(text.rstrip("fh"))
        return float.fromhex(text) if "." in text else _bounded(int(text.rstrip("iu"), 16))
    whole = text.rstrip("iu")
    return int(whole) if whole.isdecimal() else float(text.rstrip("fh"))
