"""Draws the parts of a test case from a stream of integers. Smaller integers give simpler cases."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from opverify.errors import OpverifyError
from opverify.oracle.generation.lengths import LONGEST_AXIS, SHORTEST_LONG_AXIS, draw_length
from opverify.oracle.generation.patterns import all_patterns, make_tensor, patterns_for
from opverify.spec.schemas import allowed_dtypes, find_schema, versions
from opverify.types.case import Case
from opverify.types.dtypes import NUMPY_DTYPES, Array, Shape
from opverify.types.tensor import Tensor

Option = TypeVar("Option")
SIZES = ("small", "medium", "model", "large")
_SMALL_ELEMENTS = (4, 8, 16, 32, 64, 128, 300, 600, 600, 600)
# Just past a vector, a workgroup, float16's last exact integer, and old lavapipe's loop cap.
_MEDIUM_LENGTHS = (31, 63, 255, 1023, 2047, 4095)
# Just past 65,535 workgroups of 64 and of 256 invocations.
LARGE_ELEMENTS = (65536 * 64, 65536 * 256, 65536 * 64)
# The longer a model's axis, the fewer rows it gets.
_MODEL_ELEMENTS = 1 << 17
_FEWEST_MODEL_ROWS, _MOST_ROWS = 2, 64


class Excluded(OpverifyError):
    """The restrictions rule out what has been drawn so far."""


def int64s(values: Sequence[int]) -> Array:
    return np.array(values, np.int64)


class CaseGenerator:
    """A choice with a name can be restricted through `only`, which maps names to the values allowed.

    `turn` counts a hunt's earlier cases of this size. `fixed_lengths` replaces lengths, by their place in `lengths`.
    """

    def __init__(
        self,
        op: str,
        integer: Callable[[int, int], int],
        only: Mapping[str, Collection[str]] | None = None,
        size: str = "small",
        turn: int | None = None,
        fixed_lengths: Mapping[int, int] | None = None,
    ) -> None:
        self.op, self.integer, self._only = op, integer, only or {}
        self.offered: dict[str, set[str]] = {}
        """The named choices met so far, and their values."""
        self.picked: set[tuple[str, str]] = set()
        self.size, self._turn = size, turn
        self.lengths: list[int] = []
        """The lengths drawn so far, any of which could be another and leave the case valid."""
        self._fixed_lengths = fixed_lengths or {}
        self._long_axes: dict[int, int] = {}
        """For each rank, the axis that is long at model size."""
        self._first_pattern: str | None = None
        self.prefers_noise = False
        """Set for a case so costly that few like it are run. Constant or non-finite data could hide its fault."""
        # Drawn first and once, so that lowering one integer shrinks the whole case.
        self._room = self.pick(_SMALL_ELEMENTS)
        self._schema = find_schema(op, None)

    def pick(self, options: Sequence[Option], name: str | None = None) -> Option:
        """List the simplest option first, and a common one several times."""
        if name is not None:
            self.offered.setdefault(name, set()).update(map(_spelt, options))
            if name in self._only:
                options = [option for option in options if _spelt(option) in self._only[name]]
        if not options:
            raise Excluded(f"no value of {name} is allowed here")
        option = options[self.integer(0, len(options) - 1)]
        if name is not None:
            self.picked.add((name, _spelt(option)))
        return option

    def in_turn(self, options: Sequence[Option]) -> Option:
        """A hunt goes through these in order, so that it reaches each early whatever its seed."""
        return self.pick(options) if self._turn is None else options[self._turn % len(options)]

    @property
    def is_big(self) -> bool:
        """Whether the case cannot afford an output many times the size of its input."""
        return self.size in ("model", "large")

    def is_restricted(self, name: str) -> bool:
        return name in self._only

    def flag(self, name: str | None = None, one_in: int = 2) -> bool:
        return self.pick([False] * (one_in - 1) + [True], name)

    def random(self) -> np.random.Generator:
        """For bulk data, which is not worth shrinking element by element."""
        return np.random.default_rng(self.integer(0, 255))

    def opset(self, since: int = 7) -> int:
        """Settles the opset, which `has`, `dtype` and `case` then follow. Returns the definition's version."""
        known = sorted({max(version, since) for version in versions()[self.op]}, reverse=True)
        self._opset = self.pick(known[:2] * len(known) + known[2:], "opset")
        self._schema = find_schema(self.op, self._opset)
        return int(self._schema.since_version)

    def has(self, name: str) -> bool:
        """Whether the operator has this attribute or input at the opset drawn."""
        return name in self._schema.attributes or any(formal.name == name for formal in self._schema.inputs)

    def dtype(self, position: int = 0, among: Collection[str] = NUMPY_DTYPES, name: str | None = None) -> str:
        allowed = allowed_dtypes(self._schema, self._schema.inputs[position].type_str)
        usual = ["float32"] * (len(allowed) + 2) + ["float16"] * (len(allowed) // 4 + 1)
        if self.size == "model":
            usual = ["float32", "float16"] * (2 * len(allowed))
        options = [each for each in [*usual, *NUMPY_DTYPES] if each in allowed and each in among]
        return self.pick(options, name if position else "dtype")

    def output_dtype(self, name: str = "dtype") -> str:
        allowed = allowed_dtypes(self._schema, self._schema.outputs[0].type_str)
        return self.pick([each for each in ["float32", "int64", *NUMPY_DTYPES] if each in allowed], name)

    def rank(self, lowest: int, highest: int = 8) -> int:
        ranks = [*range(5), 2, 3, 4, 4, 4, 4, 4, 4, 5, 5, 6, 8]
        return self.pick([rank for rank in sorted(ranks) if lowest <= rank <= highest], "rank")

    def length(self, drawn: int) -> int:
        """Offers a length for replacement, by a shrinker or to meet a kernel's conditions."""
        self.lengths.append(self._fixed_lengths.get(len(self.lengths), drawn))
        return self.lengths[-1]

    def model_length(self, low: int = SHORTEST_LONG_AXIS, high: int = LONGEST_AXIS) -> int:
        """One that models have, or a ragged one."""
        return draw_length(self.integer, low, high, is_round=self.flag())

    def shape(self, rank: int, filled: Collection[int] = (), size: str | None = None) -> Shape:
        """Odd lengths, ones and vector tails; now and then an empty axis, but none of those in `filled`."""
        size = size or self.size
        if rank and size == "model":
            shape = self._model_shape(rank, filled)
        else:
            shape = self._short_lengths(rank, self._room if size == "small" else min(self._room, _MOST_ROWS))
        if rank and size == "medium":
            shape[rank - 1 - self.pick([0, *range(rank)])] = self.pick(_MEDIUM_LENGTHS) + self.integer(0, 70)
        elif rank and size == "large":
            grown = {rank - 1 - self.integer(0, rank - 1) for _ in range(2)}
            rest = math.prod(length for axis, length in enumerate(shape) if axis not in grown)
            length = math.ceil((self.in_turn(LARGE_ELEMENTS) / rest) ** (1 / len(grown))) + self.integer(1, 3)
            shape = [length if axis in grown else old for axis, old in enumerate(shape)]
        # From the last axis, whose place then does not depend on the rank.
        shape = [self.length(length) for length in reversed(shape)][::-1]
        emptiable = [axis for axis in range(rank) if axis not in filled]
        if emptiable and size == "small" and self.flag("empty", one_in=25):
            shape[self.pick(emptiable)] = 0
        return tuple(shape)

    def _short_lengths(self, rank: int, room: int) -> list[int]:
        shape = [self.pick([1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 9, 12, 14, 16, 17, 28]) for _ in range(rank)]
        while math.prod(shape) > room:
            # The outer axes give way first, but not so far that only the last is left.
            shape[max(range(rank), key=lambda axis: (shape[axis] - 1) * (rank + 1 - axis))] //= 2
        return shape

    def _model_shape(self, rank: int, filled: Collection[int]) -> list[int]:
        """A few rows of one long axis, or of an image's plane if the last two axes are both worked on."""
        length = self.model_length()
        rows = min(max(_MODEL_ELEMENTS // length, _FEWEST_MODEL_ROWS), _MOST_ROWS, self._room)
        if rank > 2 and rank not in self._long_axes and {rank - 2, rank - 1} <= set(filled) and self.flag():
            height = math.isqrt(length)
            return [*self._short_lengths(rank - 2, rows), height, length // height]
        shape = self._short_lengths(rank - 1, rows)
        shape.insert(self._long_axis(rank, filled), length)
        return shape

    def _long_axis(self, rank: int, among: Collection[int] = ()) -> int:
        """Settled by whichever of `shape`, `axis` and `axes` asks first. Mostly the last, as in models."""
        if rank not in self._long_axes:
            axes = sorted(among or range(rank), reverse=True)
            self._long_axes[rank] = self.pick(axes[:1] * len(axes) + axes)
        return self._long_axes[rank]

    def _takes_long_axis(self) -> bool:
        return self.size == "model" and not self.flag(one_in=10)

    def axis(self, rank: int, negative: bool = True) -> int:
        axis = self._long_axis(rank) if self._takes_long_axis() else rank - 1 - self.integer(0, rank - 1)
        return axis - rank if negative and self.flag(one_in=3) else axis

    def axes(self, rank: int, negative: bool = True) -> list[int]:
        """At least one, without repeats, in any order."""
        left, axes = list(range(rank))[::-1], []
        for count in range(self.integer(1, rank)):
            is_long = count == 0 and self._takes_long_axis()
            axis = self._long_axis(rank) if is_long else self.pick(left)
            left.remove(axis)
            axes.append(axis - rank if negative and self.flag(one_in=3) else axis)
        return axes

    def tensor(self, dtype: str, shape: Sequence[int], among: Collection[str] | None = None, terms: int = 1) -> Tensor:
        """`among` narrows the patterns of patterns.py. Weights give the `terms` of the sums that they go into."""
        pattern = self._pattern(dtype, [each for each in all_patterns(dtype) if among is None or each in among])
        self._first_pattern = self._first_pattern or pattern
        return make_tensor(pattern, dtype, tuple(shape), self.integer(0, 255), terms if self.size == "model" else 1)

    def _pattern(self, dtype: str, possible: list[str]) -> str:
        if self.is_restricted("values"):
            # A scale or a bias that cannot hold what was asked for must not rule out the data that can.
            is_exempt = possible != all_patterns(dtype) and set(possible).isdisjoint(self._only["values"])
            return self.pick(possible, None if is_exempt else "values")
        self.offered.setdefault("values", set()).update(possible)
        drawn_unasked = ("random",) if self.prefers_noise else patterns_for(dtype, self.size)
        usual = [each for each in drawn_unasked if each in possible] or possible
        if self.size == "model" and self._first_pattern in usual:
            # Terms lean one way, or spikes meet, only if both factors have the same pattern.
            usual = usual + [self._first_pattern] * len(usual)
        return self.pick(usual, "values")

    def case(self, inputs: Sequence[Tensor | Array | None], outputs: int | None = None, **attributes: Any) -> Case:
        """Attributes that are None, or that the opset lacks, are left out."""
        kept = {
            name: value for name, value in attributes.items() if value is not None and name in self._schema.attributes
        }
        given = list(inputs)
        while given and given[-1] is None:
            given.pop()
        fields = {"op": self.op, "opset": self._opset, "attributes": kept, "inputs": given, "output_count": outputs}
        return Case.model_validate(fields)


def _spelt(option: object) -> str:
    return str(int(option) if isinstance(option, bool) else option)
