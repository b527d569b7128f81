"""How much one case may ask for. Checked from shapes alone, before anything is allocated."""

from dataclasses import dataclass

from opverify.errors import LimitExceeded
from opverify.types.tensor import MAX_RANK


@dataclass(frozen=True)
class Limits:
    max_case_bytes: int = 4 << 30
    """Inputs and outputs together."""
    max_elements: int = 1 << 30
    """In one tensor."""
    max_work: int = 10**11
    """The oracle's multiplications, roughly."""
    max_rank: int = MAX_RANK

    def check(self, setting: str, amount: int, field: str, unit: str) -> None:
        if amount > (limit := getattr(self, setting)):
            asked = f"{amount:,}" if amount < 10**18 else "more than 10^18"
            raise LimitExceeded(field, f"{asked} {unit} is above the limit of {limit:,} ({setting})")


DEFAULT_LIMITS = Limits()
