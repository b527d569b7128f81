"""Where a shader reads and writes the memory that its invocations share."""

from collections.abc import Iterator
from dataclasses import dataclass

from opverify.gpu.runtime.wgsl.module import Declaration, Module
from opverify.gpu.runtime.wgsl.tokens import ASSIGNMENTS

BARRIERS = frozenset({"workgroupBarrier", "storageBarrier", "workgroupUniformLoad"})
_COMPONENTS = ("xyzw", "rgba")


@dataclass(frozen=True)
class Access:
    """A variable's name with the indices and members after it, such as `tile[i].x`."""

    variable: Declaration
    span: range
    steps: list[range | str | int]
    """Each the expression of an index, the name of a member, or the number of a vector's component."""
    reads: bool
    writes: bool
    """Neither, if only its address is taken."""


def shared_accesses(module: Module, entry_point: str) -> list[Access]:
    """Those to workgroup variables and to writable buffers."""
    tokens, used = module.tokens, module.used_by(entry_point)
    shared = {each.name: each for each in used if _is_shared(module, each)}
    members = {member.name for each in used if each.keyword == "struct" for member in each.members}
    names = (position for each in used if each.keyword == "fn" for position in module.free_names[each.name])
    return [_access(module, shared[tokens[at]], at, members) for at in names if tokens[at] in shared]


def _is_shared(module: Module, declaration: Declaration) -> bool:
    if declaration.address_space == "storage":
        return any(module.tokens[at] == "read_write" for at in range(declaration.span.start, declaration.name_at))
    return declaration.address_space == "workgroup"


def _access(module: Module, variable: Declaration, start: int, members: set[str]) -> Access:
    tokens = module.tokens
    steps: list[range | str | int] = []
    end = start + 1
    while tokens[end] in ("[", "."):
        if tokens[end] == "[":
            steps.append(range(end + 1, tokens.closer[end]))
            end = tokens.after(end)
        else:
            name = tokens[end + 1]
            steps += [name] if name in members else _component(name)
            end += 2
    # The brackets of `(tile[i]) = 1` and of `&(tile[i])` change nothing.
    first, last = start, end
    while tokens[first - 1] == "(" and tokens[last] == ")" and not tokens.is_name(first - 2):
        first, last = first - 1, last + 1
    follows_operand = tokens[first - 2] in (")", "]") or tokens.all[first - 2].kind != "symbol"
    is_address = tokens[first - 1] == "&" and not follows_operand
    # After a closing bracket the path may go on, to a smaller part than is known here.
    is_unknown = is_address or tokens[last] in ("[", ".")
    writes = tokens[last] in ASSIGNMENTS | {"++", "--"}
    return Access(variable, range(start, end), steps, reads=not is_unknown and tokens[last] != "=", writes=writes)


def _component(swizzle: str) -> Iterator[int]:
    """Nothing for several components, which count as the whole vector."""
    return (letters.index(swizzle) for letters in _COMPONENTS if len(swizzle) == 1 and swizzle in letters)
