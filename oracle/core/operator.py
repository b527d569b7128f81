"""The base class of operators, the registry that finds them, and `resolve`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cache

from onnx import defs

from opverify.caching import cached_property
from opverify.errors import InvalidCase, NotCovered
from opverify.oracle.core.answer import Answer
from opverify.oracle.core.families import import_families
from opverify.oracle.core.limits import DEFAULT_LIMITS, Limits
from opverify.oracle.core.node import Node
from opverify.oracle.core.readings import Reading
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.judging.twins import Twins
from opverify.spec.schemas import find_schema, qualified_name
from opverify.types.case import Case
from opverify.types.dtypes import Array, Shape
from opverify.types.tensor import TensorType

PEERS = ("onnxruntime", "reference")
"""What the tests hold the oracle to: ONNX Runtime's CPU provider, and onnx.reference."""
_REGISTRY: dict[str, type["Operator"]] = {}


class Operator(ABC):
    """One node, worked out once for both the oracle and the kernels.

    `__init__` validates and sets `outputs` without touching bulk data, so that an oversized case is
    refused at once. A subclass registers itself with `class Pad(Operator, ops=["Pad"])`; outside ONNX's
    default domain the name begins with the domain.
    """

    outputs: list[TensorType]
    work = 0
    """Multiplications, where they far outnumber the elements."""
    piece_bytes = 0
    """The memory for judging the largest piece that cannot be cut, where that can far exceed the tensors."""
    since = 1
    """The oldest opset that this class implements."""
    lacking_peers: tuple[str, ...] = ()
    """Those of PEERS that do not run the operator at all."""

    def __init_subclass__(cls, ops: list[str] | None = None) -> None:
        _REGISTRY.update(dict.fromkeys(ops or [], cls))

    def __init__(self, node: Node) -> None:
        self.node = node

    @abstractmethod
    def answers(self) -> list[Answer]:
        """The right values, one Answer for each of `outputs`."""

    def answers_following(self, outputs: Sequence[Array]) -> list[Answer]:
        """What a candidate's `outputs` are held to. A recurrence may take each step from the candidate's own state."""
        return self.answers()

    @classmethod
    @abstractmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        """A valid case of `generator.op`, aimed at where kernels break."""

    @property
    def largest_outputs(self) -> list[TensorType]:
        """What is known of the outputs without the data. Limits and kernels go by this."""
        return self.outputs

    @property
    def nbytes(self) -> int:
        """Of the inputs and outputs together, at the most."""
        return sum(tensor.nbytes for tensor in [*self.node.inputs, *self.largest_outputs] if tensor is not None)

    @property
    def dtypes(self) -> set[str]:
        """Those that the node's values pass through by its definition."""
        return {tensor.dtype for tensor in [*self.node.inputs, *self.largest_outputs] if tensor is not None}

    def twins(self) -> Twins | None:
        """Cases of the same shapes that show one dropped term, if the sums are long enough to hide it."""
        return None

    def settled_by(self, outputs: Sequence[Array]) -> "Operator":
        """Where a free choice changes the outputs' shapes: the operator that makes it as a candidate's `outputs` do.

        Those have not been checked yet, and may be of any type.
        """
        return self

    def inconsistency(self, outputs: Sequence[Array]) -> str | None:
        """What is wrong between outputs that are each right on their own."""
        return None

    def under(self, readings: frozenset[Reading]) -> "Operator":
        """The same node under further readings."""
        return self.redone(self.node.under(readings))

    def redone(self, node: Node) -> "Operator":
        """For a `node` that has the same case, and differs only in how it is judged."""
        return checked(type(self)(node))


class DataShapedOperator(Operator):
    """One whose outputs' shapes depend on the data. A candidate has to find them out, and is judged on them too."""

    @property
    @abstractmethod
    def largest_outputs(self) -> list[TensorType]:
        """Of the same dtypes and ranks as `outputs`."""

    @abstractmethod
    def shapes_from_data(self) -> list[Shape]:
        """Reads bulk data, so it is called only once the case has passed the limits."""

    @cached_property
    def outputs(self) -> list[TensorType]:  # type: ignore[override]
        pairs = zip(self.largest_outputs, self.shapes_from_data(), strict=True)
        return [self.node.output(largest.dtype, shape) for largest, shape in pairs]


@cache
def operators() -> dict[str, type[Operator]]:
    import_families("opverify.oracle.ops")
    return dict(sorted(_REGISTRY.items()))


def peers_of(op: str) -> list[str]:
    lacking = operators()[op].lacking_peers
    return [peer for peer in PEERS if peer not in lacking and (peer != "reference" or defs.has(op))]


def covered_name(op: str, opset: int | None = None) -> str:
    name = qualified_name(find_schema(op, opset))
    if name not in operators():
        raise NotCovered("op", f"{name} is not covered; /v1/ops lists the operators that are")
    return name


def resolve(case: Case, limits: Limits = DEFAULT_LIMITS) -> Operator:
    """Raises InvalidCase unless `case` is a valid node that is covered and within `limits`."""
    name = covered_name(case.op, case.opset)
    if case.opset is not None and case.opset < (since := operators()[name].since):
        raise NotCovered("opset", f"{name} is covered from opset {since} on")
    operator = checked(operators()[name](Node(case, limits)))
    count = len(operator.largest_outputs)
    if case.output_count not in (None, count):
        raise InvalidCase("output_count", f"this {name} has {count}, not {case.output_count}")
    if operator.node.ignores_a_gap:
        raise NotCovered("output_names", f"{name} is covered only with no output left out before another")
    if case.output_names is not None and len(case.output_names) != count:
        raise InvalidCase("output_names", f"this {name} has {count} outputs, not {len(case.output_names)}")
    return operator


def checked(operator: Operator) -> Operator:
    """Raises LimitExceeded for one that asks for too much."""
    node = operator.node
    node.limits.check("max_case_bytes", operator.nbytes, "case", "bytes of tensors")
    node.limits.check("max_case_bytes", operator.piece_bytes, "case", "bytes to judge a part that cannot be cut")
    node.limits.check("max_work", operator.work, "case", "multiplications")
    return operator
