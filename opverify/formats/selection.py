"""Chooses cases by operator and name. A case that may be one of those asked for is kept."""

import re
from functools import cache
from pathlib import PurePath

from opverify.spec.schemas import completed_name, plain_name, versions

# What is left of other domains' names after `plain_name`, as in com.microsoft.Gelu and ml.Scaler.
_OTHER_DOMAINS = ("com.", "org.", "pkg.", "ml.", "preview.")


def may_be_operator(op: str, wanted: str) -> bool:
    """False only if `op` is plainly another operator. A misspelt one may be the wanted one."""
    name = plain_name(op).lower()
    if name == plain_name(completed_name(wanted)).lower():
        return True
    return not (is_operator(name) or name.startswith(_OTHER_DOMAINS))


def is_operator(op: str) -> bool:
    return plain_name(completed_name(op)).lower() in _lower_case_operators()


def is_unnamed(name: str, file: str | PurePath | None) -> bool:
    """Whether `name` is one that opverify makes up for a case without any, from its file or its position."""
    stem = re.escape(PurePath(file or "").stem)
    return bool(re.fullmatch(rf"{stem}(\[\d+\])?|case \d+|.*: \d+", name))


@cache
def _lower_case_operators() -> set[str]:
    return {name.lower() for name in versions()}
