"""The bundled fixtures."""

from functools import cache

from opverify.formats import load_cases
from opverify.types.case import Case


@cache
def bundled_cases() -> list[Case]:
    """For listing and copying. Computing with these would keep their generated tensors in memory."""
    return load_cases()
