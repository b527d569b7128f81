"""Follows the error backward through the graph, to where it starts."""

from collections.abc import Collection, Iterator, Sequence

from opverify.service.model.nodes import Checked
from opverify.service.model.visit import VisitId

_START_SHARE = 0.1
"""Of the final error."""


class Drift:
    def __init__(self, nodes: Sequence[Checked]) -> None:
        self._by_id = {each.id: each for each in nodes}

    def start(self, last: Collection[VisitId], final_error: float) -> Checked | None:
        """The earliest node from which a good share of the final error reaches `last` without a break.

        An error that dies out on the way, such as a mask's overflow, is so left aside.
        """
        least = _START_SHARE * min(final_error, 1)
        reached = list(self._backward(last, least)) if least else []
        return min(reached, key=lambda each: each.order, default=None)

    def nearest(self, start: Checked, among: Collection[VisitId]) -> Checked | None:
        """The first of the nearest unbroken run of such nodes that leads to `start`."""
        found = next((each for each in self._backward([start.id]) if each.id in among), None)
        while found and (earlier := [self._by_id[each] for each in found.sources if each in among]):
            found = min(earlier, key=lambda each: each.order)
        return found

    def gain(self, node: Checked) -> float:
        """How much the squared error grows at the node. Only a hint of its harm."""
        before = max((self._by_id[each].drift or 0 for each in node.sources), default=0)
        return min(node.drift or 0, 1) ** 2 - min(before, 1) ** 2

    def _backward(self, last: Collection[VisitId], least_drift: float = 0) -> Iterator[Checked]:
        """The nearest first."""
        waiting, seen = sorted(last), set(last)
        for identity in waiting:
            node = self._by_id[identity]
            if (node.drift or 0) >= least_drift:
                yield node
                waiting += sorted(node.sources - seen)
                seen |= node.sources
