"""Reads the playground's cases and outputs."""

from pathlib import Path, PurePath

from opverify.errors import InvalidCase
from opverify.formats import Entry, json5, read_text
from opverify.types.base import naming_the_field
from opverify.types.candidate import OutputsSpec
from opverify.types.case import Case
from opverify.types.request import VerifyRequest

_REQUEST_FIELDS = VerifyRequest.model_fields.keys() - Case.model_fields.keys()


def read_cases(text: str, name: str, op: str | None, max_nesting: int) -> list[Entry]:
    """Those of a case file in any JSON format, or the one of a body for /v1/verify, with its candidate."""
    content, file = text.encode(), Path("/", PurePath(name).name)
    document = json5.parse(content, max_nesting)
    if not (isinstance(document, dict) and "inputs" in document and document.keys() & _REQUEST_FIELDS):
        return read_text(content, file, op, max_nesting)
    json5.refuse_duplicate_keys(content)
    with naming_the_field():
        request = VerifyRequest.model_validate(document)
    request.name = request.name or file.stem
    return [Entry(file, request.name, request.op, request)]


def read_one_case(text: str, max_nesting: int) -> VerifyRequest:
    entries = read_cases(text, "unnamed case", None, max_nesting)
    if len(entries) != 1:
        raise InvalidCase("", f"the editor holds {len(entries)} cases; keep one, or open them as a file")
    if isinstance(case := entries[0].case, InvalidCase):
        raise case
    return VerifyRequest(**dict(case))


def read_outputs(text: str, max_nesting: int) -> OutputsSpec:
    """A list of tensors, one tensor, or an object with `outputs` as /v1/oracle gives it."""
    try:
        document = json5.parse(text.encode(), max_nesting)
        json5.refuse_duplicate_keys(text.encode())
    except InvalidCase as problem:
        raise type(problem)("outputs", str(problem)) from None
    if not (isinstance(document, dict) and "outputs" in document):
        document = {"outputs": document if isinstance(document, list) else [document]}
    with naming_the_field():
        return OutputsSpec.model_validate(document)
