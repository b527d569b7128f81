"""What runs inside a runtime's worker process."""

from abc import ABC, abstractmethod

from opverify.types.case import Case
from opverify.types.dtypes import Array
from opverify.types.tensor import TensorType


class Runtime(ABC):
    """Constructed with the text after the colon of `--with KIND:TEXT`. Raises OpverifyError if that is unusable."""

    @abstractmethod
    def describe(self) -> str:
        """A name for reports, with a version where there is one."""

    @abstractmethod
    def compute(self, case: Case, outputs: list[TensorType]) -> list[Array]:
        """Raises Unsupported or CandidateError if there are no outputs."""
