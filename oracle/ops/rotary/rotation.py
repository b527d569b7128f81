"""Turns pairs of a head's elements by their angles: the step that rotary embeddings and attention share."""

from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import numpy as np

from opverify.oracle.bounds.estimate import Estimate
from opverify.oracle.generation.generator import CaseGenerator
from opverify.types.dtypes import Array, Shape, round_floats
from opverify.types.tensor import Tensor

_MOST_LISTED_ANGLES = 4096
"""A larger cache holds a recipe, which keeps its case a small file."""


@dataclass(frozen=True)
class Rotation:
    """The first `2 * pairs` elements of a head form pairs, and the rest stay as they are."""

    pairs: int
    is_interleaved: bool
    """Whether a pair is two neighbours. Otherwise its elements lie `pairs` apart."""

    @property
    def places(self) -> tuple[slice, slice]:
        """Where the pairs' first elements lie in a head, and where their second."""
        end = 2 * self.pairs
        if self.is_interleaved:
            return slice(0, end, 2), slice(1, end, 2)
        return slice(0, self.pairs), slice(self.pairs, end)

    def apply(self, x: Estimate, cos: Estimate, sin: Estimate) -> Estimate:
        """The last axis of `x` is a head. That of `cos` and `sin` has the pairs, and their others broadcast to x's."""
        first, second = (x.rearranged(itemgetter((..., place))) for place in self.places)
        new_first, new_second = first * cos - second * sin, first * sin + second * cos
        shape = x.value.shape
        value = self._joined(shape, x.value, new_first.value, new_second.value)
        if not x.precision.tracks_errors:
            return Estimate(x.precision, value)
        overflows = (x.overflows, new_first.overflows, new_second.overflows)
        return Estimate(
            x.precision,
            value,
            self._joined(shape, x.error, new_first.error, new_second.error),
            any(each is not False for each in overflows) and self._joined(shape, *overflows),
        )

    def natural_size(self, x: Array, cos: Array, sin: Array) -> Array:
        """The norm of each result's two terms, which may cancel."""
        first, second = (np.square(x[..., place]) for place in self.places)
        cos, sin = np.square(cos), np.square(sin)
        squares = self._joined(x.shape, 0.0, first * cos + second * sin, first * sin + second * cos)
        return np.asarray(np.sqrt(squares, out=squares))

    def _joined(self, shape: Shape, rest: Any, *turned: Any) -> Array:
        """Heads from the pairs' two elements, with `rest` wherever no pair lies."""
        heads = np.array(np.broadcast_to(rest, shape), order="C")
        for place, part in zip(self.places, turned, strict=True):
            heads[..., place] = part
        return heads


def draw_caches(generator: CaseGenerator, dtype: str, shape: Shape) -> list[Tensor]:
    """A cache of cosines and one of sines. No two angles are alike, so that reading the wrong one shows."""
    random = generator.random()
    if np.prod(shape) <= _MOST_LISTED_ANGLES:
        angles = random.uniform(-np.pi, np.pi, shape)
        return [Tensor.from_numpy(round_floats(function(angles), dtype)) for function in (np.cos, np.sin)]
    recipes = [{"kind": "random", "seed": int(seed), "low": -1, "high": 1} for seed in random.choice(256, 2, False)]
    return [Tensor.model_validate({"dtype": dtype, "shape": shape, "generate": recipe}) for recipe in recipes]
