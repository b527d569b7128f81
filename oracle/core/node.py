"""A case held against its ONNX schema: what every operator starts from."""

from collections.abc import Collection, Sequence
from copy import copy
from typing import Any, NoReturn

from onnx.defs import OpSchema

from opverify.errors import InvalidCase, quote, unknown
from opverify.oracle.bounds.rounding import SecondLook
from opverify.oracle.compute.shelf import Need, Shelf
from opverify.oracle.core.limits import Limits
from opverify.oracle.core.readings import Reading, parse_readings
from opverify.spec.attributes import resolve_attributes
from opverify.spec.outputs import positions_of
from opverify.spec.schemas import allowed_dtypes, find_schema, qualified_name
from opverify.types.case import Case
from opverify.types.dtypes import Array, Shape
from opverify.types.tensor import Tensor, TensorType

_Option = OpSchema.FormalParameterOption
_MAX_PARAMETER_LENGTH = 4096


class Node:
    """Inputs and attributes by their ONNX names, with arity, types and defaults already settled."""

    def __init__(self, case: Case, limits: Limits) -> None:
        self.case = case
        self.limits = limits
        self.schema = find_schema(case.op, case.opset)
        self.op = qualified_name(self.schema)
        self.version: int = self.schema.since_version
        """The opset at which this definition of the operator came in."""
        self.attributes = resolve_attributes(self.schema, case.attributes)
        self.inputs = list(case.inputs)
        while self.inputs and self.inputs[-1] is None:
            self.inputs.pop()
        formals = self.schema.inputs
        self._names = [formal.name for formal in formals]
        self._check_inputs(formals)
        self._named_outputs = None if case.output_names is None else positions_of(self.schema, case.output_names)
        self.ignores_a_gap = self._named_outputs not in (None, list(range(len(case.output_names or []))))
        """Whether an output is left out before another, and the operator has not asked which."""
        self.readings = parse_readings(case.readings or [], "readings")
        self.choices: dict[str, Collection[str | int]] = {}
        """The values that each enumerated attribute could have had, for the diagnosis to try."""
        self.open_questions: set[Reading] = set()
        """The readings that could change this node's answer, gathered as the operator asks."""
        self.need = Need.LATER
        """Of what is kept from one pass over its outputs to the next."""
        self.second_look: SecondLook | None = None
        self.sum_lengths: set[int] = set()
        """Of the sums that have been bounded so far, which a second look could bound more widely."""
        self.replays: Shelf[Any] = Shelf()
        """What second looks have found, by the terms that they replayed."""

    def under(self, readings: frozenset[Reading]) -> "Node":
        other = copy(self)
        other.readings = self.readings | readings
        return other

    def without(self, readings: frozenset[Reading]) -> "Node":
        other = copy(self)
        other.readings = self.readings - readings
        return other

    def looked_at_again(self, look: SecondLook) -> "Node":
        other = copy(self)
        other.second_look = look
        return other

    def settled_case(self) -> Case:
        """The case with the tensors among its attributes already decoded, for further nodes to share."""
        tensors = {name: value for name, value in self.attributes.items() if isinstance(value, Tensor)}
        return self.case.model_copy(update={"attributes": self.case.attributes | tensors}) if tensors else self.case

    def reads(self, reading: Reading) -> bool:
        """Whether `reading` holds. Ask only where it matters: each one asked is tried after a miss."""
        self.open_questions.add(reading)
        return reading in self.readings

    def position(self, name: str | int) -> int | None:
        if isinstance(name, int):
            return name
        return self._names.index(name) if name in self._names else None

    def optional(self, name: str | int) -> Tensor | None:
        position = self.position(name)
        return self.inputs[position] if position is not None and position < len(self.inputs) else None

    def input(self, name: str | int) -> Tensor:
        tensor = self.optional(name)
        if tensor is None:
            self.refuse(name, f"{self.op} requires this input")
        return tensor

    def numbers(self, name: str) -> list[Any] | None:
        """A short list that is an attribute at some opsets and a 1-D input at others."""
        if name in self.attributes:
            return None if self.attributes[name] is None else list(self.attributes[name])
        tensor = self.optional(name)
        if tensor is None:
            return None
        if len(tensor.shape) != 1 and tensor.size:
            self.refuse(name, f"must have rank 1, not shape {list(tensor.shape)}")
        if tensor.size > _MAX_PARAMETER_LENGTH:
            self.refuse(name, f"{tensor.size} entries are above the limit of {_MAX_PARAMETER_LENGTH}")
        return list(tensor.numpy().ravel().tolist())

    def scalar(self, name: str) -> Array | None:
        """An input that holds one element, as a 0-D array."""
        tensor = self.optional(name)
        if tensor is None:
            return None
        if tensor.size != 1:
            self.refuse(name, f"must hold one element, not shape {list(tensor.shape)}")
        return tensor.numpy().reshape(())

    def choice(self, name: str, choices: Collection[str]) -> str:
        value: str = self.attributes[name]
        self.choices[name] = choices
        if value not in choices:
            self.refuse(name, unknown(f"{name} at this opset", value, choices))
        return value

    def flag(self, name: str) -> bool:
        """A 0-or-1 attribute; False at opsets that lack it."""
        value = self.attributes.get(name) or 0
        if name in self.attributes:
            self.choices[name] = (0, 1)
        if value not in (0, 1):
            self.refuse(name, f"must be 0 or 1, not {value}")
        return bool(value)

    def axes(self, name: str, given: Sequence[int], rank: int) -> list[int]:
        """`given` counted from the front, refusing one that is out of range or repeated."""
        for axis in given:
            if not -rank <= axis < rank:
                self.refuse(name, f"axis {axis} is out of range for rank {rank}")
        axes = [axis % rank for axis in given]
        if len(set(axes)) != len(axes):
            self.refuse(name, f"an axis is repeated in {quote(list(given))}")
        return axes

    @property
    def output_count(self) -> int | None:
        """How many outputs the case asks for, if it says."""
        return self.case.output_count if self._named_outputs is None else len(self._named_outputs)

    def wanted_outputs(self, default: int = 1) -> list[str]:
        """The schema's names of the outputs that the node has: the first `default`, unless the case says."""
        self.ignores_a_gap = False
        if self.case.output_names is not None:
            return self.case.output_names
        count = max(self.case.output_count or default, self.schema.min_output)
        return [formal.name for formal in self.schema.outputs[:count]]

    def output(self, dtype: str, shape: Shape | list[int]) -> TensorType:
        """Declares an output, refusing one that is past the limits."""
        described = TensorType.model_construct(dtype=dtype, shape=tuple(map(int, shape)))
        self.check_size(described, "output")
        return described

    def check_size(self, tensor: TensorType, field: str) -> None:
        self.limits.check("max_rank", len(tensor.shape), field, "axes")
        span = 1
        for length in tensor.shape:
            span *= max(length, 1)
        self.limits.check("max_elements", span, field, "elements")

    def refuse(self, name: str | int, cause: str) -> NoReturn:
        """Raises InvalidCase about the input or attribute `name`."""
        position = self.position(name)
        if position is None:
            raise InvalidCase(f"attributes.{name}", cause)
        formal = self._names[min(position, len(self._names) - 1)]
        raise InvalidCase(f"inputs[{position}]", f"{formal}: {cause}")

    def _check_inputs(self, formals: Sequence[OpSchema.FormalParameter]) -> None:
        if len(self.inputs) > self.schema.max_input:
            raise InvalidCase(
                "inputs",
                f"{self.op} takes at most {self.schema.max_input} inputs at this opset "
                f"({', '.join(self._names)}), not {len(self.inputs)}",
            )
        bound: dict[str, str] = {}
        for position in range(max(len(self.inputs), len(formals))):
            formal = formals[min(position, len(formals) - 1)]
            if formal.option == _Option.Optional and self.optional(position) is None:
                continue
            tensor = self.input(position)
            self.check_size(tensor, f"inputs[{position}]")
            allowed = allowed_dtypes(self.schema, formal.type_str)
            if tensor.dtype not in allowed:
                self.refuse(position, f"{tensor.dtype} is not allowed at this opset; use {', '.join(allowed)}")
            if bound.setdefault(formal.type_str, tensor.dtype) != tensor.dtype:
                self.refuse(position, f"must be {bound[formal.type_str]} like an earlier input")
