"""Draws the parts of a test case from a stream of integers. Smaller integers give simpler cases."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from opverify.errors import OpverifyError
from opverify.oracle.generation.lengths import LONGEST_AXIS, SHORTEST_LONG_AXIS, draw_length
from opverify.oracle.generation.patterns import all_patterns, make_tensor, patterns_for
from opverify.spec.schemas import allowed_dtypes, find_schema, newest_opset, versions
from opverify.types.case import Case
from opverify.types.dtypes import NUMPY_DTYPES, STANDARD_DTYPES, Array, Shape
from opverify.types.tensor import Tensor

Option = TypeVar("Option")
SIZES = ("small", "medium", "model", "large")

# In a tuple of options the simplest comes first, and repeating an option makes it likelier.
_SMALL_ELEMENTS = (4, 8, 16, 32, 64, 128, 300, 600, 600, 600)
"""The most elements that a shape of a small case may have."""
_SHORT_LENGTHS = (1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 9, 12, 14, 16, 17, 28)
_RANKS = (0, 1, 2, 2, 3, 3, 4, 4, 4, 4, 4, 4, 4, 5, 5, 6, 8)
_MEDIUM_LENGTHS = (31, 63, 255, 1023, 2047, 4095)
"""Just short of a subgroup, a workgroup, float16's last exact integer and the like. Up to _MEDIUM_EXTRA is added."""
_MEDIUM_EXTRA = 70
LARGE_ELEMENTS = (65536 * 64, 65536 * 256, 65536 * 64)
"""Just past 65,535 workgroups of 64 and of 256 invocations."""
_MODEL_ELEMENTS = 1 << 17
"""The size that a model's shape aims at: the longer its long axis, the fewer rows it gets."""
_FEWEST_MODEL_ROWS = 2
_MOST_ROWS = 64
_LARGEST_SEED = 255


class Excluded(OpverifyError):
    """The restrictions rule out what has been drawn so far."""


def int64s(values: Sequence[int]) -> Array:
    return np.array(values, np.int64)


