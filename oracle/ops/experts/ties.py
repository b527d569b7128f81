"""Finds which of the tied experts a candidate has chosen for a token.

The search only proposes a choice that is allowed. The token's whole output is then held to that one choice, so a blend
of tied experts fails, and so does one of them taken twice.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np

from opverify.oracle.bounds.estimate import finite_or_zero
from opverify.types.dtypes import Array

_MOST_NUMBERS = 1 << 21
"""In the outputs of the choices that are tried at once."""
_MOST_SWAPS = 8
_WORST_MISFIT = 1e6
"""Of one element, which is also what a NaN in the place of a number counts for."""


@dataclass(frozen=True)
class Contest:
    """One token. A choice is a row of k positions in `outputs`."""

    outputs: Array
    """[expert, hidden]: of those that are sure to be chosen, and then of the contested ones, best first."""
    sizes: Array
    """[hidden]: the natural size of those outputs."""
    experts: Array
    logits: Array
    """These two are in the order of `outputs`."""
    sure: int
    k: int
    weights: Callable[[Array], Array]
    """Of the experts in each of some choices."""
    actual: Array

    def closest(self, choices: Array) -> Array:
        """The first of the choices that come closest to the candidate's output."""
        batches = np.array_split(choices, math.ceil(len(choices) / self._at_once))
        return np.asarray(choices[np.concatenate([self._misfits(batch) for batch in batches]).argmin()])

    def search(self) -> Array:
        """Tries every choice if there are few. Otherwise it improves on the likeliest, one expert at a time."""
        contested, wanted = np.arange(self.sure, len(self.outputs)), self.k - self.sure
        if math.comb(len(contested), wanted) <= self._at_once:
            return self.closest(self._choices(np.array(list(combinations(contested, wanted)))))
        # The output is a weighted sum of the experts' outputs, so least squares gives weight only to the chosen.
        matrix, target = finite_or_zero(self.outputs / self.sizes).T, finite_or_zero(self.actual / self.sizes)
        shares = np.abs(np.linalg.lstsq(matrix, target)[0][self.sure :])
        choice = self.closest(
            np.vstack([*self._by_number(), self._choices(contested[None, np.argsort(-shares)[:wanted]])])
        )
        for _ in range(_MOST_SWAPS):
            better = self.closest(self._within_one_swap(choice, np.setdiff1d(contested, choice)))
            if np.array_equal(better, choice):
                break
            choice = better
        return choice

    @property
    def _at_once(self) -> int:
        return max(_MOST_NUMBERS // (self.k * self.actual.size + len(self.outputs)), 1)

    def _choices(self, of_contested: Array) -> Array:
        return np.hstack([np.broadcast_to(np.arange(self.sure), (len(of_contested), self.sure)), of_contested])

    def _by_number(self) -> Iterator[Array]:
        """The usual choices: some run of ranks counts as tied, and its first or its last experts win."""
        edges = np.array([0, *np.flatnonzero(self.logits[1:] != self.logits[:-1]) + 1, len(self.logits)])
        for start, end in product(np.unique(edges[edges < self.k].clip(self.sure)), edges[edges >= self.k]):
            tied = start + np.argsort(self.experts[start:end])
            for winners in (tied[::-1], tied):
                yield np.concatenate([np.arange(start), winners[: self.k - start]])

    def _within_one_swap(self, choice: Array, left_out: Array) -> Array:
        swapped = [np.where(choice == member, left_out[:, None], choice) for member in choice[self.sure :]]
        return np.vstack([choice, *swapped])

    def _misfits(self, choices: Array) -> Array:
        mixed = (self.weights(choices)[:, None] @ self.outputs[choices])[:, 0]
        misfits = np.fmin(np.square((mixed - self.actual) / self.sizes), _WORST_MISFIT)
        return np.asarray(np.sum(misfits, 1, where=np.isfinite(mixed) | np.isfinite(self.actual)))
