"""The errors that opverify raises on purpose, and helpers for their messages."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import ClassVar

_MOST_CHOICES_LISTED = 20
_LONGEST_NAME_COMPARED = 100


class OpverifyError(Exception):
    """The root of the tree."""

    code: ClassVar[str] = "error"
    """A stable name for programs to act on, in verdicts and refusals too. Messages are for people, and may change."""


class InvalidCase(OpverifyError):
    """Input that cannot be used. `field` says where, `cause` says why."""

    code = "invalid_case"

    def __init__(self, field: str, cause: str) -> None:
        super().__init__(field, cause)
        self.field = field
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.field}: {self.cause}" if self.field else self.cause


class NotCovered(InvalidCase):
    """Valid ONNX, but an operator or a type that opverify has no oracle for."""

    code = "not_covered"


class LimitExceeded(InvalidCase):
    """A case that asks for more than the service is set up to give."""

    code = "limit_exceeded"


class Unsupported(OpverifyError):
    """The candidate cannot run this valid case."""

    code = "unsupported"


class NoAdapter(Unsupported):
    """This machine has no WebGPU adapter."""

    code = "no_adapter"


class NoKernel(Unsupported):
    """A runtime has no kernel for this operator, opset and dtype."""

    code = "no_kernel"


class RuntimeUnavailable(Unsupported):
    """A runtime is not installed on this machine, or does not start."""

    code = "runtime_unavailable"


class NagaLacksFeature(Unsupported):
    """Browsers accept a shader, but the compiler for this machine's devices does not."""

    code = "naga_lacks_feature"


class CandidateError(OpverifyError):
    """The candidate crashed, timed out or did not compile."""

    code = "candidate_error"


class DoesNotCompile(CandidateError):
    """The device's own compiler refuses a shader."""


class RefusedByBrowsers(CandidateError):
    """A Program breaks a rule of WGSL or WebGPU that browsers enforce."""

    code = "refused_by_browsers"


class TintUnavailable(CandidateError):
    """Tint, the compiler of Chromium's browsers, is not installed or does not start."""

    code = "tint_unavailable"


class WorkerCrashed(CandidateError):
    """The process that ran the candidate died."""

    code = "worker_crashed"


class WorkerTimedOut(CandidateError):
    """The candidate gave no answer within `case_timeout`."""

    code = "worker_timed_out"


class DeviceLost(CandidateError):
    """The device ran out of memory or was lost, and the worker that holds it must be replaced."""

    code = "device_lost"


class OutOfTime(CandidateError):
    """A whole case has taken longer than it may."""

    code = "out_of_time"


class NoHost(CandidateError):
    """The hosts that could run the case have left the fleet, and none came back within `host_wait`."""

    code = "no_host"


class HostLost(CandidateError):
    """Two hosts in a row went down with the case."""

    code = "host_lost"


class Stopped(OpverifyError):
    """The work was ended on purpose, which says nothing about the candidate."""

    code = "stopped"


class NoBrowser(OpverifyError):
    """The browser did not come, or went away for good, which says nothing about the candidate."""

    code = "no_browser"


class ServerError(OpverifyError):
    """The server could not be reached, or turned the call away."""

    code = "server_error"

    def __init__(self, message: str, refusal_code: str | None = None) -> None:
        super().__init__(message)
        self.refusal_code = refusal_code
        """The `code` of the server's refusal, if it sent one."""


def quote(value: object, limit: int = 60) -> str:
    """A user's value for a message, cut short so that errors never echo a whole body."""
    text = repr(value)
    return text if len(text) <= limit else text[:limit] + "..."


def unknown(what: str, name: object, known: Iterable[str]) -> str:
    """Says that `name` is unknown, with the likely spelling or else the choices."""
    by_lower_case = {choice.lower(): choice for choice in known}
    message = f"unknown {what} {quote(name)}"
    if close := get_close_matches(str(name)[:_LONGEST_NAME_COMPARED].lower(), by_lower_case, n=1):
        return f"{message}; did you mean {by_lower_case[close[0]]!r}?"
    if len(by_lower_case) > _MOST_CHOICES_LISTED:
        return message
    return f"{message}; known: {', '.join(by_lower_case.values()) or 'none'}"
