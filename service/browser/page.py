"""A command's handle on the page that runs its candidate."""

import asyncio
import gzip
import secrets
import socket
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Coroutine
from concurrent.futures import wait
from typing import TYPE_CHECKING, Any, TypeVar

from opverify.errors import OpverifyError, Stopped
from opverify.oracle.compute.chunks import off_the_clock
from opverify.service.browser.channel import Channel
from opverify.service.browser.content import digest_of
from opverify.service.browser.messages import Greeting, Library, Offer, OfferedFile, OfferedLibrary, Step
from opverify.service.browser.outcome import Outcome
from opverify.service.settings import Settings

if TYPE_CHECKING:
    import uvicorn

Returned = TypeVar("Returned")
_SECRET_BYTES = 16
_LOOK_SECONDS = 0.2
_FAREWELL_SECONDS = 2.0
_KEEP_ALIVE_SECONDS = 75
_GZIP_LEVEL = 3
_WASM_MAGIC = b"\0asm"


class Page(ABC):
    """Libraries are added first. Then come `invite` and `connect`, at the latest with the first job."""

    is_remote: bool
    """Whether bytes and round trips are dear, and a person has to agree."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._libraries: list[Library] = []
        self._greeting: Greeting | None = None
        self._server: uvicorn.Server | None = None
        self._loop = asyncio.new_event_loop()
        self._one_job = threading.RLock()
        self._ending: OpverifyError | None = None
        """What every call raises once the page is gone for good."""

    def add(self, library: Library) -> int:
        """The number by which steps name it."""
        assert self._server is None, "the offer has been made"
        if library not in self._libraries:
            self._libraries.append(library)
        return self._libraries.index(library)

    def invite(self, purpose: str, data_bytes: int, is_a_limit: bool = False) -> None:
        """Starts to serve the page, and does not wait. The arguments are for the person who has to agree."""
        if self._server is not None:
            return
        # Imported here, so that a command without a browser starts without them.
        import uvicorn

        from opverify.service.browser.site import Site

        settings, files = self._settings, dict[str, bytes]()
        names = " and ".join(each.name for each in self._libraries)
        offer = Offer(
            what=f"{names}, on {purpose}",
            data_bytes=data_bytes,
            is_a_limit=is_a_limit,
            libraries=[self._offered(each, files) for each in self._libraries],
            timeout=settings.case_timeout,
            patience=settings.link_expiry,
            starts_itself=not self.is_remote,
        )
        self._channel = Channel(any(each.needs_gpu for each in self._libraries), settings.max_body, self._tell)
        site = Site(
            secrets.token_urlsafe(_SECRET_BYTES), offer, files, self._channel, settings.max_body, self.is_remote
        )
        listener, tls = self._listen()
        config = uvicorn.Config(
            site.app(),
            log_level="critical",
            lifespan="off",
            ws="none",
            server_header=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=1,
            **tls,
        )
        config.load()
        self._server = uvicorn.Server(config)
        serving = self._server.serve([listener])
        self._thread = threading.Thread(target=self._loop.run_until_complete, args=(serving,), daemon=True)
        self._thread.start()
        self._bring_browser(f"/{site.secret}/")

    def connect(self) -> Greeting:
        """Waits until a browser has accepted the invitation."""
        with self._one_job:
            self.invite("tests", 0)
            self._greeting = self._greeting or self._wait(self._channel.until_joined())
            return self._greeting

    def run(self, steps: list[Step]) -> list[Outcome]:
        """The outcomes of one or more of the first steps. Raises NoBrowser if the page is gone."""
        # The page times each step itself. How long the network takes is nothing against a case.
        with off_the_clock(), self._one_job:
            self.connect()
            return self._ask(steps)

    @property
    def sent_bytes(self) -> int:
        """Of all jobs so far, before compression."""
        return self._channel.sent_bytes

    def close(self, is_done: bool = True) -> None:
        self._ending = self._ending or Stopped("opverify is shutting down")
        if (server := self._server) and not server.should_exit:
            farewell = "Done. Thank you; you can close this page." if is_done else "The test was ended early."
            ended = self._channel.end(farewell, _FAREWELL_SECONDS if self.is_remote else 0)
            asyncio.run_coroutine_threadsafe(ended, self._loop).result()
            server.should_exit = True
            self._thread.join()

    @abstractmethod
    def _listen(self) -> tuple[socket.socket, dict[str, Any]]:
        """The socket, and uvicorn's settings for TLS if there is any."""

    @abstractmethod
    def _bring_browser(self, path: str) -> None:
        """To the page, which is at that path."""

    @abstractmethod
    def _check_on_browser(self, seconds_waited: float) -> None:
        """Called now and then during a wait, which it may end by raising."""

    @abstractmethod
    def _tell(self, news: str) -> None: ...

    def _ask(self, steps: list[Step]) -> list[Outcome]:
        return self._wait(self._channel.ask(steps))

    def _wait(self, work: Coroutine[Any, Any, Returned]) -> Returned:
        if self._ending:
            work.close()
            raise self._ending
        pending, started = asyncio.run_coroutine_threadsafe(work, self._loop), time.monotonic()
        try:
            while wait([pending], _LOOK_SECONDS).not_done and not self._ending:
                self._check_on_browser(time.monotonic() - started)
            if self._ending:
                raise self._ending
            return pending.result()
        finally:
            pending.cancel()

    def _offered(self, library: Library, served: dict[str, bytes]) -> OfferedLibrary:
        """Adds the library's files to `served`."""
        files = []
        for name, content in library.files.items():
            digest, kind = digest_of(content), "application/wasm" if content[:4] == _WASM_MAGIC else "text/javascript"
            served[digest] = gzip.compress(content, _GZIP_LEVEL) if self.is_remote else content
            files.append(OfferedFile(name=name, type=kind, digest=digest, download_bytes=len(served[digest])))
        return OfferedLibrary(**vars(library) | {"files": files})
