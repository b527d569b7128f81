"""Tint, the WGSL compiler of Chrome and Edge.

It comes from Dawn for Node if that has been fetched, and else from Chromium, which without a GPU lacks float16.
"""

import hashlib
import json
import os
import shutil
from contextlib import ExitStack, nullcontext, suppress
from tempfile import TemporaryDirectory
from threading import Condition, Lock
from typing import Any

from cachetools import LRUCache, cached

from opverify.errors import CandidateError, TintUnavailable
from opverify.gpu.runtime.wgsl.module import read
from opverify.gpu.runtime.wgsl.tokens import Unreadable, lines_of
from opverify.service import npm
from opverify.service.browser.chromium import find_chromium, headless_command
from opverify.service.settings import Settings
from opverify.service.workers.pool import DuringCall, WorkerPool
from opverify.types.program import Pass

DAWN = "webgpu", "0.6.2"
"""The name and version of its npm package."""
_IN_NODE = "opverify.service.workers.executors.tint:InNode"
_IN_CHROMIUM = "opverify.service.workers.executors.tint:InChromium"
_FEATURES = {"f16": "shader-f16", "subgroups": "subgroups"}
"""That each extension of WGSL needs."""
_LEAST_SECONDS = 30.0
"""A short `case_timeout` is meant for kernels, and not for the start of a compiler."""
_REMEMBERED = 10_000
_MOST_MESSAGES = 6
_LONGEST_MESSAGE = 1000
_LONGEST_LINE = 200


def find_tint(settings: Settings) -> tuple[str, list[str]]:
    """The executor that has Tint, and the command that it needs. Raises TintUnavailable, which says how to get one."""
    node, dawn = shutil.which("node"), npm.installed(*DAWN)
    if node and dawn:
        return _IN_NODE, [node, str(dawn / "index.js")]
    if os.name == "posix" and (chromium := find_chromium()):
        return _IN_CHROMIUM, headless_command(chromium, settings.chromium_flags)
    raise TintUnavailable(f"Tint, the browsers' WGSL compiler, is missing: {_how_to_get_dawn()}")


def _how_to_get_dawn() -> str:
    return ("" if shutil.which("npm") else "install Node.js with npm, and ") + "run `opverify setup`"


class Tint:
    """Starts when it is first asked, and is asked once about each distinct shader."""

    def __init__(self, settings: Settings, during_call: DuringCall = nullcontext) -> None:
        self.policy = settings.tint
        self._settings, self._during_call = settings, during_call
        self._workers: WorkerPool | None = None
        self._features: list[str] | None = None
        self._why_broken: str | None = None
        self._held = ExitStack()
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
        self._held.close()

    def _ask(self, request: dict[str, Any]) -> str | None:
        try:
            workers = self._start()
            with suppress(Unreadable):
                for extension in read(request["wgsl"]).enabled & _FEATURES.keys():
                    if _FEATURES[extension] not in (self._features or []):
                        raise TintUnavailable(f"this Chromium's Tint lacks `enable {extension}`: {_how_to_get_dawn()}")
            messages = workers.call("refusal", request)
        except TintUnavailable:
            raise
        except CandidateError as problem:
            raise CandidateError(f"Tint gave no answer about a shader: {problem}") from None
        return None if messages is None else _describe(messages, request["wgsl"])

    def _start(self) -> WorkerPool:
        """Looks for Tint until it is found, but does not try again to start one that is broken."""
        if self.policy == "off":
            raise TintUnavailable("Tint is switched off (OPVERIFY_TINT)")
        with self._starting:
            if self._workers is None:
                executor, arguments = find_tint(self._settings)
                if executor == _IN_CHROMIUM:
                    folder = TemporaryDirectory(prefix="opverify-", ignore_cleanup_errors=True)
                    arguments.insert(0, self._held.enter_context(folder))
                # A browser takes long to start, and one compiles a shader in milliseconds.
                size = 1 if executor == _IN_CHROMIUM else self._settings.workers
                timeout = max(self._settings.case_timeout, _LEAST_SECONDS)
                self._workers = WorkerPool(
                    executor, *arguments, size=size, timeout=timeout, during_call=self._during_call
                )
                self._held.callback(self._workers.close)
            if self._why_broken:
                raise TintUnavailable(self._why_broken)
            if self._features is None:
                try:
                    self._features = self._workers.call("features")
                except TintUnavailable as problem:
                    self._why_broken = str(problem)
                    raise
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
