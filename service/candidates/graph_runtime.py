"""A candidate that runs whole graphs as well as single nodes."""

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opverify.service.candidates.base import Candidate
from opverify.types.case import Case
from opverify.types.tensor import TensorType


@dataclass(frozen=True)
class ComingNode:
    case: Case
    outputs: list[TensorType]
    earlier: dict[int, tuple[int, int]]
    """For the position of each input that is only a placeholder: which coming node gives it, as which output."""


class GraphRuntime(Candidate):
    is_distant = False
    """Whether a call costs so much that `work_ahead` is worth calling."""

    @property
    @abstractmethod
    def fallback(self) -> Candidate | None:
        """What runs a graph's nodes for which this has no kernel. It needs no closing."""

    @abstractmethod
    def run_model(
        self, model: str | bytes, inputs: dict[str, Any], *, optimise: bool, extra_seconds: float = 0
    ) -> list[Any]:
        """The outputs of a whole graph, which is in the file of that name or in those bytes.

        It runs as in an application, with the fallback. A file's external data is beside it.
        It may take `extra_seconds` longer than one case may.
        """

    @abstractmethod
    def save_optimised(self, file: Path, target: Path) -> None:
        """Writes the graph as the runtime's optimiser leaves it. Raises Unsupported if the runtime cannot."""

    def work_ahead(self, nodes: Iterable[ComingNode]) -> bool:
        """These nodes are likely to be asked for next, in this order. Returns whether it has run any."""
        return False
