"""Turns a flat position into an offset with as few divisions as possible."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from opverify.types.dtypes import Shape


@dataclass(frozen=True)
class Runs:
    """The offset is the sum of position / divisor % length * step. The innermost run comes first."""

    size: int
    runs: tuple[tuple[int, int, int], ...]

    @classmethod
    def of(cls, shape: Shape, steps: Sequence[int]) -> "Runs":
        runs: list[tuple[int, int, int]] = []
        divisor = 1
        for length, step in reversed(list(zip(shape, steps, strict=True))):
            if length > 1 and step:
                if runs and (divisor, step) == (runs[-1][0] * runs[-1][1], runs[-1][2] * runs[-1][1]):
                    runs[-1] = (runs[-1][0], runs[-1][1] * length, runs[-1][2])
                else:
                    runs.append((divisor, length, step))
            divisor *= length
        return cls(divisor, tuple(runs))

    @classmethod
    def broadcasting(cls, operand: Shape, shape: Shape) -> "Runs":
        return cls.of(shape, [math.prod(operand[axis + 1 :]) * (n != 1) for axis, n in enumerate(operand)])

    @property
    def form(self) -> tuple[tuple[bool, bool], ...]:
        """For the macro `offset` of index_runs.wgsl: whether each run divides, and whether it wraps."""
        return tuple((divisor > 1, divisor * length < self.size) for divisor, length, _ in self.runs)

    @property
    def moves(self) -> bool:
        """Whether neighbouring positions have different offsets."""
        return bool(self.runs) and self.runs[0][0] == 1

    @property
    def stretch(self) -> int:
        """For how many positions the offset goes on evenly."""
        return self.runs[0][self.moves] if self.runs else 0

    def uniforms(self, name: str) -> dict[str, list[int]]:
        fields = ("divisor", "length", "step")
        return {f"{name}_{field}": [run[n] for run in self.runs] for n, field in enumerate(fields)}
