"""Rewrites `if subgroup_id == 0 { ... }`, so that every subgroup makes its calls but only that one has any effect.

Emulated subgroups wait at barriers, which the whole workgroup has to reach.
"""

from collections.abc import Collection, Iterator

from opverify.gpu.runtime.wgsl.editing import Editor
from opverify.gpu.runtime.wgsl.module import Module
from opverify.gpu.runtime.wgsl.tokens import ASSIGNMENTS, Tokens

_DECLARATIONS = ("let", "var", "const")
_WITH_BLOCKS = ("if", "for", "while", "loop", "switch", "{", "@")


def predicated(module: Module, calls: Collection[int]) -> str:
    """Only an `if` without an `else` is rewritten, and only if its `calls` are in plain statements of its own block."""
    tokens, editor, calls = module.tokens, Editor(module), set(calls)
    # With that check switched off, a branch may be taken by a part of a subgroup, whose other lanes must not count.
    if any(token.text == "subgroup_uniformity" for token in tokens.all):
        return tokens.source
    blocks = {_innermost_block(tokens, each) for each in calls}
    for start in (position for position in range(len(tokens)) if tokens[position] == "if"):
        brace = tokens.find(start, "{")
        if brace not in blocks or "else" in (tokens[start - 1], tokens[tokens.after(brace)]):
            continue
        statements = list(_statements(tokens, brace))
        if all(_can_be_predicated(module, each, calls) for each in statements):
            editor.replace(start, "{ let opverify_taken =")
            editor.replace(brace, ";")
            for statement in statements:
                _predicate(tokens, editor, statement, calls)
    return editor.text()


def _innermost_block(tokens: Tokens, position: int) -> int:
    """Where it opens."""
    openers = (each for each in range(position, -1, -1) if tokens[each] == "{")
    return next((each for each in openers if tokens.closer[each] > position), -1)


def _statements(tokens: Tokens, brace: int) -> Iterator[range]:
    start = brace + 1
    while start < tokens.closer[brace]:
        end = tokens.after(tokens.find(start, "{" if tokens[start] in _WITH_BLOCKS else ";"))
        while tokens[end] == "else":
            end = tokens.after(tokens.find(end, "{"))
        yield range(start, end)
        start = end


def _can_be_predicated(module: Module, statement: range, calls: set[int]) -> bool:
    """What every invocation is to evaluate must have no effect."""
    tokens = module.tokens
    if tokens[statement.start] not in _DECLARATIONS:
        if calls.isdisjoint(statement):
            return True
        if tokens[statement.start] in _WITH_BLOCKS:
            return False
        operator = tokens.find(statement.start, *ASSIGNMENTS, ";")
        if tokens[operator] == ";" or not calls.isdisjoint(range(statement.start, operator)):
            return False
    functions = {each.name for each in module.functions}
    return not any(tokens[each] in functions or tokens[each].startswith("atomic") for each in statement)


def _predicate(tokens: Tokens, editor: Editor, statement: range, calls: set[int]) -> None:
    if tokens[statement.start] in _DECLARATIONS:
        return
    if calls.isdisjoint(statement):
        editor.surround(statement, "if opverify_taken { ", " }")
        return
    target = range(statement.start, tokens.find(statement.start, *ASSIGNMENTS) + 1)
    editor.remove(target)
    store = f" if opverify_taken {{ {tokens.text(target)} opverify_value; }} }}"
    editor.surround(statement, "{ let opverify_value =", store)
