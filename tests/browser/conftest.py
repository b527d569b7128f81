import asyncio
import threading
from contextlib import suppress

import pytest
from playwright.sync_api import expect, sync_playwright

from opverify.service.browser.chromium import find_chromium

FLAGS = [
    "--enable-unsafe-webgpu",
    "--disable-gpu-process-crash-limit",
    "--disable-domain-blocking-for-3d-apis",
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
expect.set_options(timeout=180_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=find_chromium(), args=FLAGS)


@pytest.fixture
def visitor(browser):
    """A page in a browser of its own. An uncaught error fails the test."""
    problems = []
    with browser.new_context(ignore_https_errors=True) as context:
        page = context.new_page()
        page.set_default_timeout(180_000)
        page.on("pageerror", problems.append)
        yield page
    assert problems == []


class Network:
    """Forwards a loopback port to another, counts what passes, and can be cut."""

    def __init__(self):
        self.target, self.is_cut, self.downloaded, self.requests = None, False, 0, 0
        self._writers, self._loop = set(), asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        starting = asyncio.start_server(self._forward, "127.0.0.1", 0)
        self._server = asyncio.run_coroutine_threadsafe(starting, self._loop).result()
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"

    def cut(self):
        self.is_cut = True
        asyncio.run_coroutine_threadsafe(self._drop_connections(), self._loop).result()

    def mend(self):
        self.is_cut = False

    def close(self):
        self._loop.call_soon_threadsafe(self._server.close)
        self.cut()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()

    async def _drop_connections(self):
        for writer in list(self._writers):
            writer.transport.abort()
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})

    async def _forward(self, reader, writer):
        with suppress(OSError):
            if not self.is_cut:
                from_target, to_target = await asyncio.open_connection("127.0.0.1", self.target)
                await asyncio.gather(self._copy(reader, to_target, False), self._copy(from_target, writer, True))
        writer.close()

    async def _copy(self, reader, writer, is_download):
        self._writers.add(writer)
        with suppress(OSError):
            while not self.is_cut and (chunk := await reader.read(1 << 16)):
                self.downloaded += len(chunk) * is_download
                self.requests += not is_download and chunk.startswith(b"POST ")
                writer.write(chunk)
                await writer.drain()
        writer.close()
        self._writers.discard(writer)


@pytest.fixture
def network():
    made = Network()
    yield made
    made.close()
