"""Tint, the WGSL compiler of Chrome and Edge. It comes from Dawn for Node, since headless Chromium lacks float16."""

import hashlib
import json
import shutil
from contextlib import nullcontext
from threading import Condition, Lock
from typing import Any

from cachetools import LRUCache, cached

from opverify.errors import CandidateError, TintUnavailable
from opverify.gpu.runtime.wgsl.tokens import lines_of
from opverify.service import npm
from opverify.service.settings import Settings
from opverify.service.workers.pool import DuringCall, WorkerPool
from opverify.types.program import Pass

DAWN = "webgpu", "0.6.2"
"""The name and version of its npm package."""
_EXECUTOR = "opverify.service.workers.executors.tint:TintExecutor"
_REMEMBERED = 10_000
_MOST_MESSAGES = 6
_LONGEST_MESSAGE = 1000
_LONGEST_LINE = 200


def find_tint() -> tuple[str, str]:
    """The paths of Node.js and of Dawn's module. Raises TintUnavailable, which says how to get them."""
    node, dawn = shutil.which("node"), npm.installed(*DAWN)
    if node is None or dawn is None:
        first = "" if node else "install Node.js with npm, and "
        raise TintUnavailable(f"Tint, the browsers' WGSL compiler, is missing: {first}run `opverify setup`")
    return node, str(dawn / "index.js")


class Tint:
    """Starts when it is first asked, and is asked once about each distinct shader."""

    def __init__(self, settings: Settings, during_call: DuringCall = nullcontext) -> None:
        self.policy = settings.tint
        self._settings, self._during_call = settings, during_call
        self._workers: WorkerPool | None = None
        self._why_it_failed: str | None = None
        self._starting = Lock()
        # With a condition, a second thread waits for the answer and does not ask again.
        remember = cached(LRUCache(_REMEMBERED), key=_digest, condition=Condition(), info=True)
        self._refusal = remember(self._ask)

    @property
    def compiles(self) -> int:
        """How many shaders it has been asked about."""
        return int(self._refusal.cache_info().misses)

    def refusal(self, step: Pass) -> str | None:
        """Why a browser makes no pipeline of this pass, if it does not. Raises TintUnavailable."""
        accesses = [binding.access for binding in step.bindings]
        return self._refusal({"wgsl": step.wgsl, "entry_point": step.entry_point, "accesses": accesses})

    def accepts(self, wgsl: str) -> bool:
        """Raises TintUnavailable."""
        return self._refusal({"wgsl": wgsl, "entry_point": None}) is None

    def close(self) -> None:
        if self._workers:
            self._workers.close()

    def _ask(self, request: dict[str, Any]) -> str | None:
        workers = self._pool()
        try:
            messages = workers.call("refusal", request)
        except TintUnavailable as problem:
            self._why_it_failed = str(problem)
            raise
        except CandidateError as problem:
            raise CandidateError(f"Tint gave no answer about a shader: {problem}") from None
        return None if messages is None else _describe(messages, request["wgsl"])

    def _pool(self) -> WorkerPool:
        """Looks for Tint until it is found, so that a server need not be restarted after `opverify setup`."""
        if self._why_it_failed:
            raise TintUnavailable(self._why_it_failed)
        if self.policy == "off":
            raise TintUnavailable("Tint is switched off (OPVERIFY_TINT)")
        with self._starting:
            if self._workers is None:
                size, timeout = self._settings.workers, self._settings.case_timeout
                self._workers = WorkerPool(
                    _EXECUTOR, *find_tint(), size=size, timeout=timeout, during_call=self._during_call
                )
            return self._workers


def _digest(request: dict[str, Any]) -> bytes:
    return hashlib.sha256(json.dumps(request).encode()).digest()


def _describe(messages: list[dict[str, Any]], wgsl: str) -> str:
    """The error and its notes, each with its line of the shader."""
    lines, parts = lines_of(wgsl), []
    for each in messages[:_MOST_MESSAGES]:
        text = f"{each['type']}: {each['message'][:_LONGEST_MESSAGE].strip()}"
        if 0 < each["line"] <= len(lines):
            start = max(each["column"] - _LONGEST_LINE // 2, 0)
            shown = lines[each["line"] - 1][start : start + _LONGEST_LINE].strip()
            text = f"wgsl:{each['line']}:{each['column']}: {text}\n    {shown}"
        parts.append(text)
    return "\n".join(parts)
