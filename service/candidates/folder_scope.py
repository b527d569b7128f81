"""What the expressions and templates of a kernel folder see."""

import math
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

from opverify.oracle.core.operator import Operator
from opverify.oracle.ops.resampling.filters.simplest_fraction import simplest_fraction
from opverify.spec.schemas import find_schema
from opverify.types.packing import bit_width
from opverify.types.tensor import Tensor, TensorType

MANIFEST = "kernel.toml"
Variables = dict[str, Any]
_MOST_WORKGROUPS_PER_AXIS = 65535
_ELEMENTS = {"float32": "f32", "float16": "f16", "int32": "i32"}


class NamedTensor(NamedTuple):
    name: str
    role: str
    position: int | None
    """Among the case's inputs or outputs. None if the tensor is omitted, as `tensor` then is."""
    tensor: TensorType | None


class _TensorView:
    """A tensor as expressions see it."""

    def __init__(self, tensor: TensorType) -> None:
        self._tensor = tensor
        self.dtype, self.shape, self.rank = tensor.dtype, list(tensor.shape), len(tensor.shape)
        self.size, self.bytes = tensor.size, tensor.nbytes
        self.strides = _strides(self.shape)
        # WGSL lacks the other dtypes, so they are read as words.
        self.element = _ELEMENTS.get(self.dtype, "vec2<u32>" if bit_width(self.dtype) == 64 else "u32")

    @property
    def values(self) -> list[Any]:
        if not isinstance(self._tensor, Tensor):
            raise ValueError("an output has no values yet")
        return list(self._tensor.numpy().ravel().tolist())


class _ListAndFirst(list[_TensorView | None]):
    """For Concat and Split, whose first tensor has `inputs` or `outputs` as its ONNX name."""

    def __getattr__(self, name: str) -> Any:
        return getattr(self[0], name)


def _grid(count: int, workgroup_size: int) -> list[int]:
    """Enough workgroups for `count` invocations, in several rows if one cannot hold them."""
    groups = math.ceil(count / workgroup_size)
    rows = math.ceil(groups / _MOST_WORKGROUPS_PER_AXIS)
    return [math.ceil(groups / max(rows, 1)), rows]


def padded(values: Sequence[Any], length: int, fill: Any = 0) -> list[Any]:
    return list(values) + [fill] * (length - len(values))


def _fraction(value: float) -> list[int]:
    return list(simplest_fraction(value, "float32").as_integer_ratio())


def _strides(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def _broadcast_strides(shape: Sequence[int], target: Sequence[int]) -> list[int]:
    """One for each axis of `target`, and 0 where a tensor of `shape` is stretched."""
    full = [1] * (len(target) - len(shape)) + list(shape)
    return [0 if length == 1 else stride for length, stride in zip(full, _strides(full), strict=True)]


FUNCTIONS = {"grid": _grid, "ceil": math.ceil, "min": min, "max": max, "product": math.prod}
# `grid` is a filter too, for the operators in which a tensor has that name.
FILTERS = {"padded": padded, "fraction": _fraction, "broadcast_strides": _broadcast_strides, "grid": _grid}


def named_tensors(operator: Operator) -> Iterator[NamedTensor]:
    """Each tensor, omitted ones too: once as `input0`, and once by its ONNX name."""
    node = operator.node
    input_names = [each.name for each in node.schema.inputs]
    output_names = [each.name for each in node.schema.outputs]
    if wanted := node.case.output_names:
        # The outputs close ranks where one is left out before another.
        output_names = [*wanted, *(name for name in output_names if name not in wanted)]
    for role, names, given in (("input", input_names, node.inputs), ("output", output_names, operator.largest_outputs)):
        for position, (name, tensor) in enumerate(zip_longest(names, given)):
            for each in filter(None, (f"{role}{position}", name)):
                yield NamedTensor(each, role, None if tensor is None else position, tensor)


def variables_of(operator: Operator) -> Variables:
    node = operator.node
    # What only newer opsets have is `none`, so that one template serves them all.
    newest = find_schema(node.op, None)
    variables: Variables = dict.fromkeys(
        [*newest.attributes, *(each.name for each in (*newest.inputs, *newest.outputs))]
    )
    attributes = {
        name: _TensorView(value) if isinstance(value, Tensor) else value for name, value in node.attributes.items()
    }
    variables |= attributes | {"attributes": dict.fromkeys(newest.attributes) | attributes}
    variables |= {"opset": node.version, "dtypes": sorted(operator.dtypes)}
    variables |= {each.name: _view(each.tensor) for each in named_tensors(operator)}
    for name, tensors in (("inputs", node.inputs), ("outputs", operator.largest_outputs)):
        variables[name] = (_ListAndFirst if name in variables else list)(map(_view, tensors))
    return variables


def _view(tensor: TensorType | None) -> _TensorView | None:
    return None if tensor is None else _TensorView(tensor)
