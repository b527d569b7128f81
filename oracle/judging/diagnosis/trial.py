"""Tests one explanation of a wrong output: does it give that very output?"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from opverify.caching import cached_property
from opverify.oracle.compute.shelf import Need
from opverify.oracle.core.node import Node
from opverify.oracle.core.operator import Operator, checked, operators
from opverify.oracle.core.readings import (
    ANY_DUPLICATE,
    FLOAT16_ARITHMETIC,
    FLUSH_SUBNORMALS,
    NAN_IGNORED,
    NON_FINITE_SPREADS,
)
from opverify.oracle.judging.compare import Comparison, Tolerance
from opverify.oracle.judging.diagnosis.scanning import distance, same
from opverify.oracle.judging.judge import matches
from opverify.types.dtypes import Array
from opverify.types.tensor import Tensor, TensorType

_FORGIVEN = frozenset({NON_FINITE_SPREADS, FLUSH_SUBNORMALS, NAN_IGNORED, ANY_DUPLICATE})
"""In force for every suspect, so that what honest arithmetic does to unusual values cannot hide an unrelated fault."""
UNEXPLAINED_SHARE = 0.2
"""An explanation accounts for most of the error if it leaves no more than this share of it."""


@dataclass(frozen=True)
class Suspect:
    """A fault that may be behind a wrong output, and the test of whether it is."""

    cause: str
    detail: str
    reproduces: Callable[[], bool]
    """May raise InvalidCase, which counts as no."""


@dataclass(frozen=True)
class Change:
    """A fault that amounts to other inputs or attributes."""

    cause: str
    detail: str
    inputs: Mapping[str | int, Array | None]
    attributes: Mapping[str, Any] = field(default_factory=dict)


class Trial:
    """A wrong result, against which suspects are tested.

    With `in_float16`, the candidate is taken to compute in 16 bits besides having the fault.
    Given `sought` causes, suspects with any other may be left out.
    """

    def __init__(
        self,
        operator: Operator,
        outputs: Sequence[Array],
        worst: Sequence[int] = (),
        in_float16: bool = False,
        sought: Collection[str] | None = None,
    ) -> None:
        self.operator = operator
        self.node = operator.node
        self.outputs = outputs
        self.worst = worst
        self.in_float16 = in_float16
        self.sought = sought
        self.dtype = operator.outputs[0].dtype
        self.tolerance = Tolerance.of(self.node.case)
        self._readings = _FORGIVEN | {FLOAT16_ARITHMETIC} if in_float16 else _FORGIVEN

    def seeks(self, cause: str) -> bool:
        return self.sought is None or cause in self.sought

    def variant(
        self,
        inputs: Mapping[str | int, Array | None] | None = None,
        kind: type[Operator] | None = None,
        op: str | None = None,
        **attributes: Any,
    ) -> Operator:
        """The operator with other `inputs` or `attributes`, where None removes one.

        `op` makes it another ONNX operator, and `kind` has another class work it out.
        """
        case = self.node.settled_case()
        if not (inputs or kind or op or attributes):
            # The same case can reuse the sums that the operator has kept.
            return self.operator.redone(Node(case, self.node.limits).under(self._readings))
        tensors = list(case.inputs)
        for name, array in (inputs or {}).items():
            position = self.node.position(name)
            assert position is not None
            tensors += [None] * (position + 1 - len(tensors))
            tensors[position] = None if array is None else Tensor.from_numpy(array)
        changed = {name: value for name, value in (case.attributes | attributes).items() if value is not None}
        case = case.model_copy(update={"op": op or case.op, "inputs": tensors, "attributes": changed})
        if kind is None:
            kind = operators()[op] if op else type(self.operator)
        node = Node(case, self.node.limits).under(self._readings)
        node.need = Need.PERHAPS
        return checked(kind(node))

    def fits(self, operator: Operator, outputs: Sequence[Array] | None = None) -> bool:
        """Whether `outputs`, by default the candidate's, are what `operator` gives."""
        outputs = self.outputs if outputs is None else outputs
        if not matches(operator, outputs, self.tolerance, self.worst):
            return False
        if self._is_lenient:
            return _error_of(operator, outputs) < UNEXPLAINED_SHARE * self._error
        return True

    @cached_property
    def _is_lenient(self) -> bool:
        """Whether the bound is too wide to prove much. A suspect must then also shrink the error."""
        return self.in_float16 or matches(self.variant(), self.outputs, self.tolerance, self.worst)

    @cached_property
    def _error(self) -> float:
        return _error_of(self.operator, self.outputs)

    def wrong(self, operator: Operator, output: Array, position: int = 0) -> Array:
        """Where `output` is not what `operator` gives; everywhere if the types differ."""
        return _unpacked(self._packed_wrong(operator, output, position), output)

    def mask(self) -> Array:
        """Where the first output is wrong."""
        return _unpacked(self._packed_mask, self.outputs[0])

    @cached_property
    def _packed_mask(self) -> Array:
        if self.in_float16:
            # Leave out the elements that 16-bit arithmetic explains, unless that is all of them.
            unexplained = self._packed_wrong(self.variant(), self.outputs[0], 0)
            if unexplained.any():
                return unexplained
        return self._packed_wrong(self.operator, self.outputs[0], 0)

    def _packed_wrong(self, operator: Operator, output: Array, position: int) -> Array:
        """As `wrong`, with one bit for each element to save memory on large outputs."""
        answer = operator.answers()[position]
        if not has_type(output, answer.type) or not output.size:
            return np.packbits(np.ones(output.size, bool))
        return np.packbits(Comparison(operator.node, answer, output, self.tolerance).misses())

    @cached_property
    def has_wrong_values(self) -> bool:
        """Whether the first output has the right type and some wrong element, and the first input is not empty."""
        is_typed = has_type(self.outputs[0], self.operator.outputs[0])
        return is_typed and self.node.input(0).size > 0 and bool(self._packed_mask.any())

    def gives(self, values: Array) -> bool:
        """Whether the candidate's first output is exactly `values`."""
        output = self.outputs[0]
        return output.shape == values.shape and bool(same(output, values.astype(output.dtype)).all())

    def suspect(self, cause: str, detail: str, *arguments: Any, **changes: Any) -> Suspect:
        """The suspect that the candidate computed `variant(*arguments, **changes)`."""
        return Suspect(cause, detail, lambda: self.fits(self.variant(*arguments, **changes)))

    def suspect_of(self, change: Change) -> Suspect:
        return self.suspect(change.cause, change.detail, change.inputs, **change.attributes)


