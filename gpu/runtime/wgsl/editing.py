"""Rewrites a shader token by token. Every line keeps its number, so that compilers' messages stay true."""

from collections.abc import Mapping

from opverify.gpu.runtime.wgsl.module import Declaration, Module
from opverify.gpu.runtime.wgsl.sizes import members_of
from opverify.gpu.runtime.wgsl.tokens import Unreadable

# What an entry point that `wrap` writes receives, and has in scope by these names.
_PARAMETERS = """
  @builtin(local_invocation_index) opverify_given_index: u32,
  @builtin(workgroup_id) opverify_group: vec3<u32>,
  @builtin(num_workgroups) opverify_groups: vec3<u32>,"""
_PLACES = """
  let opverify_local = vec3<u32>(
    opverify_index % opverify_size.x,
    opverify_index / opverify_size.x % opverify_size.y,
    opverify_index / (opverify_size.x * opverify_size.y));
  let opverify_global = opverify_group * opverify_size + opverify_local;
  let opverify_grid = opverify_groups * opverify_size;"""
_GROUP_INDEX = "(opverify_group.z * opverify_groups.y + opverify_group.y) * opverify_groups.x + opverify_group.x"
LINEAR_INDICES = frozenset({"global_invocation_index", "workgroup_index"})
_BUILT_IN_VALUES = {
    "local_invocation_index": "opverify_index",
    "local_invocation_id": "opverify_local",
    "global_invocation_id": "opverify_global",
    "global_invocation_index": (
        "(opverify_global.z * opverify_grid.y + opverify_global.y) * opverify_grid.x + opverify_global.x"
    ),
    "workgroup_id": "opverify_group",
    "workgroup_index": _GROUP_INDEX,
    "num_workgroups": "opverify_groups",
}


def built_in_values(module: Module, entry_point: Declaration) -> set[str]:
    """Those that an entry point takes, as parameters or as their members."""
    inputs = (each for given in entry_point.members for each in members_of(module, given.type) or [given])
    return {_built_in_of(module, each) for each in inputs}


def _built_in_of(module: Module, given: Declaration) -> str:
    attribute = given.attributes.get("builtin")
    if attribute is None or not attribute.arguments:
        raise Unreadable(f"{given.name} is no built-in value")
    return module.tokens[attribute.arguments[0].start]


class Editor:
    """Collects changes to the tokens of one module. What it adds has names that begin with `opverify_`."""

    def __init__(self, module: Module) -> None:
        self._module, self._tokens = module, module.tokens
        self._before: dict[int, str] = {}
        self._after: dict[int, str] = {}
        self._instead: dict[int, str] = {}
        self._appendix: list[str] = []

    def replace(self, position: int, text: str) -> None:
        self._instead[position] = text

    def remove(self, span: range) -> None:
        for position in span:
            self.replace(position, " " * len(self._tokens[position]))

    def surround(self, span: range, before: str, after: str) -> None:
        """Of two that begin or end at the same token, the later one goes inside."""
        self._before[span[0]] = self._before.get(span[0], "") + before
        self._after[span[-1]] = after + self._after.get(span[-1], "")

    def append(self, declarations: str) -> None:
        self._appendix.append(declarations)

    def wrap(
        self,
        entry_point: Declaration,
        prologue: str = "",
        index: str = "opverify_given_index",
        values: Mapping[str, str] | None = None,
        parameters: Mapping[str, str] | None = None,
    ) -> None:
        """Makes a plain function of an entry point, and adds one of the same name that calls it after `prologue`.

        The function is told that it is invocation `index` of its workgroup. `values` gives expressions for further
        built-in values; any others are passed on. `parameters` names built-in values that those expressions need.
        """
        module, tokens = self._module, self._tokens
        known = _BUILT_IN_VALUES | dict(values or {})
        passed_on = {name: f"opverify_{name}" for name in sorted(built_in_values(module, entry_point) - known.keys())}
        known |= passed_on
        received = passed_on | dict(parameters or {})
        arguments = []
        for given in entry_point.members:
            members = members_of(module, given.type)
            parts = ", ".join(known[_built_in_of(module, each)] for each in members or [given])
            arguments.append(f"{tokens.text(given.type)}({parts})" if members else parts)
            # A struct keeps its attributes, for other entry points, unless naga would not know them.
            for each in members or [given]:
                if not members or _built_in_of(module, each) in LINEAR_INDICES:
                    self.remove(each.attributes["builtin"].span)

        inner = f"opverify_{entry_point.name}"
        while inner in module.declarations:
            inner += "_inner"
        self.replace(entry_point.name_at, inner)
        size = entry_point.attributes.get("workgroup_size")
        if size is None:
            raise Unreadable("@workgroup_size is missing")
        self.remove(size.span)
        self.remove(entry_point.attributes["compute"].span)
        lengths = [f"u32({tokens.text(each)})" for each in size.arguments] + ["1u", "1u"]
        self.append(f"""
@compute {tokens.text(size.span)}
fn {entry_point.name}({_PARAMETERS}{"".join(f" @builtin({name}) {alias}: u32," for name, alias in received.items())}) {{
  let opverify_size = vec3<u32>({", ".join(lengths[:3])});
  let opverify_count = opverify_size.x * opverify_size.y * opverify_size.z;
  let opverify_group_index = {_GROUP_INDEX};
  let opverify_index = {index};{_PLACES}
  {prologue}
  {inner}({", ".join(arguments)});
}}""")

    def text(self) -> str:
        source, pieces, done = self._tokens.source, [], 0
        for position in sorted({*self._before, *self._instead, *self._after}):
            token = self._tokens.all[position]
            pieces += [source[done : token.start], self._before.get(position, "")]
            pieces += [self._instead.get(position, token.text), self._after.get(position, "")]
            done = token.start + len(token.text)
        return "\n".join(["".join([*pieces, source[done:]]), *self._appendix])
