"""The base of every model that users write, and how its errors are worded."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic_core import ErrorDetails

from opverify.caching import cached_property
from opverify.errors import InvalidCase, NotCovered, unknown


class Strict(BaseModel):
    """Refuses a misspelt field with its likely name."""

    model_config = ConfigDict(
        extra="forbid", ser_json_inf_nan="strings", hide_input_in_errors=True, ignored_types=(cached_property,)
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_fields(cls, data: Any) -> Any:
        if isinstance(data, dict):
            for name in data:
                if name not in cls.__pydantic_fields__:
                    raise ValueError(unknown("field", name, cls.__pydantic_fields__))
        return data


class UncoveredType(ValueError):
    """Raised in validators for an element type that ONNX has and opverify lacks."""


@contextmanager
def naming_the_field() -> Iterator[None]:
    """Turns pydantic's report into an InvalidCase about its first finding."""
    try:
        yield
    except ValidationError as report:
        first = report.errors(include_input=False, include_url=False)[0]
        steps = (f"[{step}]" if isinstance(step, int) else f".{step[:60]}" for step in first["loc"])
        kind = NotCovered if isinstance(first.get("ctx", {}).get("error"), UncoveredType) else InvalidCase
        raise kind("".join(steps).lstrip("."), _in_plain_words(first)) from None


def _in_plain_words(finding: ErrorDetails) -> str:
    """Where `kind` picks one of several models, pydantic speaks of tags, and echoes the whole of a wrong one."""
    if finding["type"] == "union_tag_invalid":
        return unknown("kind", finding["ctx"]["tag"], finding["ctx"]["expected_tags"].replace("'", "").split(", "))
    if finding["type"] == "union_tag_not_found":
        return "it needs a `kind`"
    return finding["msg"].removeprefix("Value error, ")
