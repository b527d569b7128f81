"""The operators that ONNX Runtime defines beside ONNX's, as schemas that do not need it installed.

Their names, types and defaults are those of ONNX Runtime 1.32 (MIT licence), read by scripts/read_contrib_schemas.py.
"""

import json
from pathlib import Path
from typing import Any

from onnx import helper
from onnx.defs import OpSchema

SCHEMAS_FILE = Path(__file__).with_name("contrib_schemas.json")
_VERSION = 1
"""ONNX Runtime extends these operators in place, and never counts up."""


def contrib_schemas() -> list[OpSchema]:
    return [_schema(op, signature) for op, signature in json.loads(SCHEMAS_FILE.read_text()).items()]


def _schema(op: str, signature: dict[str, Any]) -> OpSchema:
    domain, _, name = op.rpartition(".")
    return OpSchema(
        name,
        domain,
        _VERSION,
        inputs=[_formal(*each) for each in signature["inputs"]],
        outputs=[_formal(*each) for each in signature["outputs"]],
        type_constraints=[(type_name, allowed, "") for type_name, allowed in signature["types"].items()],
        attributes=[_attribute(name, each) for name, each in signature["attributes"].items()],
    )


def _formal(name: str, type_name: str, option: str) -> OpSchema.FormalParameter:
    return OpSchema.FormalParameter(name, type_name, param_option=getattr(OpSchema.FormalParameterOption, option))


def _attribute(name: str, described: dict[str, Any]) -> OpSchema.Attribute:
    kind = getattr(OpSchema.AttrType, described["type"])
    if "default" in described:
        return OpSchema.Attribute(name, helper.make_attribute(name, described["default"], attr_type=kind.value))
    return OpSchema.Attribute(name, kind, required=described["required"])
