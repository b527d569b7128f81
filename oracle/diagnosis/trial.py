"""Tests one explanation of a wrong output: does it give that very output?"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from opverify.dtypes import Array
from opverify.tensor import Tensor
from oracle.compare import Comparison, Tolerance
from oracle.judge import matches
from oracle.node import Node
from oracle.operator import Operator, checked
from oracle.readings import ANY_DUPLICATE, FLUSH_SUBNORMALS, NAN_IGNORED, NON_FINITE_SPREADS

# What honest arithmetic does to unusual values should not hide a fault that has nothing to do with them.
_FORGIVEN = frozenset({NON_FINITE_SPREADS, FLUSH_SUBNORMALS, NAN_IGNORED, ANY_DUPLICATE})


@dataclass(frozen=True)
class Suspect:
    cause: str
    detail: str
    reproduces: Callable[[], bool]
    """May raise InvalidCase, which counts as no."""


class Trial:
    def __init__(self, operator: Operator, outputs: Sequence[Array], worst: Sequence[int] = ()) -> None:
        self._worst = worst
        self.operator, self.outputs, self.node = operator, outputs, operator.node
        self.tolerance = Tolerance.of(self.node.case)

    def variant(
        self,
        inputs: Mapping[str | int, Array | None] | None = None,
        kind: type[Operator] | None = None,
        **attributes: Any,
    ) -> Operator:
        """The node with other inputs or attributes (None removes one), or worked out by another class."""
        case = self.node.case
        tensors = list(case.inputs)
        for name, array in (inputs or {}).items():
            position = self.node.position(name)
            assert position is not None
            tensors += [None] * (position + 1 - len(tensors))
            tensors[position] = None if array is None else Tensor.from_numpy(array)
        changed = {name: value for name, value in (case.attributes | attributes).items() if value is not None}
        node = Node(case.model_copy(update={"inputs": tensors, "attributes": changed}), self.node.limits)
        return checked((kind or type(self.operator))(node.under(_FORGIVEN)))

    def fits(self, operator: Operator, outputs: Sequence[Array] | None = None) -> bool:
        """Whether `outputs`, by default the candidate's, are what `operator` gives."""
        return matches(operator, self.outputs if outputs is None else outputs, self.tolerance, self._worst)

    def wrong(self, operator: Operator, output: Array, position: int = 0) -> Array:
        """Where `output` is not what `operator` gives; everywhere if the types differ."""
        answer = operator.answers()[position]
        if (answer.type.shape, answer.type.dtype) != (output.shape, output.dtype.name):
            return np.ones(output.shape, bool)
        return Comparison(operator.node, answer, output, self.tolerance).shares() > 1

    def gives(self, values: Array) -> bool:
        """Whether the candidate's first output is exactly `values`."""
        output = self.outputs[0]
        return output.shape == values.shape and bool(same(output, values.astype(output.dtype)).all())

    def suspect(self, cause: str, detail: str, *arguments: Any, **changes: Any) -> Suspect:
        """That the candidate computed `variant(*arguments, **changes)`."""
        return Suspect(cause, detail, lambda: self.fits(self.variant(*arguments, **changes)))


def same(first: Array, second: Array) -> Array:
    return np.asarray((first == second) | ((first != first) & (second != second)))


Suspects = TypeVar("Suspects", bound=Callable[[Any, Trial], Iterator[Suspect]])
SUSPECTS: dict[type[Operator], Callable[[Any, Trial], Iterator[Suspect]]] = {}


def suspects_of(kind: type[Operator]) -> Callable[[Suspects], Suspects]:
    """Registers the faults that are particular to an operator. Any module in this package may."""

    def register(function: Suspects) -> Suspects:
        SUSPECTS[kind] = function
        return function

    return register
