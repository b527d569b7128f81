"""What the candidates that are JavaScript have in common: a library in a browser's page."""

from typing import Any

from opverify.service.browser.messages import Library, Step
from opverify.service.browser.outcome import Outcome
from opverify.service.browser.page import Page
from opverify.service.candidates.hosted import HostedCandidate
from opverify.types.candidate import LONGEST_NAME


class PageCandidate(HostedCandidate):
    def __init__(self, library: Library, page: Page) -> None:
        self.name, self._page, self._library = library.name, page, library
        self._number = page.add(library)

    def start(self) -> None:
        visitor = self._page.connect()
        device = visitor.name if self._library.needs_gpu else visitor.browser
        self.name = f"{self._library.name} on {device}"[:LONGEST_NAME]
        self._try_out()

    def _try_out(self) -> None:
        """A library that cannot start is then one error, and not one for each case."""
        self._ask({}).arrays()

    def _ask(self, request: dict[str, Any], extra_seconds: float = 0) -> Outcome:
        return self._page.run([Step(self._number, request, extra_seconds)])[0]
