"""Tells cases that are misspelt or misplaced from JSON that is about something else."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any


def is_spelt_like(key: str, names: Iterable[str]) -> bool:
    return bool(get_close_matches(key.strip().lower()[:100], [name.lower() for name in names], n=1, cutoff=0.8))


def holds_cases(value: Any) -> bool:
    """Whether an object at any depth has a list of tensors, and a key that a case would have."""
    if isinstance(value, dict):
        has_tensors = any(_is_tensor(item) for member in value.values() for item in _containers_in(member))
        if has_tensors and any(is_spelt_like(key, ("inputs", "op", "operator")) for key in value):
            return True
    return any(holds_cases(member) for member in _containers_in(value))


def _containers_in(value: Any) -> list[Any]:
    members = value.values() if isinstance(value, dict) else value if isinstance(value, list) else []
    return [member for member in members if isinstance(member, dict | list)]


def _is_tensor(value: Any) -> bool:
    keys = {key.lower() for key in value} if isinstance(value, dict) else set()
    return keys >= {"dtype", "shape"} or keys >= {"dims", "data"}
