"""Splits WGSL into tokens, and pairs its brackets."""

import re
from dataclasses import dataclass

_LINE_BREAKS = "\n\v\f\r\x85\u2028\u2029"
_BLANKS = f" \t\u200e\u200f{_LINE_BREAKS}"
# Outside comments, whatever is not ASCII and not blank can only be part of a name.
_NAME_PART = rf"[^\x00-/:-@\[-^`{{-\x7f{_BLANKS}]"
_TOKEN = re.compile(
    rf"""
      (?P<blank>   [{_BLANKS}]+ | //[^{_LINE_BREAKS}]* )
    | (?P<comment> /\* )
    | (?P<number>  0[xX][0-9a-fA-F.]+ (?:[pP][+-]?[0-9]+[fh]? | [iu])?
                 | (?:[0-9]+\.?[0-9]* | \.[0-9]+) (?:[eE][+-]?[0-9]+)? [fhiu]? )
    | (?P<name>    {_NAME_PART}+ )
    | (?P<symbol>  <<=? | >>=? | && | \|\| | \+\+ | -- | -> | [-+*/%&|^<>=!]= | . )
    """,
    re.VERBOSE | re.DOTALL,
)
_COMMENT_MARK = re.compile(r"/\*|\*/")
_LINE_BREAK = re.compile(f"\r\n|[{_LINE_BREAKS}]")
_OPENER_OF = {")": "(", "]": "[", "}": "{"}
ASSIGNMENTS = frozenset({"=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>="})
_ENDS_OF_EXPRESSION = ASSIGNMENTS | {";", ":", "{"}
_NEXT_STATEMENT = frozenset({"", ";", "}", "let", "var", "const", "for", "while", "loop", "fn"})


class Unreadable(ValueError):
    """The text is not WGSL, or says something that is too involved to follow."""


@dataclass(frozen=True, slots=True)
class Token:
    text: str
    start: int
    kind: str
    """`name`, which includes keywords, `number` or `symbol`."""


class Tokens:
    """The tokens of a shader. Everything else refers to them by position, and to runs of them by a `range`."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.all: list[Token] = []
        self.closer: dict[int, int] = {}
        """For each opening bracket, the position of its partner. That includes the `<` of a template list."""
        # Open brackets, and each `<` after a name, which opens a template list if a `>` comes in time.
        self._open: list[int] = []
        offset = 0
        while found := _TOKEN.match(source, offset):
            if found.lastgroup == "comment":
                offset = _end_of_comment(source, offset)
            elif found.lastgroup == "blank":
                offset = found.end()
            else:
                offset += len(self._add(Token(found[0], offset, str(found.lastgroup))).text)
        self._drop_comparisons()
        if self._open:
            raise Unreadable("a bracket is not closed")
        self.closers = set(self.closer.values())

    def __len__(self) -> int:
        return len(self.all)

    def __getitem__(self, position: int) -> str:
        """The text of a token; empty outside the shader."""
        return self.all[position].text if 0 <= position < len(self.all) else ""

    def is_name(self, position: int) -> bool:
        return 0 <= position < len(self.all) and self.all[position].kind == "name"

    def text(self, span: range) -> str:
        """On one line, without comments."""
        return " ".join(self[position] for position in span)

    def line(self, position: int) -> int:
        return len(_LINE_BREAK.findall(self.source, 0, self.all[position].start)) + 1

    def after(self, position: int) -> int:
        """The next position, stepping over a whole bracket if one opens here."""
        return self.closer.get(position, position) + 1

    def find(self, start: int, *wanted: str) -> int:
        """The first of `wanted` in the statement that goes on at `start`, outside any further bracket."""
        position = start
        while self[position] not in wanted:
            position = self.after(position)
            # Stopping at the next statement keeps the time linear, whatever the text.
            if self[position] in _NEXT_STATEMENT and self[position] not in wanted:
                raise Unreadable(f"{wanted[0]} is missing")
        return position

    def items(self, opener: int) -> list[range]:
        """What the commas separate in the bracket that opens at `opener`."""
        if opener not in self.closer:
            raise Unreadable("a bracket is missing")
        items = []
        start = position = opener + 1
        while position < self.closer[opener]:
            if self[position] == ",":
                items.append(range(start, position))
                start = position + 1
            position = self.after(position)
        return [*items, range(start, position)] if start < position else items

    def _add(self, token: Token) -> Token:
        """Tells templates from comparisons and shifts as the specification's "template list discovery" does."""
        position = len(self.all)
        if token.text.startswith(">") and self._innermost() == "<":
            token = Token(">", token.start, token.kind)
            self.closer[self._open.pop()] = position
        elif token.text in _OPENER_OF:
            self._drop_comparisons()
            if self._innermost() != _OPENER_OF[token.text]:
                raise Unreadable(f"{token.text} closes nothing")
            self.closer[self._open.pop()] = position
        elif token.text in _ENDS_OF_EXPRESSION or token.text in ("&&", "||"):
            self._drop_comparisons()
        if token.text in ("(", "[", "{") or (token.text == "<" and self.is_name(position - 1)):
            self._open.append(position)
        self.all.append(token)
        return token

    def _innermost(self) -> str:
        return self[self._open[-1]] if self._open else ""

    def _drop_comparisons(self) -> None:
        while self._innermost() == "<":
            self._open.pop()


def lines_of(source: str) -> list[str]:
    return _LINE_BREAK.split(source)


def _end_of_comment(source: str, start: int) -> int:
    """Block comments nest."""
    depth = 0
    for mark in _COMMENT_MARK.finditer(source, start):
        depth += 1 if mark[0] == "/*" else -1
        if depth == 0:
            return mark.end()
    raise Unreadable("a comment is not closed")
