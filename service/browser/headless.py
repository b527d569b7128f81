"""--device chromium: the page in a headless browser on this machine."""

import asyncio
import socket
import tempfile
import threading
from typing import Any

from opverify.errors import NoBrowser, OpverifyError, Stopped, WorkerCrashed, WorkerTimedOut
from opverify.service.browser.chromium import find_chromium, headless_command
from opverify.service.browser.messages import Step
from opverify.service.browser.outcome import Outcome
from opverify.service.browser.page import Page
from opverify.service.settings import Settings
from opverify.service.workers.pool import WorkerPool

_KEEPER = "opverify.service.workers.executors.keeper:Keeper"
_LIFETIME_SECONDS = 30 * 24 * 3600
_START_SECONDS = 120
_CALLS_PER_JOB = 2
"""The page times these itself: the start of a library, and a step. Only a page that is dead takes longer."""
_SLACK_SECONDS = 30


class HeadlessPage(Page):
    is_remote = False

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        if (program := find_chromium()) is None:
            raise NoBrowser(
                "no Chromium, Chrome or Edge was found. Install one (Debian: apt-get install chromium), "
                "or name it in CHROMIUM, or use --device link"
            )
        self._command = headless_command(program, settings.chromium_flags)
        self._browser: _Browser | None = None
        self._extra_seconds = 0.0
        """Of the steps that are being waited for."""

    def close(self, is_done: bool = True) -> None:
        self._ending = self._ending or Stopped("opverify is shutting down")
        self._stop_browser()
        super().close(is_done)

    def _listen(self) -> tuple[socket.socket, dict[str, Any]]:
        listener = socket.create_server(("127.0.0.1", 0))
        self._origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
        return listener, {}

    def _bring_browser(self, path: str) -> None:
        self._url = self._origin + path
        self._browser = _Browser(self._command, self._url)

    def _tell(self, news: str) -> None:
        self._ending = NoBrowser(f"{news}; OPVERIFY_CHROMIUM_FLAGS can give it more flags")

    def _ask(self, steps: list[Step]) -> list[Outcome]:
        if self._browser is None and not self._ending:
            asyncio.run_coroutine_threadsafe(self._channel.release(), self._loop).result()
            self._browser = _Browser(self._command, self._url)
        self._extra_seconds = sum(step.extra_seconds for step in steps)
        outcomes = super()._ask(steps)
        if (problem := outcomes[-1].problem) and problem.kind == "timed_out":
            # The page has ended its worker, but an endless shader goes on in the GPU process.
            self._stop_browser()
        return outcomes

    def _check_on_browser(self, seconds_waited: float) -> None:
        last_words = self._browser and self._browser.last_words
        if self._greeting is None:
            if last_words or seconds_waited > _START_SECONDS:
                self._ending = NoBrowser(f"Chromium did not open the page: {last_words or 'it took too long'}")
        elif last_words:
            self._stop_browser()
            raise WorkerCrashed(f"Chromium crashed and was restarted: {last_words}")
        elif seconds_waited > _CALLS_PER_JOB * self._settings.case_timeout + self._extra_seconds + _SLACK_SECONDS:
            self._stop_browser()
            raise WorkerTimedOut("the page crashed or hung, and Chromium was restarted")

    def _stop_browser(self) -> None:
        browser, self._browser = self._browser, None
        if browser:
            browser.close()


class _Browser:
    """Chromium is the child of a worker, which ends all of its processes, also if this one is killed."""

    def __init__(self, command: list[str], url: str) -> None:
        self.last_words: str | None = None
        self._profile = tempfile.TemporaryDirectory(prefix="opverify-", ignore_cleanup_errors=True)
        self._keeper = WorkerPool(_KEEPER, size=1, timeout=_LIFETIME_SECONDS)
        whole = [*command, f"--user-data-dir={self._profile.name}", url]
        threading.Thread(target=self._run, args=(whole,), name="chromium", daemon=True).start()

    def close(self) -> None:
        self._keeper.close()
        self._profile.cleanup()

    def _run(self, command: list[str]) -> None:
        try:
            self.last_words = self._keeper.call("run", command, self._profile.name)
        except OpverifyError as problem:
            self.last_words = str(problem)
