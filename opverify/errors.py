"""Every error that opverify raises on purpose."""

from collections.abc import Iterable
from difflib import get_close_matches


class OpverifyError(Exception):
    """The root of the tree."""


class InvalidCase(OpverifyError):
    """Input that cannot be used. `field` says where, `cause` says why."""

    def __init__(self, field: str, cause: str) -> None:
        super().__init__(field, cause)
        self.field = field
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.field}: {self.cause}" if self.field else self.cause


class NotCovered(InvalidCase):
    """Valid ONNX, but an operator or a type that opverify has no oracle for."""


class LimitExceeded(InvalidCase):
    """A case that asks for more than the service is set up to give."""


class Unsupported(OpverifyError):
    """The candidate cannot run this valid case."""


class NoAdapter(Unsupported):
    """This machine has no WebGPU adapter."""


class CandidateError(OpverifyError):
    """The candidate crashed, timed out or did not compile."""


class OutOfTime(CandidateError):
    """A whole case has taken longer than it may."""


class Stopped(OpverifyError):
    """The work was ended on purpose, which says nothing about the candidate."""


class ServerError(OpverifyError):
    """The server could not be reached, or turned the call away."""


def quote(value: object, limit: int = 60) -> str:
    """A user's value for a message, cut short so that errors never echo a whole body."""
    text = repr(value)
    return text if len(text) <= limit else text[:limit] + "..."


def unknown(what: str, name: object, known: Iterable[str]) -> str:
    """Says that `name` is unknown, with the likely spelling or else the choices."""
    by_lower_case = {choice.lower(): choice for choice in known}
    message = f"unknown {what} {quote(name)}"
    if close := get_close_matches(str(name)[:100].lower(), by_lower_case, n=1):
        return f"{message}; did you mean {by_lower_case[close[0]]!r}?"
    if len(by_lower_case) > 20:
        return message
    return f"{message}; known: {', '.join(by_lower_case.values()) or 'none'}"
