"""The bundled fixtures."""

from functools import cache

from opverify.case import Case
from opverify.formats import load_cases


@cache
def bundled_cases() -> list[Case]:
    """For listing and copying. Computing with these would keep their generated tensors in memory."""
    return load_cases()
