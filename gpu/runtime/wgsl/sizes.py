"""The types of a shader's declarations, and what those and its workgroups take."""

import re
from contextlib import suppress

from opverify.gpu.runtime.wgsl.constants import Constants
from opverify.gpu.runtime.wgsl.module import Declaration, Module
from opverify.gpu.runtime.wgsl.tokens import Unreadable

_VECTOR_OR_MATRIX = re.compile(r"(?:vec|mat(?P<columns>[234])x)(?P<rows>[234])(?P<scalar>[iufh]?)")
_SCALAR_BYTES = {"f16": 2, "f32": 4, "i32": 4, "u32": 4, "bool": 4, "atomic": 4}
_WORKGROUP_GRANULE = 16
"""WebGPU counts each workgroup variable as a multiple of this many bytes."""


def resolve_type(module: Module, span: range) -> tuple[str, list[range]]:
    """The name of the type behind any aliases, and its template arguments."""
    tokens = module.tokens
    # More steps than there are declarations would be a circle.
    for _ in range(len(module.declarations) + 1):
        declaration = module.declarations.get(tokens[span.start])
        if declaration is None or declaration.keyword != "alias":
            return tokens[span.start], tokens.items(span.start + 1) if len(span) > 1 else []
        span = declaration.value
    raise Unreadable("an alias names itself")


def members_of(module: Module, span: range) -> list[Declaration]:
    """Empty unless the type is a struct."""
    declaration = module.declarations.get(resolve_type(module, span)[0])
    return declaration.members if declaration else []


def has_array_in_struct(module: Module) -> bool:
    """Whether a struct ends in an array of run-time length."""
    structs = (each for each in module.declarations.values() if each.keyword == "struct" and each.members)
    last_types = (resolve_type(module, each.members[-1].type) for each in structs)
    return any(name == "array" and len(arguments) == 1 for name, arguments in last_types)


class Sizes:
    """What is too involved to follow is left out."""

    def __init__(self, module: Module) -> None:
        self._module, self._constants = module, Constants(module)
        self._structs: dict[str, tuple[int, int]] = {}

    def workgroup_size(self, entry_point: str) -> list[int]:
        """The arguments of the entry point's @workgroup_size; none if they cannot be followed."""
        try:
            arguments = self._module.declarations[entry_point].attributes["workgroup_size"].arguments
            return [self._constants.count(each) for each in arguments]
        except (KeyError, Unreadable):
            return []

    def workgroup_bytes(self, entry_point: str) -> int:
        """The memory of the workgroup variables that the entry point uses."""
        total = 0
        for variable in self._module.workgroup_variables(entry_point):
            with suppress(ValueError, LookupError, RecursionError):
                total += _round_up(self._layout(variable.type)[0], _WORKGROUP_GRANULE)
        return total

    def _layout(self, span: range) -> tuple[int, int]:
        """The size and the alignment of a type, in bytes."""
        name, arguments = resolve_type(self._module, span)
        if name in self._module.declarations:
            if name not in self._structs:
                self._structs[name] = self._struct_layout(self._module.declarations[name])
            return self._structs[name]
        if name == "array":
            element, count = arguments
            size, alignment = self._layout(element)
            return _round_up(size, alignment) * self._constants.count(count), alignment
        shaped = _VECTOR_OR_MATRIX.fullmatch(name)
        if shaped is None:
            return _SCALAR_BYTES[name], _SCALAR_BYTES[name]
        scalar = self._layout(arguments[0])[0] if arguments else _SCALAR_BYTES["f16" if name.endswith("h") else "f32"]
        # A vector of three is aligned as one of four, and a matrix is an array of column vectors.
        rows = int(shaped["rows"])
        alignment = scalar * (2 if rows == 2 else 4)
        size = int(shaped["columns"]) * alignment if shaped["columns"] else scalar * rows
        return size, alignment

    def _struct_layout(self, struct: Declaration) -> tuple[int, int]:
        end, widest = 0, 1
        for member in struct.members:
            size, alignment = self._layout(member.type)
            if given := member.attributes.get("size"):
                size = self._constants.count(given.arguments[0])
            if given := member.attributes.get("align"):
                alignment = self._constants.count(given.arguments[0])
            end = _round_up(end, alignment) + size
            widest = max(widest, alignment)
        return _round_up(end, widest), widest


def _round_up(size: int, multiple: int) -> int:
    return (size + multiple - 1) // multiple * multiple
