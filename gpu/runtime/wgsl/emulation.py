"""Rewrites a shader so that it has subgroups of a size that the device lacks."""

import math
from collections.abc import Callable
from pathlib import Path

from jinja2 import StrictUndefined, Template

from opverify.errors import Unsupported
from opverify.gpu.runtime.wgsl.editing import Editor
from opverify.gpu.runtime.wgsl.module import Module, read
from opverify.gpu.runtime.wgsl.predication import predicated
from opverify.gpu.runtime.wgsl.sizes import Sizes
from opverify.gpu.runtime.wgsl.subgroups import FUNCTIONS, TAKE_A_LANE

_LIBRARY: Template = Template(
    (Path(__file__).parent / "emulated_subgroups.wgsl").read_text(), undefined=StrictUndefined
)
_MOST_CALLS = 512
_VOTES = frozenset({"subgroupAll", "subgroupAny", "subgroupBallot"})
_TAKE_ANY_TYPE = FUNCTIONS - _VOTES - {"subgroupElect"}
# An abstract integer fits every scalar, and WGSL then takes i32. An abstract float becomes f32.
_SCALARS = ("i32", "u32", "f32", "f16")
_TYPES = {scalar: scalar for scalar in _SCALARS} | {
    f"vec{length}{scalar}": f"vec{length}<{scalar}>" for length in (4, 2, 3) for scalar in _SCALARS
}
"""By what stands for each in the names of functions."""
_SOURCE_LANES = {
    "subgroupBroadcast": "given",
    "subgroupBroadcastFirst": "0u",
    "subgroupShuffle": "given",
    "subgroupShuffleXor": "opverify_lane ^ given",
    "subgroupShuffleUp": "opverify_lane - given",
    "subgroupShuffleDown": "opverify_lane + given",
    "quadBroadcast": "opverify_lane / 4u * 4u + given",
    "quadSwapX": "opverify_lane ^ 1u",
    "quadSwapY": "opverify_lane ^ 2u",
    "quadSwapDiagonal": "opverify_lane ^ 3u",
}
_COMBINATIONS = {
    "Add": "a + b",
    "Mul": "a * b",
    "Min": "min(a, b)",
    "Max": "max(a, b)",
    "And": "a & b",
    "Or": "a | b",
    "Xor": "a ^ b",
}


class Emulation:
    """Of one shader. `compiles` must hold a shader to WGSL's rules of uniformity, as Tint does and naga does not."""

    def __init__(self, module: Module, compiles: Callable[[str], bool]) -> None:
        """Raises Unsupported, with the reason, if the shader's subgroups cannot be emulated."""
        self._module, self._compiles = module, compiles
        sizes = [Sizes(module).workgroup_size(each.name) for each in module.entry_points]
        calls = module.calls(_TAKE_ANY_TYPE | _VOTES)
        if not sizes or not all(sizes) or len(calls) > _MOST_CALLS:
            raise Unsupported("the shader is too involved")
        self._invocations = max(map(math.prod, sizes))
        self._type_at: dict[int, str] = {}
        if not (self._adopt(module) or self._adopt(read(predicated(module, calls)))):
            raise Unsupported("a subgroup function is called where not all of the workgroup may be")

    def _adopt(self, module: Module) -> bool:
        """Whether this form of the shader can be emulated."""
        self._module = module
        self._type_at = {position: self._argument_type(position) for position in module.calls(_TAKE_ANY_TYPE)}
        return self._compiles(self.at(size=4))

    def at(self, size: int) -> str:
        module, tokens = self._module, self._module.tokens
        editor = Editor(module)
        for position in module.calls(FUNCTIONS):
            suffix = f"_{self._type_at[position]}" if position in self._type_at else ""
            editor.replace(position, f"opverify_{tokens[position]}{suffix}")
            if tokens[position] in TAKE_A_LANE:
                editor.surround(tokens.items(position + 1)[1], "u32(", ")")
        values = {
            "subgroup_size": f"{size}u",
            "subgroup_invocation_id": f"opverify_index % {size}u",
            "subgroup_id": f"opverify_index / {size}u",
            "num_subgroups": f"(opverify_count + {size - 1}u) / {size}u",
        }
        for entry_point in module.entry_points:
            editor.wrap(entry_point, "opverify_join_subgroup(opverify_index, opverify_count);", values=values)
        editor.append(self._library(size))
        return editor.text()

    def _library(self, size: int) -> str:
        calls = {(self._module.tokens[position], name) for position, name in self._type_at.items()}
        has_votes = bool(self._module.calls(_VOTES))
        if has_votes:
            calls.add(("subgroupOr", "vec4u32"))
        return _LIBRARY.render(
            size=size,
            invocations=self._invocations,
            calls=sorted(calls),
            types={name: _TYPES[name] for name in sorted({name for _, name in calls})},
            has_votes=has_votes,
            source_lanes=_SOURCE_LANES,
            take_a_lane=TAKE_A_LANE,
            combinations=_COMBINATIONS,
        )

    def _argument_type(self, call: int) -> str:
        """A shader's own functions cannot be overloaded, so the compiler is asked which type fits."""
        for name, written in _TYPES.items():
            editor = Editor(self._module)
            editor.surround(self._module.tokens.items(call + 1)[0], "opverify_typed(", ")")
            editor.append(f"fn opverify_typed(value: {written}) -> {written} {{ return value; }}")
            if self._compiles(editor.text()):
                return name
        raise Unsupported("the type of a subgroup function's argument is unknown")
