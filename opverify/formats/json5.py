"""Parses the text of a case file: JSON, with the comments and other liberties of JSON5."""

import re
from functools import lru_cache
from typing import Any

import pyjson5

from opverify.errors import InvalidCase, LimitExceeded, quote

# Strings and comments are taken whole, so that the braces and colons inside them do not count.
# So is a run of numbers, which makes a long list one step of the loop.
_TOKEN = re.compile(
    r"""
      (?P<comment> //[^\r\n\u2028\u2029]* | /\*.*?\*/ )
    | (?P<word> "(?:[^"\\]+|\\.)*+" | '(?:[^'\\]+|\\.)*+' | (?!\d)[\w$\\][^\s\ufeff,:\[\]{}/]* )
    | (?P<numbers> (?:[\s,\[\]]++ | [\d.+-][\w.+-]*+)++ )
    | [{}:]
    """,
    re.VERBOSE | re.DOTALL,
)


def parse(content: bytes, max_nesting: int) -> Any:
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as problem:
        raise InvalidCase("", f"not UTF-8 text (byte {problem.start}); save the file as UTF-8") from None
    try:
        return pyjson5.decode(text, maxdepth=max_nesting)
    except pyjson5.Json5NestingTooDeep:
        raise LimitExceeded("", f"its nesting is above the limit of {max_nesting} levels (max_nesting)") from None
    except pyjson5.Json5Exception as problem:
        message = str(problem.message)
        # pyjson5 gives the offset only in its message.
        near = re.search(r" near (\d+)(?:,|$)", message)
        line = _line(text, int(near[1])) if near else ""
        raise InvalidCase(line, f"not valid JSON: {message}") from None


def refuse_duplicate_keys(content: bytes) -> None:
    """Raises for a key that one object has twice, in text that `parse` accepts.

    pyjson5 keeps the last value and drops the others, and has no hook to say so.
    """
    text = content.decode("utf-8-sig")
    open_objects: list[set[str]] = []
    last_word = ""
    for token in _TOKEN.finditer(text):
        if token.lastgroup == "word":
            last_word = token[0]
        elif token[0] == "{":
            open_objects.append(set())
        elif token[0] == "}":
            open_objects.pop()
        elif token[0] == ":":
            key = _decode_key(last_word)
            if key in open_objects[-1]:
                raise InvalidCase(_line(text, token.start()), f"duplicate key {quote(key)}; only one would count")
            open_objects[-1].add(key)


@lru_cache(maxsize=256)
def _decode_key(spelling: str) -> str:
    """Quotes and escapes give one key many spellings."""
    try:
        (key,) = pyjson5.decode("{" + spelling + ": null}")
    except pyjson5.Json5Exception:
        return spelling
    return str(key)


def _line(text: str, offset: int) -> str:
    number = text.count("\n", 0, offset) + 1
    return f"line {number}"