def _unpacked(bits: Array, like: Array) -> Array:
    return np.unpackbits(bits, count=like.size).view(bool).reshape(like.shape)


def has_type(array: Array, described: TensorType) -> bool:
    return array.dtype.name == described.dtype and array.shape == described.shape


def _error_of(operator: Operator, outputs: Sequence[Array]) -> float:
    """The distance of the outputs from what `operator` gives."""
    return sum(
        distance(answer.rounded(), output) if answer.type.size == output.size else np.inf
        for answer, output in zip(operator.answers(), outputs, strict=True)
    )


ListSuspects = TypeVar("ListSuspects", bound=Callable[[Any, Trial], Iterator[Suspect]])


class Registry:
    """Functions that list suspects, by the kinds of operator that they apply to."""

    def __init__(self) -> None:
        self._entries: list[tuple[tuple[type, ...], Callable[[Any, Trial], Iterator[Suspect]]]] = []

    def register(self, *kinds: type) -> Callable[[ListSuspects], ListSuspects]:
        def add(function: ListSuspects) -> ListSuspects:
            self._entries.append((kinds, function))
            # The order of causes must not depend on which module was imported first.
            self._entries.sort(key=lambda entry: entry[1].__module__)
            return function

        return add

    def of(self, trial: Trial) -> Iterator[Suspect]:
        for kinds, suspects in self._entries:
            if isinstance(trial.operator, kinds):
                yield from suspects(trial.operator, trial)


SUSPECTS, BROAD_SUSPECTS = Registry(), Registry()
suspects_of = SUSPECTS.register
"""A decorator that registers the faults particular to some operators, for use in a family's `faults` package."""
broad_suspects_of = BROAD_SUSPECTS.register
"""Registers explanations that many faults share, which are tried only when no particular one fits."""
