"""Makes WGSL as browsers take it mean the same to naga, wgpu's compiler, which departs from the specification."""

from collections.abc import Iterator

from opverify.gpu.runtime.wgsl.editing import LINEAR_INDICES, Editor, built_in_values
from opverify.gpu.runtime.wgsl.module import Declaration, Module, read
from opverify.gpu.runtime.wgsl.sizes import members_of, resolve_type
from opverify.gpu.runtime.wgsl.subgroups import TAKE_A_LANE
from opverify.gpu.runtime.wgsl.tokens import Unreadable

# naga gives these two only to workgroups of one dimension. All of a subgroup's lanes are active at the start.
_PLACE_IN_SUBGROUP = {
    "subgroup_invocation_id": "subgroupExclusiveAdd(1u)",
    "subgroup_id": "opverify_given_index / opverify_subgroup_size",
}
# lavapipe 22 does not count a last subgroup that has idle lanes.
_SUBGROUP_COUNT = {"num_subgroups": "max(opverify_num_subgroups, (opverify_count - 1u) / opverify_subgroup_size + 1u)"}


def for_naga(source: str) -> str:
    """Text that cannot be read is left for naga to refuse."""
    try:
        module = read(source)
        editor = Editor(module)
        _drop_directives(module, editor)
        _complete_subgroup_functions(module, editor)
        _zero_local_variables(module, editor)
        for entry_point in module.entry_points:
            _complete_entry_point(module, editor, entry_point)
    except (Unreadable, RecursionError):
        return source
    return editor.text()


def _drop_directives(module: Module, editor: Editor) -> None:
    """naga has subgroups but refuses `enable subgroups`, and refuses to be asked for a language feature it lacks."""
    for directive in module.directives:
        words = [module.tokens[position] for position in directive.value]
        if directive.keyword == "requires" or "subgroup_uniformity" in words:
            editor.remove(directive.span)
        elif directive.keyword == "enable" and "subgroups" in words:
            editor.remove(directive.span)
            if others := [word for word in words if word not in ("subgroups", ",")]:
                editor.replace(directive.span.start, f"enable {', '.join(others)};")


def _complete_subgroup_functions(module: Module, editor: Editor) -> None:
    """naga lacks subgroupElect, and takes a lane only as a u32."""
    elections = module.calls({"subgroupElect"})
    for position in elections:
        editor.replace(position, "opverify_elect")
    if elections:
        editor.append("fn opverify_elect() -> bool { return subgroupExclusiveAdd(1u) == 0u; }")
    for position in module.calls(TAKE_A_LANE):
        for lane in filter(None, module.tokens.items(position + 1)[1:]):
            editor.surround(lane, "u32(", ")")


def _zero_local_variables(module: Module, editor: Editor) -> None:
    """In a loop, naga lets a `var` without an initialiser keep its value from the turn before."""
    tokens = module.tokens
    for position in (each for function in module.functions for each in function.body if tokens[each] == "var"):
        colon = tokens.find(position, ":", "=", ";")
        end = tokens.find(colon, "=", ";")
        if tokens[colon] == ":" and tokens[end] == ";":
            editor.replace(end, f" = {tokens.text(range(colon + 1, end))}();")


def _complete_entry_point(module: Module, editor: Editor, entry_point: Declaration) -> None:
    """wgpu does not zero workgroup memory, and naga lacks some built-in values."""
    statements = [
        statement
        for variable in module.workgroup_variables(entry_point.name)
        for statement in _zeroing(module, variable.name, variable.type, depth=0)
    ]
    prologue = " ".join([*statements, "workgroupBarrier();"]) if statements else ""
    taken = built_in_values(module, entry_point)
    size = entry_point.attributes.get("workgroup_size")
    values = _SUBGROUP_COUNT | (_PLACE_IN_SUBGROUP if size and len(size.arguments) > 1 else {})
    if not taken.isdisjoint(values):
        parameters = {name: f"opverify_{name}" for name in ("subgroup_size", "num_subgroups")}
        editor.wrap(entry_point, prologue, values=values, parameters=parameters)
    elif prologue or taken & LINEAR_INDICES:
        editor.wrap(entry_point, prologue)


def _zeroing(module: Module, place: str, type_span: range, depth: int) -> Iterator[str]:
    """Statements that zero `place`. `depth` counts the loops around them.

    The invocations share the elements of the outermost array, and the first one takes what is in no array.
    """
    name, arguments = resolve_type(module, type_span)
    if members := members_of(module, type_span):
        for member in members:
            yield from _zeroing(module, f"{place}.{member.name}", member.type, depth)
    elif name == "array" and len(arguments) == 2:
        index, count = f"opverify_{depth}", module.tokens.text(arguments[1])
        first, step = ("0u", "1u") if depth else ("opverify_index", "opverify_count")
        yield f"for (var {index} = {first}; {index} < u32({count}); {index} += {step}) {{"
        yield from _zeroing(module, f"{place}[{index}]", arguments[0], depth + 1)
        yield "}"
    else:
        store = f"atomicStore(&{place}, 0);" if name == "atomic" else f"{place} = {module.tokens.text(type_span)}();"
        yield store if depth else f"if opverify_index == 0u {{ {store} }}"
