"""A shader's directives and module-scope declarations, and which of those each one uses."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from threading import Lock

from cachetools import LRUCache, cached

from opverify.caching import cached_property
from opverify.gpu.runtime.wgsl.tokens import Tokens, Unreadable

_CACHED_CHARACTERS = 4 << 20
_DIRECTIVES = ("enable", "requires", "diagnostic")
_LOCAL_DECLARATIONS = ("let", "var", "const")
_NAMES_IN_ARGUMENTS = ("builtin", "diagnostic", "interpolate")
"""Attributes whose arguments are fixed words, not expressions."""


@dataclass
class Attribute:
    span: range
    arguments: list[range]


@dataclass
class Declaration:
    """Also a directive, a struct's member or a function's parameter."""

    keyword: str
    span: range
    attributes: dict[str, Attribute]
    name: str = ""
    name_at: int = 0
    address_space: str = ""
    type: range = range(0)
    value: range = range(0)
    members: list["Declaration"] = field(default_factory=list)
    """A struct's members, or a function's parameters."""
    body: range = range(0)
    """A function's, with its braces."""


class Module:
    """Raises Unreadable for text that has not the outline of WGSL."""

    def __init__(self, source: str) -> None:
        self.tokens = Tokens(source)
        self.directives: list[Declaration] = []
        self.declarations: dict[str, Declaration] = {}
        position = 0
        while position < len(self.tokens):
            declaration = self._declaration(position)
            position = declaration.span.stop
            if declaration.keyword in _DIRECTIVES:
                self.directives.append(declaration)
            elif declaration.name in self.declarations:
                raise Unreadable(f"{declaration.name} is declared twice")
            elif declaration.name:
                self.declarations[declaration.name] = declaration

    @cached_property
    def enabled(self) -> set[str]:
        """The extensions that `enable` directives name."""
        spans = (each.value for each in self.directives if each.keyword == "enable")
        return {self.tokens[position] for span in spans for position in span} - {","}

    @cached_property
    def functions(self) -> list[Declaration]:
        return [each for each in self.declarations.values() if each.keyword == "fn"]

    @cached_property
    def entry_points(self) -> list[Declaration]:
        return [each for each in self.functions if "compute" in each.attributes]

    @cached_property
    def free_names(self) -> dict[str, list[int]]:
        """For each declaration, where it has a name that means something of the module's or of the language's."""
        return {name: list(self._free_names(each)) for name, each in self.declarations.items()}

    def used_by(self, name: str) -> list[Declaration]:
        """The declaration `name`, and all that it uses, directly or not."""
        found, waiting = {}, [name]
        while waiting:
            if (current := waiting.pop()) in self.declarations and current not in found:
                found[current] = self.declarations[current]
                waiting += (self.tokens[position] for position in self.free_names[current])
        return list(found.values())

    def workgroup_variables(self, entry_point: str) -> list[Declaration]:
        return [each for each in self.used_by(entry_point) if each.address_space == "workgroup"]

    def calls(self, built_ins: Collection[str]) -> list[int]:
        """Where these built-in functions are called. A shader may declare one of their names for itself."""
        names = (position for positions in self.free_names.values() for position in positions)
        calls = (position for position in names if self.tokens[position] in built_ins)
        return [each for each in calls if self.tokens[each] not in self.declarations and self.tokens[each + 1] == "("]

    def _declaration(self, start: int) -> Declaration:
        tokens = self.tokens
        attributes, at = self._attributes(start)
        keyword = tokens[at]
        if keyword in ("struct", "fn"):
            members = [self._member(each) for each in tokens.items(at + 2)]
            brace = tokens.find(at, "{")
            span = range(start, tokens.after(brace))
            body = range(brace, span.stop) if keyword == "fn" else range(0)
            return Declaration(keyword, span, attributes, tokens[at + 1], at + 1, members=members, body=body)
        end = tokens.find(at, ";")
        declaration = Declaration(keyword, range(start, end + 1), attributes, value=range(at + 1, end))
        if keyword in ("const", "override", "var", "alias"):
            name_at = self._declared_at(at)
            equals = tokens.find(name_at, "=", ";")
            declaration.name, declaration.name_at = tokens[name_at], name_at
            declaration.address_space = tokens[at + 2] if tokens[at + 1] == "<" else ""
            declaration.type, declaration.value = range(name_at + 2, equals), range(equals + 1, end)
        elif keyword not in (*_DIRECTIVES, "const_assert", ";"):
            raise Unreadable(f"no declaration begins with {keyword}")
        return declaration

    def _declared_at(self, keyword_at: int) -> int:
        """Where the name is that a keyword declares. After `var`, a template list may come first."""
        return self.tokens.after(keyword_at + 1) if self.tokens[keyword_at + 1] == "<" else keyword_at + 1

    def _member(self, span: range) -> Declaration:
        attributes, at = self._attributes(span.start)
        return Declaration("", span, attributes, self.tokens[at], at, type=range(at + 2, span.stop))

    def _attributes(self, position: int) -> tuple[dict[str, Attribute], int]:
        """Those that begin at `position`, and the position after them."""
        tokens, attributes = self.tokens, {}
        while tokens[position] == "@":
            has_arguments = tokens[position + 2] == "("
            end = tokens.after(position + 2) if has_arguments else position + 2
            arguments = tokens.items(position + 2) if has_arguments else []
            attributes[tokens[position + 1]] = Attribute(range(position, end), arguments)
            position = end
        return attributes, position

    def _free_names(self, declaration: Declaration) -> Iterator[int]:
        tokens = self.tokens
        declared = {declaration.name_at, *(each.name_at for each in declaration.members)}
        hidden = _LocalNames()
        position = declaration.span.start
        while position < declaration.span.stop:
            text = tokens[position]
            hidden.move_to(position)
            if position in declaration.body:
                if position == declaration.body.start:
                    hidden.open_scope(declaration.body.stop, [each.name for each in declaration.members])
                elif text == "{":
                    hidden.open_scope(tokens.after(position))
                elif text == "for":
                    hidden.open_scope(tokens.after(tokens.find(position, "{")))
                elif text in _LOCAL_DECLARATIONS:
                    declared.add(name_at := self._declared_at(position))
                    # The initialiser still sees what the name meant before.
                    hidden.declare(tokens[name_at], tokens.find(position, ";"))
            if text == "@":
                is_fixed = tokens[position + 1] in _NAMES_IN_ARGUMENTS
                position = tokens.after(position + 2) if is_fixed else position + 2
                continue
            is_free = position not in declared and tokens[position - 1] != "." and text not in hidden
            if is_free and tokens.is_name(position):
                yield position
            position += 1


class _LocalNames:
    """The names that are declared in a function, at a position that only moves forward."""

    def __init__(self) -> None:
        self._scopes: list[tuple[int, list[str]]] = []
        self._counts: Counter[str] = Counter()
        self._coming: tuple[str, int] | None = None

    def __contains__(self, name: str) -> bool:
        return self._counts[name] > 0

    def open_scope(self, end: int, names: Collection[str] = ()) -> None:
        self._scopes.append((end, list(names)))
        self._counts.update(names)

    def declare(self, name: str, start: int) -> None:
        self._coming = name, start

    def move_to(self, position: int) -> None:
        if self._coming and position >= self._coming[1] and self._scopes:
            self._scopes[-1][1].append(self._coming[0])
            self._counts[self._coming[0]] += 1
            self._coming = None
        while self._scopes and position >= self._scopes[-1][0]:
            self._counts.subtract(self._scopes.pop()[1])


@cached(LRUCache(_CACHED_CHARACTERS, getsizeof=lambda module: len(module.tokens.source) + 1), lock=Lock())
def read(source: str) -> Module:
    """A shader is read once, however many cases it runs on."""
    return Module(source)