class CaseGenerator:
    """What an operator's `draw` builds its case with. Every choice comes from `integer(low, high)`, ends included.

    Some choices have a name, such as "dtype". `only` maps such names to the values that are allowed.
    `size` is one of SIZES, and `turn` counts the earlier cases of that size in a hunt.
    `fixed_lengths` overrides drawn lengths; its keys are positions in `lengths`.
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
        self.op = op
        self.integer = integer
        self.size = size
        self.offered: dict[str, set[str]] = {}
        """For each named choice met so far, the values that it could have taken."""
        self.picked: set[tuple[str, str]] = set()
        """The named choices made so far, each with its value."""
        self.lengths: list[int] = []
        """The lengths drawn so far. Any of them can be changed, and the case stays valid."""
        self.prefers_noise = False
        """Set for a case so costly that few like it are run. Constant or non-finite data could hide its fault."""
        self._only = only or {}
        self._turn = turn
        self._fixed_lengths = fixed_lengths or {}
        self._long_axes: dict[int, int] = {}
        """For each rank, the axis that is long at model size."""
        self._first_pattern: str | None = None
        # Drawn first and once, so that lowering one integer shrinks the whole case.
        self._most_elements = self.pick(_SMALL_ELEMENTS)
        self._schema = find_schema(op, None)

    def pick(self, options: Sequence[Option], name: str | None = None) -> Option:
        """One of `options`. List the simplest first, and repeat those that should be likelier."""
        if name is not None:
            self.offered.setdefault(name, set()).update(map(_as_text, options))
            if name in self._only:
                options = [option for option in options if _as_text(option) in self._only[name]]
        if not options:
            raise Excluded(f"no value of {name} is allowed here")
        option = options[self.integer(0, len(options) - 1)]
        if name is not None:
            self.picked.add((name, _as_text(option)))
        return option

    def in_turn(self, options: Sequence[Option]) -> Option:
        """As `pick`, but a hunt cycles through the options, so that it reaches each of them early whatever its seed."""
        return self.pick(options) if self._turn is None else options[self._turn % len(options)]

    @property
    def is_big(self) -> bool:
        """Whether the case is too big to afford an output many times the size of its input."""
        return self.size in ("model", "large")

    def is_restricted(self, name: str) -> bool:
        return name in self._only

    def flag(self, name: str | None = None, one_in: int = 2) -> bool:
        return self.pick([False] * (one_in - 1) + [True], name)

    def random(self) -> np.random.Generator:
        """A source of bulk data, which is not worth shrinking element by element."""
        return np.random.default_rng(self._seed())

    def _seed(self) -> int:
        return self.integer(0, _LARGEST_SEED)

    def opset(self, since: int = 7) -> int:
        """Settles the opset, which `has`, `dtype` and `case` then follow. Returns the definition's version."""
        oldest = min(since, newest_opset(self.op))
        newest_first = sorted({max(version, oldest) for version in versions()[self.op]}, reverse=True)
        recent, older = newest_first[:2], newest_first[2:]
        self._opset = self.pick(recent * len(newest_first) + older, "opset")
        self._schema = find_schema(self.op, self._opset)
        return int(self._schema.since_version)

    def has(self, name: str) -> bool:
        """Whether the operator has this attribute or input at the opset drawn."""
        return name in self._schema.attributes or any(formal.name == name for formal in self._schema.inputs)

    def dtype(self, position: int = 0, among: Collection[str] = STANDARD_DTYPES, name: str | None = None) -> str:
        """A dtype for the input at `position`, mostly a usual one. The first input's choice is always named "dtype".

        The compact dtypes are drawn only if they are in `among`.
        """
        allowed = allowed_dtypes(self._schema, self._schema.inputs[position].type_str)
        if self.size == "model":
            usual = ["float32", "float16"] * (2 * len(allowed))
        else:
            usual = ["float32"] * (len(allowed) + 2) + ["float16"] * (len(allowed) // 4 + 1)
        options = [each for each in [*usual, *NUMPY_DTYPES] if each in allowed and each in among]
        return self.pick(options, "dtype" if position == 0 else name)

    def output_dtype(self, name: str = "dtype", among: Collection[str] = STANDARD_DTYPES) -> str:
        allowed = allowed_dtypes(self._schema, self._schema.outputs[0].type_str)
        options = [each for each in ["float32", "int64", *NUMPY_DTYPES] if each in allowed and each in among]
        return self.pick(options, name)

    def rank(self, lowest: int, highest: int = 8) -> int:
        return self.pick([rank for rank in _RANKS if lowest <= rank <= highest], "rank")

    def length(self, drawn: int) -> int:
        """Records a drawn length and returns it, unless a shrinker or a kernel's conditions have fixed another."""
        self.lengths.append(self._fixed_lengths.get(len(self.lengths), drawn))
        return self.lengths[-1]

    def model_length(self, low: int = SHORTEST_LONG_AXIS, high: int = LONGEST_AXIS) -> int:
        """A long axis: either of a length that models have, or of any length."""
        return draw_length(self.integer, low, high, is_round=self.flag())

    def shape(self, rank: int, filled: Collection[int] = (), size: str | None = None) -> Shape:
        """A shape with odd lengths, ones and vector tails. Now and then an axis that is not in `filled` is empty."""
        size = size or self.size
        if rank == 0:
            return ()
        match size:
            case "small":
                shape = self._short_lengths(rank, self._most_elements)
            case "medium":
                shape = self._medium_shape(rank)
            case "model":
                shape = self._model_shape(rank, filled)
            case _:
                shape = self._large_shape(rank)
        # The last axis is recorded first, so that its position in `lengths` does not depend on the rank.
        for axis in reversed(range(rank)):
            shape[axis] = self.length(shape[axis])
        may_be_empty = [axis for axis in range(rank) if axis not in filled]
        if may_be_empty and size == "small" and self.flag("empty", one_in=25):
            shape[self.pick(may_be_empty)] = 0
        return tuple(shape)

    def _short_lengths(self, rank: int, most_elements: int) -> list[int]:
        shape = [self.pick(_SHORT_LENGTHS) for _ in range(rank)]
        while math.prod(shape) > most_elements:
            # Halve a long axis. Outer axes weigh more, but not so much that only the last stays long.
            weights = [(length - 1) * (rank + 1 - axis) for axis, length in enumerate(shape)]
            shape[weights.index(max(weights))] //= 2
        return shape

    def _medium_shape(self, rank: int) -> list[int]:
        """Short axes, and one of a length near a boundary that matters to kernels."""
        shape = self._short_lengths(rank, min(self._most_elements, _MOST_ROWS))
        length = self.pick(_MEDIUM_LENGTHS) + self.integer(0, _MEDIUM_EXTRA)
        from_last = self.pick([0, *range(rank)])
        shape[rank - 1 - from_last] = length
        return shape

    def _large_shape(self, rank: int) -> list[int]:
        """One or two axes grow until the shape holds a little more than one of LARGE_ELEMENTS."""
        shape = self._short_lengths(rank, min(self._most_elements, _MOST_ROWS))
        grown = {self._any_axis(rank), self._any_axis(rank)}
        others = math.prod(length for axis, length in enumerate(shape) if axis not in grown)
        length = math.ceil((self.in_turn(LARGE_ELEMENTS) / others) ** (1 / len(grown))) + self.integer(1, 3)
        return [length if axis in grown else short for axis, short in enumerate(shape)]

    def _model_shape(self, rank: int, filled: Collection[int]) -> list[int]:
        """A few rows of one long axis, or of an image's plane if the last two axes are both worked on."""
        length = self.model_length()
        rows = min(max(_MODEL_ELEMENTS // length, _FEWEST_MODEL_ROWS), _MOST_ROWS, self._most_elements)
        may_be_image = rank > 2 and rank not in self._long_axes and {rank - 2, rank - 1} <= set(filled)
        if may_be_image and self.flag():
            height = math.isqrt(length)
            return [*self._short_lengths(rank - 2, rows), height, length // height]
        shape = self._short_lengths(rank - 1, rows)
        shape.insert(self._long_axis(rank, filled), length)
        return shape

    def _long_axis(self, rank: int, among: Collection[int] = ()) -> int:
        """The long axis at model size: mostly the last. Whichever of `shape`, `axis` and `axes` asks first draws it."""
        if rank not in self._long_axes:
            axes = sorted(among or range(rank), reverse=True)
            self._long_axes[rank] = self.pick(axes[:1] * len(axes) + axes)
        return self._long_axes[rank]

    def _takes_long_axis(self) -> bool:
        return self.size == "model" and not self.flag(one_in=10)

    def _any_axis(self, rank: int) -> int:
        """Counted from the end, so that shrinking leads to the last axis."""
        return rank - 1 - self.integer(0, rank - 1)

    def _sometimes_negative(self, axis: int, rank: int) -> int:
        return axis - rank if self.flag(one_in=3) else axis

    def axis(self, rank: int, negative: bool = True) -> int:
        """An axis to work on. With `negative` it may be written as counted from the end."""
        axis = self._long_axis(rank) if self._takes_long_axis() else self._any_axis(rank)
        return self._sometimes_negative(axis, rank) if negative else axis

    def axes(self, rank: int, negative: bool = True) -> list[int]:
        """At least one axis, without repeats, in any order."""
        unused = list(reversed(range(rank)))
        axes: list[int] = []
        for _ in range(self.integer(1, rank)):
            is_long = not axes and self._takes_long_axis()
            axis = self._long_axis(rank) if is_long else self.pick(unused)
            unused.remove(axis)
            axes.append(self._sometimes_negative(axis, rank) if negative else axis)
        return axes

    def tensor(self, dtype: str, shape: Sequence[int], among: Collection[str] | None = None, terms: int = 1) -> Tensor:
        """Data in one of the patterns of patterns.py, or in one of those in `among`.

        For weights, `terms` is the length of the sums that they go into.
        """
        pattern = self._pattern(dtype, [each for each in all_patterns(dtype) if among is None or each in among])
        self._first_pattern = self._first_pattern or pattern
        return make_tensor(pattern, dtype, tuple(shape), self._seed(), terms if self.size == "model" else 1)

    def _pattern(self, dtype: str, possible: list[str]) -> str:
        if self.is_restricted("values"):
            # A scale or a bias may allow none of the patterns asked for. That must not exclude the whole case.
            is_exempt = possible != all_patterns(dtype) and set(possible).isdisjoint(self._only["values"])
            return self.pick(possible, None if is_exempt else "values")
        self.offered.setdefault("values", set()).update(possible)
        by_default = ("random",) if self.prefers_noise else patterns_for(dtype, self.size)
        usual = [each for each in by_default if each in possible] or possible
        if self.size == "model" and self._first_pattern in usual:
            # Favour the first tensor's pattern: only then do products share a sign, or spikes meet spikes.
            usual = usual + [self._first_pattern] * len(usual)
        return self.pick(usual, "values")

    def in_order(self, named: Mapping[str, Tensor | Array | None]) -> list[Tensor | Array | None]:
        """Inputs by their names in the schema, as the list that `case` takes."""
        return [named.get(formal.name) for formal in self._schema.inputs]

    def case(
        self, inputs: Sequence[Tensor | Array | None], outputs: int | list[str] | None = None, **attributes: Any
    ) -> Case:
        """The finished case, with `outputs` counted or named. Attributes that are None, or that the opset lacks, go."""
        kept = {
            name: value for name, value in attributes.items() if value is not None and name in self._schema.attributes
        }
        given = list(inputs)
        while given and given[-1] is None:
            given.pop()
        fields = {"op": self.op, "opset": self._opset, "attributes": kept, "inputs": given}
        return Case.model_validate(fields | {"output_names" if isinstance(outputs, list) else "output_count": outputs})


def _as_text(option: object) -> str:
    """An option as a user writes it in a restriction, where flags are 0 and 1."""
    return str(int(option) if isinstance(option, bool) else option)
