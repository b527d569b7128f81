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
_PLAIN_WORDS = [
    (r"Unclosed b'(.+)' starting", r"the \1 that starts here is never closed"),
    (r"Stray b'(.+)'", r"one \1 too many"),
    (r"Extra data (\S+)", r"\1 stands after the end"),
    (r"No JSON data found", "there is nothing to read"),
    (r"b'JSON5Value'", "a value"),
    (r"b'(.+?)'", r"a \1"),
]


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
        raise _in_plain_words(problem, text) from None


def _in_plain_words(problem: pyjson5.Json5Exception, text: str) -> InvalidCase:
    """pyjson5 says where and why only in its message, as in "Expected b'colon' near 6, found U+0031"."""
    place, message = "", str(problem.message)
    if near := re.search(r" near (\d+)(?=,|$)", message):
        offset = max(int(near[1]) - 1, 0)
        if isinstance(problem, pyjson5.Json5ExtraData):
            # Its offset is that of the document's last character.
            offset = len(text) - len(text[offset + 1 :].lstrip())
        column = offset - text.rfind("\n", 0, offset)
        place, message = f"{_line(text, offset)}, column {column}", message.replace(near[0], "")
    for pattern, plain in _PLAIN_WORDS:
        message = re.sub(pattern, plain, message)
    message = re.sub(r"U\+([0-9a-f]{4,6})", lambda code: repr(chr(int(code[1], 16))), message)
    return InvalidCase(place, f"not valid JSON: {message[:1].lower()}{message[1:]}")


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
