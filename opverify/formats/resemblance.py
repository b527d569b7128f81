"""Tells cases that are misspelt or misplaced from JSON that is about something else."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

_LONGEST_COMPARED = 100
_LEAST_SIMILARITY = 0.8


def is_spelt_like(key: str, names: Iterable[str]) -> bool:
    spelling = key.strip().lower()[:_LONGEST_COMPARED]
    return bool(get_close_matches(spelling, [name.lower() for name in names], n=1, cutoff=_LEAST_SIMILARITY))


def holds_cases(value: Any) -> bool:
    """Whether an object at any depth has a list of tensors, and a key that a case would have."""
    if isinstance(value, dict):
        has_tensors = any(_is_tensor(item) for member in value.values() for item in _containers_in(member))
        if has_tensors and any(is_spelt_like(key, ("inputs", "op", "operator")) for key in value):
            return True
    return any(holds_cases(member) for member in _containers_in(value))


def _containers_in(value: Any) -> list[Any]:
    if isinstance(value, dict):
        value = list(value.values())
    if not isinstance(value, list):
        return []
    return [member for member in value if isinstance(member, dict | list)]


def _is_tensor(value: Any) -> bool:
    keys = {key.lower() for key in value} if isinstance(value, dict) else set()
    return keys >= {"dtype", "shape"} or keys >= {"dims", "data"}
