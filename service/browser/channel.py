"""Hands jobs to the one page that may take them, and takes its replies.

The page asks with one request, which carries its last reply and is answered with the next job. It may repeat any
request, so a lost connection loses nothing. Everything here runs on the server's event loop.
"""

import asyncio
import json
import secrets
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import safetensors.numpy

from opverify.errors import InvalidCase, OpverifyError, WorkerCrashed
from opverify.service.browser.content import Content, SharedBytes
from opverify.service.browser.messages import Greeting, Reply, Step
from opverify.service.browser.outcome import Outcome

_POLL_SECONDS = 15
"""Below the time after which proxies and the page take a request for dead."""
_MOST_PAGES_PER_JOB = 3
"""A phone reloads a page that runs out of memory, and the same job would end the next one too."""


class TurnedAway(OpverifyError):
    """The page is to stop, and show this."""

    code = "turned_away"


@dataclass
class _Job:
    number: int
    steps: list[Step]
    outcomes: asyncio.Future[list[Outcome]]
    bodies: dict[str, bytes] = field(default_factory=dict)
    """For each page that has taken the job, what it was sent."""


class Channel:
    def __init__(self, needs_gpu: bool, most_bytes: int, tell: Callable[[str], None]) -> None:
        """`most_bytes` bounds the outputs of a job. `tell` is told of pages that come."""
        self._needs_gpu, self._most_bytes, self._tell = needs_gpu, most_bytes, tell
        self.greeting: Greeting | None = None
        self._holder: str | None = None
        self._page = ""
        self._shared = SharedBytes()
        self._job: _Job | None = None
        self._jobs_made = self.sent_bytes = 0
        self._farewell: str | None = None
        self._changed = asyncio.Event()
        self._has_heard_farewell = asyncio.Event()

    async def ask(self, steps: list[Step]) -> list[Outcome]:
        """For one caller at a time. Cancelling it withdraws the job."""
        self._jobs_made += 1
        self._job = job = _Job(self._jobs_made, steps, asyncio.get_running_loop().create_future())
        self._wake()
        try:
            return await job.outcomes
        finally:
            if self._job is job:
                self._job = None

    async def until_joined(self) -> Greeting:
        while self.greeting is None:
            await self._changed.wait()
        return self.greeting

    async def release(self) -> None:
        """Lets another browser on the same device take over."""
        self._holder, self._page = None, ""

    async def end(self, farewell: str, seconds: float) -> None:
        """Waits that long at most for the page to hear of it."""
        self._farewell = farewell
        self._wake()
        if self._holder is not None:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._has_heard_farewell.wait(), seconds)

    def join(self, holder: str, page: str, greeting: Greeting) -> None:
        """The first browser to join holds the link. Its latest page does the work."""
        if self._holder is not None:
            self.admit(holder)
        if self._needs_gpu and greeting.device is None:
            self._tell(f"{greeting.browser} offers no WebGPU adapter")
            raise TurnedAway("This test needs WebGPU, and this browser offers no GPU for it.")
        if self.greeting is not None and self._needs_gpu and greeting.device != self.greeting.device:
            raise TurnedAway(f"This test began on another GPU: {self.greeting.name}. Restart the browser to go on.")
        if page != self._page:
            self._page, self._shared = page, SharedBytes()
        self._holder, self.greeting = holder, self.greeting or greeting
        self._wake()

    def admit(self, holder: str, page: str | None = None) -> None:
        if self._holder is None or not secrets.compare_digest(holder.encode(), self._holder.encode()):
            raise TurnedAway("This link is in use in another browser.")
        if page is not None and page != self._page:
            raise TurnedAway("The test goes on in another tab.")

    async def exchange(self, holder: str, page: str, reply: Reply | None) -> bytes:
        """The page's next job, or nothing if there is none for a while."""
        self.admit(holder, page)
        if reply is not None:
            self._accept(reply)
        with suppress(TimeoutError):
            async with asyncio.timeout(_POLL_SECONDS):
                while not (body := self._next_for(holder, page)):
                    await self._changed.wait()
                return body
        return b""

    def _next_for(self, holder: str, page: str) -> bytes | None:
        self.admit(holder, page)
        if self._farewell is not None:
            self._has_heard_farewell.set()
            raise TurnedAway(self._farewell)
        job = self._job
        if job is None or job.outcomes.done():
            return None
        if page not in job.bodies:
            if len(job.bodies) == _MOST_PAGES_PER_JOB:
                job.outcomes.set_exception(
                    WorkerCrashed(f"the page ended each of the {len(job.bodies)} times it ran this")
                )
                return None
            job.bodies[page] = self._encode(job)
            self.sent_bytes += len(job.bodies[page])
        return job.bodies[page]

    def _encode(self, job: _Job) -> bytes:
        pieces: dict[str, bytes] = {}

        def by_digests(content: Content) -> dict[str, Any]:
            pieces.update(content.pieces)
            return {"$bytes": content.digests}

        steps = json.dumps([vars(step) for step in job.steps], default=by_digests, allow_nan=False)
        missing, forgotten = self._shared.share(pieces)
        text = f'{{"number": {job.number}, "steps": {steps}, "forget": {json.dumps(forgotten)}}}'
        arrays = {digest: np.frombuffer(piece, np.uint8) for digest, piece in missing.items()}
        return safetensors.numpy.save(arrays, metadata={"job": text})

    def _accept(self, reply: Reply) -> None:
        job = self._job
        if job is None or job.number != reply.number or job.outcomes.done():
            # The page has repeated a reply whose answer it did not get.
            return
        if len(reply.outcomes) > len(job.steps):
            raise InvalidCase("reply", "it has more outcomes than the job has steps")
        digests = [tensor.digest for outcome in reply.outcomes for tensor in outcome.tensors]
        contents = self._shared.receive(digests, reply.uploads())
        # A short reply can name the same large bytes many times.
        if sum(len(contents[digest]) for digest in digests) > self._most_bytes:
            job.outcomes.set_exception(WorkerCrashed(f"its outputs exceed {self._most_bytes:,} bytes (max_body)"))
            return
        job.outcomes.set_result(
            [
                Outcome([(tensor, contents[tensor.digest]) for tensor in each.tensors], each.text, each.problem)
                for each in reply.outcomes
            ]
        )

    def _wake(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()
