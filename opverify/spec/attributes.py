"""A case's attributes, checked against and completed from the operator's schema."""

from functools import cache
from typing import Any, NamedTuple

import onnx
from onnx import AttributeProto, numpy_helper

from opverify.errors import InvalidCase, NotCovered, quote, unknown
from opverify.spec.schemas import Schema, find_schema, qualified_name, versions
from opverify.types.base import naming_the_field
from opverify.types.dtypes import from_numbers
from opverify.types.tensor import Tensor


class Attribute(NamedTuple):
    kind: str
    """As ONNX names it: INT, FLOATS, TENSOR and so on."""
    is_required: bool
    default: Any


@cache
def specified_attributes(schema: Schema) -> dict[str, Attribute]:
    specification = {}
    for name, attribute in schema.attributes.items():
        has_default = attribute.default_value.type != AttributeProto.UNDEFINED
        default = plain_attribute(attribute.default_value) if has_default else None
        kind = str(attribute.type).removeprefix("AttrType.")
        specification[name] = Attribute(kind, attribute.required, default)
    return specification


def default_attributes(schema: Schema) -> dict[str, Any]:
    return {name: attribute.default for name, attribute in specified_attributes(schema).items()}


def resolve_attributes(schema: Schema, given: dict[str, Any]) -> dict[str, Any]:
    """Every attribute of the schema: as given, else its default, else None. Floats are float32 values."""
    specification = specified_attributes(schema)
    for name in given:
        if name not in specification:
            raise InvalidCase("attributes", _why_unknown(schema, name))
    resolved = {}
    for name, (kind, required, default) in specification.items():
        if given.get(name) is not None:
            resolved[name] = _convert(f"attributes.{name}", kind, given[name])
        elif required:
            raise InvalidCase(f"attributes.{name}", f"{schema.name} requires this attribute")
        else:
            resolved[name] = default
    return resolved


def _why_unknown(schema: Schema, name: str) -> str:
    for position, formal in enumerate(schema.inputs):
        if formal.name == name:
            return f"{name!r} is input {position} of {schema.name} at this opset, not an attribute"
    op = qualified_name(schema)
    for version in versions()[op]:
        if name in find_schema(op, version).attributes:
            return f"{schema.name} has no attribute {name!r} at this opset; it has at opset {version}"
    return unknown(f"attribute of {schema.name}", name, schema.attributes)


def _convert(field: str, kind: str, value: Any) -> Any:
    if kind == "TENSOR":
        try:
            with naming_the_field():
                return Tensor.model_validate(value)
        except InvalidCase as problem:
            raise type(problem)(field, str(problem)) from None
    is_list = kind.endswith("S")
    if is_list != isinstance(value, list):
        raise InvalidCase(field, f"expected {'a list' if is_list else 'one value'}, got {quote(value)}")
    items = value if is_list else [value]
    if kind.startswith("STRING"):
        if not all(isinstance(item, str) for item in items):
            raise InvalidCase(field, f"expected text, got {quote(value)}")
    elif kind.startswith(("INT", "FLOAT")):
        try:
            items = from_numbers(items, "int64" if kind.startswith("INT") else "float32").tolist()
        except ValueError as problem:
            raise InvalidCase(field, str(problem)) from None
    else:
        raise NotCovered(field, f"{kind.lower()} attributes are not covered")
    return items if is_list else items[0]


def plain_attribute(attribute: onnx.AttributeProto) -> Any:
    """An attribute's value as a Case holds it."""

    def plain(value: Any) -> Any:
        if isinstance(value, list):
            return [plain(item) for item in value]
        if isinstance(value, bytes):
            return value.decode(errors="replace")
        if isinstance(value, onnx.TensorProto):
            return Tensor.from_numpy(numpy_helper.to_array(value)).model_dump()
        if isinstance(value, int | float):
            return value
        raise NotCovered(f"attributes.{attribute.name}", f"{type(value).__name__} attributes are not covered")

    return plain(onnx.helper.get_attribute_value(attribute))
