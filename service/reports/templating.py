"""Text that users wrote, made safe for terminals, XML and Markdown; and the templates that use it."""

import re
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined

_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
# An underscore between two letters or digits is plain text in Markdown, so names like wrong_axis stay as they are.
_MARKDOWN = re.compile(r"[\\`*\[\]|~#!$@]|(?<![^\W_])_|_(?![^\W_])")
_HTML = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "\n": " "})


def printable(text: str) -> str:
    """Spells out control characters, which would steer a terminal and which XML cannot hold."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def markdown_text(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", printable(text)).translate(_HTML)


TEMPLATES = Environment(
    loader=PackageLoader("opverify.service.reports"),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
TEMPLATES.filters |= {"text": markdown_text, "urlencode_link": lambda link: quote(link, ":/#%[]")}
