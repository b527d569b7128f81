"""Looks up an operator's definition by its domain and name.

In text an operator is its qualified name: `Gelu` or `ai.onnx.Gelu` in ONNX's default domain, and
`com.microsoft.Gelu` in another.
"""

from functools import cache, lru_cache
from typing import NamedTuple

from onnx import defs

from opverify.errors import InvalidCase, NotCovered, quote, unknown
from opverify.spec.contrib import contrib_schemas
from opverify.types.dtypes import ONNX_SPELLINGS

DEFAULT_DOMAIN = "ai.onnx"
NEWEST_OPSET = defs.onnx_opset_version()
"""Of the default domain."""
Schema = defs.OpSchema
_DTYPE_NAMES = {"float": "float32", "double": "float64", **ONNX_SPELLINGS}


class OperatorId(NamedTuple):
    domain: str
    name: str

    @classmethod
    def parse(cls, op: str) -> "OperatorId":
        domain, _, name = op.rpartition(".")
        return cls(domain or DEFAULT_DOMAIN, name)

    @classmethod
    def of(cls, schema: Schema) -> "OperatorId":
        return cls(schema.domain or DEFAULT_DOMAIN, schema.name)

    def __str__(self) -> str:
        return self.name if self.domain == DEFAULT_DOMAIN else f"{self.domain}.{self.name}"


@cache
def _histories() -> dict[OperatorId, list[Schema]]:
    """Every definition of each operator, oldest first."""
    found: dict[OperatorId, list[Schema]] = {}
    schemas = [*defs.get_all_schemas_with_history(), *contrib_schemas()]
    for schema in sorted(schemas, key=lambda each: each.since_version):
        found.setdefault(OperatorId.of(schema), []).append(schema)
    return found


@cache
def versions() -> dict[str, list[int]]:
    """For each qualified name, the opsets of its domain at which the operator changed."""
    return {str(key): [schema.since_version for schema in history] for key, history in _histories().items()}


@cache
def _newest_opsets() -> dict[str, int]:
    """Each domain counts its opsets on its own."""
    newest = {DEFAULT_DOMAIN: NEWEST_OPSET}
    for key, history in _histories().items():
        newest[key.domain] = max(newest.get(key.domain, 1), history[-1].since_version)
    return newest


def plain_name(op: str) -> str:
    return op.removeprefix(f"{DEFAULT_DOMAIN}.")


def newest_opset(op: str) -> int:
    """Of the domain that the operator is in."""
    return _newest_opsets()[OperatorId.parse(op).domain]


def completed_name(op: str) -> str:
    """The qualified name of a bare one that only one domain has. Any other name is returned as it is."""
    matches = [key for key in _histories() if key.name == op]
    return str(matches[0]) if len(matches) == 1 else op


@cache
def qualified_name(schema: Schema) -> str:
    return str(OperatorId.of(schema))


@lru_cache(maxsize=1024)
def find_schema(op: str, opset: int | None) -> Schema:
    """The definition that holds at `opset` of the operator's domain, by default at the newest."""
    key = OperatorId.parse(op)
    if key.domain != DEFAULT_DOMAIN and key not in _histories():
        raise NotCovered("op", f"{quote(op)} is outside ONNX's default domain, and not covered")
    newest = _newest_opsets()[key.domain]
    if opset is None:
        opset = newest
    if not 1 <= opset <= newest:
        raise InvalidCase("opset", f"{quote(opset)} is outside 1 to {newest}")
    if key not in _histories():
        if (elsewhere := completed_name(key.name)) != key.name:
            domain = OperatorId.parse(elsewhere).domain
            raise InvalidCase("domain", f"{key.name} is in {domain}, not {key.domain}; write {quote(elsewhere)}")
        raise InvalidCase("op", unknown("operator", op, versions()))
    history = _histories()[key]
    if opset < history[0].since_version:
        raise InvalidCase("opset", f"{key} exists from opset {history[0].since_version} on, not at {opset}")
    return next(schema for schema in reversed(history) if schema.since_version <= opset)


@cache
def allowed_dtypes(schema: Schema, type_name: str) -> list[str]:
    """The dtypes that a formal parameter's type, such as T or tensor(int64), stands for."""
    constraints = {each.type_param_str: each.allowed_type_strs for each in schema.type_constraints}
    names = [
        each.removeprefix("tensor(").removesuffix(")")
        for each in constraints.get(type_name, [type_name])
        if each.startswith("tensor(")
    ]
    return [_DTYPE_NAMES.get(name, name) for name in names]
