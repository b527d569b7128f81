"""Draws the parts of a test case from a stream of integers. Smaller integers give simpler cases."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from opverify.case import Case
from opverify.dtypes import NUMPY_DTYPES, Array, Shape
from opverify.errors import OpverifyError
from opverify.schemas import allowed_dtypes, find_schema, versions
from opverify.tensor import Tensor
from oracle.patterns import make_tensor, patterns_for

Option = TypeVar("Option")
SIZES = ("small", "medium", "large")
_SMALL_ELEMENTS = (4, 8, 16, 32, 64, 128, 300, 600, 600, 600)
# Just past a vector, a workgroup, float16's last exact integer, and old lavapipe's loop cap.
_MEDIUM_LENGTHS = (31, 63, 255, 1023, 2047, 4095)
# Just past 65,535 workgroups of 64 and of 256 invocations.
_LARGE_ELEMENTS = (65536 * 64, 65536 * 64, 65536 * 256)


class Excluded(OpverifyError):
    """The restrictions rule out what has been drawn so far."""


def int64s(values: Sequence[int]) -> Array:
    return np.array(values, np.int64)


class Dice:
    """A choice with a name can be restricted through `only`, which maps names to the values allowed."""

    def __init__(
        self,
        op: str,
        integer: Callable[[int, int], int],
        only: Mapping[str, Collection[str]] | None = None,
        size: str = "small",
    ) -> None:
        self.op, self.integer, self._only = op, integer, only or {}
        self.offered: dict[str, set[str]] = {}
        """The named choices met so far, and their values."""
        self.picked: set[tuple[str, str]] = set()
        self.size = size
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
        allowed = allowed_dtypes(self.op, self._schema.since_version, self._schema.inputs[position].type_str)
        usual = ["float32"] * (len(allowed) + 2) + ["float16"] * (len(allowed) // 4 + 1)
        options = [each for each in [*usual, *NUMPY_DTYPES] if each in allowed and each in among]
        return self.pick(options, name if position else "dtype")

    def output_dtype(self, name: str = "dtype") -> str:
        allowed = allowed_dtypes(self.op, self._schema.since_version, self._schema.outputs[0].type_str)
        return self.pick([each for each in ["float32", "int64", *NUMPY_DTYPES] if each in allowed], name)

    def rank(self, lowest: int, highest: int = 8) -> int:
        ranks = [*range(5), 2, 3, 4, 4, 4, 4, 4, 4, 5, 5, 6, 8]
        return self.pick([rank for rank in sorted(ranks) if lowest <= rank <= highest], "rank")

    def shape(self, rank: int, filled: Collection[int] = (), size: str | None = None) -> Shape:
        """Odd lengths, ones and vector tails; now and then an empty axis, but none of those in `filled`."""
        size = size or self.size
        shape = [self.pick([1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 9, 12, 14, 16, 17, 28]) for _ in range(rank)]
        while math.prod(shape) > min(self._room, 64 if size != "small" else self._room):
            # The outer axes give way first, but not so far that only the last is left.
            shape[max(range(rank), key=lambda axis: (shape[axis] - 1) * (rank + 1 - axis))] //= 2
        if rank and size == "medium":
            shape[rank - 1 - self.pick([0, *range(rank)])] = self.pick(_MEDIUM_LENGTHS) + self.integer(0, 70)
        elif rank and size == "large":
            grown = {rank - 1 - self.integer(0, rank - 1) for _ in range(2)}
            rest = math.prod(length for axis, length in enumerate(shape) if axis not in grown)
            length = math.ceil((self.pick(_LARGE_ELEMENTS) / rest) ** (1 / len(grown))) + self.integer(1, 3)
            shape = [length if axis in grown else old for axis, old in enumerate(shape)]
        emptiable = [axis for axis in range(rank) if axis not in filled]
        if emptiable and size == "small" and self.flag("empty", one_in=25):
            shape[self.pick(emptiable)] = 0
        return tuple(shape)

    def axis(self, rank: int, negative: bool = True) -> int:
        axis = rank - 1 - self.integer(0, rank - 1)
        return axis - rank if negative and self.flag(one_in=3) else axis

    def axes(self, rank: int, negative: bool = True) -> list[int]:
        """At least one, without repeats, in any order."""
        left, axes = list(range(rank))[::-1], []
        for _ in range(self.integer(1, rank)):
            axis = left.pop(self.integer(0, len(left) - 1))
            axes.append(axis - rank if negative and self.flag(one_in=3) else axis)
        return axes

    def tensor(self, dtype: str, shape: Sequence[int], among: Collection[str] | None = None) -> Tensor:
        """`among` narrows the patterns of `oracle.patterns`."""
        pattern = self.pick([each for each in patterns_for(dtype) if among is None or each in among], "values")
        return make_tensor(pattern, dtype, tuple(shape), self.integer(0, 255))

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
