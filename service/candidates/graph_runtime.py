"""A candidate that runs whole graphs as well as single nodes."""

from abc import abstractmethod
from pathlib import Path
from typing import Any

from opverify.service.candidates.base import Candidate


class GraphRuntime(Candidate):
    @property
    @abstractmethod
    def fallback(self) -> Candidate | None:
        """What runs a graph's nodes for which this has no kernel. It needs no closing."""

    @abstractmethod
    def run_model(self, model: str | bytes, inputs: dict[str, Any], *, optimise: bool) -> list[Any]:
        """The outputs of a whole graph, which is in the file of that name or in those bytes.

        It runs as in an application, with the fallback. A file's external data is beside it.
        """

    @abstractmethod
    def save_optimised(self, file: Path, target: Path) -> None:
        """Writes the graph as the runtime's optimiser leaves it. Raises Unsupported if the runtime cannot."""
