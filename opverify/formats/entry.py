"""One case of a file, or the reason it could not be read."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opverify.errors import InvalidCase, quote
from opverify.spec.schemas import Schema, allowed_dtypes, plain_name
from opverify.types.base import naming_the_field
from opverify.types.case import Case

_DECIMAL = re.compile(r"-?[0-9]{1,20}")


@dataclass(frozen=True)
class Entry:
    file: Path
    name: str
    op: str
    case: Case | InvalidCase


def index_dtype(schema: Schema, position: int, dtype: str) -> str:
    """WGSL has no int64, so files written for WebGPU give indices and shapes in 32 bits."""
    if dtype not in ("int32", "uint32") or position >= len(schema.inputs):
        return dtype
    allowed = allowed_dtypes(schema, schema.inputs[position].type_str)
    return "int64" if dtype not in allowed and "int64" in allowed else dtype


def with_whole_numbers(value: Any) -> Any:
    """JavaScript writes 64-bit integers as decimal text. This reads one, or those in a list."""
    if isinstance(value, list):
        return [with_whole_numbers(item) if isinstance(item, str) else item for item in value]
    return int(value) if isinstance(value, str) and _DECIMAL.fullmatch(value) else value


def attributes_by_name(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """For formats that list attributes, where a dict would silently keep the last of a name."""
    attributes: dict[str, Any] = {}
    for name, value in pairs:
        if name in attributes:
            raise InvalidCase("attributes", f"{quote(name)} is given twice")
        attributes[name] = value
    return attributes


def read_entry(file: Path, name: object, op: object, build: Callable[[], object]) -> Entry:
    """Validates what `build` returns, so that one bad case does not hide the rest of its file."""
    case: Case | InvalidCase
    try:
        with naming_the_field():
            case = Case.model_validate(build())
        case.name = str(name)
    except InvalidCase as problem:
        case = problem
    return Entry(file, str(name), plain_name(str(op or "")), case)
