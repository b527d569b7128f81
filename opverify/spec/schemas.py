"""Looks up an operator's definition in `onnx.defs`."""

from functools import cache, lru_cache

from onnx import defs

from opverify.errors import InvalidCase, NotCovered, quote, unknown

NEWEST_OPSET = defs.onnx_opset_version()
Schema = defs.OpSchema


@cache
def versions() -> dict[str, list[int]]:
    """For each operator of the default domain, the opsets at which it changed."""
    found: dict[str, list[int]] = {}
    for schema in defs.get_all_schemas_with_history():
        if not schema.domain:
            found.setdefault(schema.name, []).append(schema.since_version)
    return {name: sorted(opsets) for name, opsets in found.items()}


def plain_name(op: str) -> str:
    return op.removeprefix("ai.onnx.")


@lru_cache(maxsize=1024)
def find_schema(op: str, opset: int | None) -> Schema:
    name = plain_name(op)
    if "." in name:
        raise NotCovered("op", f"{quote(op)} is outside ONNX's default domain")
    if opset is None:
        opset = NEWEST_OPSET
    if not 1 <= opset <= NEWEST_OPSET:
        raise InvalidCase("opset", f"{quote(opset)} is outside 1 to {NEWEST_OPSET}")
    if not name.isascii() or not defs.has(name):
        raise InvalidCase("op", unknown("operator", op, versions()))
    if not defs.has(name, opset):
        raise InvalidCase("opset", f"{name} exists from opset {versions()[name][0]} on, not at {opset}")
    return defs.get_schema(name, opset)


@cache
def allowed_dtypes(op: str, version: int, type_name: str) -> list[str]:
    """The dtypes that a formal parameter's type, such as T or tensor(int64), stands for."""
    schema = find_schema(op, version)
    constraints = {each.type_param_str: each.allowed_type_strs for each in schema.type_constraints}
    names = [
        each.removeprefix("tensor(").removesuffix(")")
        for each in constraints.get(type_name, [type_name])
        if each.startswith("tensor(")
    ]
    return [{"float": "float32", "double": "float64"}.get(name, name) for name in names]
