"""Inputs and attributes that these files give in short, or only through the dtypes and shapes of the outputs."""

from collections.abc import Callable, Sequence
from typing import Any

from opverify.errors import InvalidCase
from opverify.formats.entry import with_whole_numbers
from opverify.formats.hugging_face.inputs import Inputs
from opverify.formats.hugging_face.tensors import listed
from opverify.spec.schemas import Schema, qualified_name
from opverify.types.tensor import TensorType

_Attributes = dict[str, Any]
_Outputs = Sequence[TensorType]


def add_implied(schema: Schema, inputs: Inputs, attributes: _Attributes, outputs: _Outputs) -> None:
    """Changes `inputs` and `attributes`."""
    oldest_version, complete = _COMPLETIONS.get(qualified_name(schema), (0, None))
    if complete and schema.since_version >= oldest_version:
        complete(inputs, attributes, outputs)


def _lengths(output: TensorType, axes: Any, attribute: str) -> list[int]:
    try:
        return [output.shape[axis] for axis in axes]
    except (IndexError, TypeError):
        raise InvalidCase(f"attrs.{attribute}", f"not among the axes of the output {output}") from None


def _resize(inputs: Inputs, attributes: _Attributes, outputs: _Outputs) -> None:
    """The output's shape stands for `sizes`, and a missing roi covers the input."""
    x, roi, scales, sizes = inputs
    lengths = _lengths(outputs[0], attributes.get("axes") or range(len(outputs[0].shape)), "axes")
    if sizes is None and (scales is None or 0 in scales["shape"]):
        scales, sizes = None, listed("int64", lengths)
    if roi is None and attributes.get("coordinate_transformation_mode") == "tf_crop_and_resize":
        roi = listed("float32", [0] * len(lengths) + [1] * len(lengths))
    inputs[:] = x, roi, scales, sizes


def _split(inputs: Inputs, attributes: _Attributes, outputs: _Outputs) -> None:
    if inputs[1] is None and "num_outputs" not in attributes:
        axis = attributes.get("axis", 0)
        inputs[1] = listed("int64", [_lengths(output, [axis], "axis")[0] for output in outputs])


def _top_k(inputs: Inputs, attributes: _Attributes, outputs: _Outputs) -> None:
    """ONNX has K as a vector of one."""
    if inputs[1] is not None and not inputs[1]["shape"]:
        inputs[1]["shape"] = [1]


def _affine_grid(inputs: Inputs, attributes: _Attributes, outputs: _Outputs) -> None:
    """`size` is the shape of the images, whose number of channels has no effect on the grid."""
    if inputs[1] is None:
        shape = outputs[0].shape
        inputs[1] = listed("int64", [*shape[:1], 1, *shape[1:-1]])


def _constant_of_shape(inputs: Inputs, attributes: _Attributes, outputs: _Outputs) -> None:
    """A bare number, or the default of zero, has the output's dtype."""
    value, dtype = attributes.get("value"), outputs[0].dtype
    if not isinstance(value, dict) and (value is not None or dtype != "float32"):
        attributes["value"] = listed(dtype, [0 if value is None else with_whole_numbers(value)])


_COMPLETIONS: dict[str, tuple[int, Callable[[Inputs, _Attributes, _Outputs], None]]] = {
    "AffineGrid": (20, _affine_grid),
    "ConstantOfShape": (9, _constant_of_shape),
    "Resize": (11, _resize),
    "Split": (13, _split),
    "TopK": (10, _top_k),
}
"""Each with the opset from which the operator has the inputs that it expects."""
