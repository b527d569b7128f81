"""Outcomes of nodes that onnxruntime-web ran before it was asked for them."""

from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from typing import Any

from cachetools import LRUCache

from opverify.errors import CandidateError, Unsupported
from opverify.service.browser.content import digest_of
from opverify.service.browser.messages import PageProblem, Step, earlier_output
from opverify.service.browser.ort_requests import Placement, node_request
from opverify.service.browser.outcome import Outcome
from opverify.service.browser.page import Page
from opverify.service.candidates.graph_runtime import ComingNode
from opverify.types.case import Case
from opverify.types.packing import as_bytes
from opverify.types.tensor import Tensor, TensorType

_KEPT_BYTES = 128 << 20
_BYTES_PER_OUTCOME = 1000
_MOST_BYTES_PER_JOB = 16 << 20
"""Of weights and outputs. Beside more, a round trip costs little and a repeated transfer much."""


class WorkedAhead:
    def __init__(self, page: Page, library: int) -> None:
        self._page, self._library = page, library
        self._outcomes: LRUCache[Hashable, Outcome] = LRUCache(_KEPT_BYTES, _size)
        self._has_failed = False

    def find(self, case: Case, outputs: list[TensorType], placement: Placement) -> Outcome | None:
        outcome = self._outcomes.get(_key(ComingNode(case, outputs, {}))) if self._outcomes else None
        if outcome is None:
            return None
        # A text is the provider's refusal, after which the node ran on the CPU.
        if placement == "cpu":
            return outcome if outcome.text else None
        return Outcome([], problem=PageProblem(kind="not_opened", message=outcome.text)) if outcome.text else outcome

    def run(self, nodes: Iterable[ComingNode]) -> bool:
        """Whether the page was asked, which it is unless the first node's outcome is known."""
        taken, steps, nbytes = list[ComingNode](), list[Step](), 0
        with suppress(Unsupported):
            for node in nodes:
                nbytes += sum(each.nbytes for each in [*node.outputs, *_constants(node.case)])
                if self._has_failed or nbytes > _MOST_BYTES_PER_JOB or (not taken and _key(node) in self._outcomes):
                    break
                earlier = {position: earlier_output(*source) for position, source in node.earlier.items()}
                request = node_request(node.case, node.outputs, "provider", earlier)
                steps.append(Step(self._library, request | {"or_on_cpu": True}))
                taken.append(node)
        if not steps:
            return False
        try:
            outcomes = self._page.run(steps)
        except CandidateError:
            # The whole page has crashed, and only nodes that run alone can show which of them does that.
            self._has_failed = True
            return True
        for node, outcome in zip(taken, outcomes, strict=False):
            # Outputs that are missing, or far larger than foreseen, are not kept.
            with suppress(IndexError, ValueError):
                self._outcomes[_key(node, outcomes)] = outcome
        return True


def _key(node: ComingNode, outcomes: Sequence[Outcome] = ()) -> Hashable:
    """All that decides a node's outcome, with the inputs that it really got from the earlier `outcomes`."""
    inputs: list[Any] = []
    for position, tensor in enumerate(node.case.inputs):
        if position in node.earlier:
            step, output = node.earlier[position]
            given, _ = outcomes[step].tensors[output]
            inputs.append((given.dtype, tuple(given.shape), given.digest))
        else:
            inputs.append(tensor and (tensor.dtype, tuple(tensor.shape), digest_of(as_bytes(tensor.numpy()))))
    form = node.case.model_dump_json(include={"op", "opset", "attributes", "constants", "output_count", "output_names"})
    return form, tuple(inputs), tuple(each.dtype for each in node.outputs)


def _constants(case: Case) -> list[Tensor]:
    return [tensor for position, tensor in enumerate(case.inputs) if position in case.constants and tensor is not None]


def _size(outcome: Outcome) -> int:
    return _BYTES_PER_OUTCOME + sum(len(content) for _, content in outcome.tensors)
