"""Turns a flat position into an offset with as few divisions as possible."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from opverify.types.dtypes import Shape


class Run(NamedTuple):
    """Neighbouring axes that act as one. They add `position / divisor % length * step` to the offset."""

    divisor: int
    length: int
    step: int


@dataclass(frozen=True)
class Runs:
    """Maps each flat position in a shape of `size` elements to an offset. The innermost run comes first."""

    size: int
    runs: tuple[Run, ...]

    @classmethod
    def of(cls, shape: Shape, steps: Sequence[int]) -> "Runs":
        """`steps` says for each axis how far the offset moves from one index to the next."""
        runs: list[Run] = []
        divisor = 1
        for length, step in reversed(list(zip(shape, steps, strict=True))):
            if length > 1 and step != 0:
                inner = runs[-1] if runs else None
                if inner and divisor == inner.divisor * inner.length and step == inner.step * inner.length:
                    runs[-1] = inner._replace(length=inner.length * length)
                else:
                    runs.append(Run(divisor, length, step))
            divisor *= length
        return cls(divisor, tuple(runs))

    @classmethod
    def broadcasting(cls, operand: Shape, shape: Shape) -> "Runs":
        """The offsets into an operand that is broadcast to `shape`, and already has its rank."""
        steps = [0 if length == 1 else math.prod(operand[axis + 1 :]) for axis, length in enumerate(operand)]
        return cls.of(shape, steps)

    @property
    def form(self) -> tuple[tuple[bool, bool], ...]:
        """For the macro `offset` of index_runs.wgsl: whether each run needs its division, and its remainder."""
        return tuple((run.divisor > 1, run.divisor * run.length < self.size) for run in self.runs)

    @property
    def moves(self) -> bool:
        """Whether neighbouring positions have different offsets."""
        return bool(self.runs) and self.runs[0].divisor == 1

    @property
    def stretch(self) -> int:
        """For how many positions the offset moves evenly, or stays the same. It is 0 if the offset never changes."""
        if not self.runs:
            return 0
        return self.runs[0].length if self.moves else self.runs[0].divisor

    def uniforms(self, name: str) -> dict[str, list[int]]:
        return {
            f"{name}_divisor": [run.divisor for run in self.runs],
            f"{name}_length": [run.length for run in self.runs],
            f"{name}_step": [run.step for run in self.runs],
        }
