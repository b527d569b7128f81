"""Writes opverify/spec/contrib_schemas.json from the installed ONNX Runtime.

Operators named on the command line, such as com.microsoft.MoE, are added to those that the file has.
"""

import json
import sys
from typing import Any

import onnx
from onnxruntime.capi._pybind_state import get_all_operator_schema

from opverify.spec.attributes import plain_attribute
from opverify.spec.contrib import SCHEMAS_FILE


def signature(schema: Any) -> dict[str, Any]:
    def formals(given: list[Any]) -> list[list[str]]:
        return [[each.name, each.typeStr, each.option.name] for each in given]

    attributes = {}
    for name, attribute in sorted(schema.attributes.items()):
        default = onnx.AttributeProto.FromString(attribute._default_value)
        attributes[name] = {"type": attribute.type.name, "required": attribute.required}
        if default.type:
            attributes[name]["default"] = plain_attribute(default)
    return {
        "inputs": formals(schema.inputs),
        "outputs": formals(schema.outputs),
        "types": {each.type_param_str: each.allowed_type_strs for each in schema.type_constraints},
        "attributes": attributes,
    }


def installed(names: set[str]) -> dict[str, Any]:
    schemas = {f"{each.domain}.{each.name}".lstrip("."): each for each in get_all_operator_schema()}
    return {name: signature(schemas[name]) for name in sorted(names)}


if __name__ == "__main__":
    signatures = installed({*json.loads(SCHEMAS_FILE.read_text()), *sys.argv[1:]})
    lines = [f"{json.dumps(name)}: {json.dumps(each)}" for name, each in signatures.items()]
    SCHEMAS_FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
