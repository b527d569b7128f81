"""The keys and values of one head, prepared a stretch at a time.

With what their bounds need they take ten times their own bytes, which is too much where there are few heads.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from opverify.caching import cached_property
from opverify.oracle.bounds.estimate import Estimate, finite_or_zero
from opverify.oracle.bounds.precision import Precision
from opverify.oracle.compute.chunks import as_slice, overlap, runs
from opverify.oracle.compute.shelf import Shelf
from opverify.oracle.ops.attention.description import Attention, Operand
from opverify.oracle.ops.attention.dot_products import SCATTER, Vectors
from opverify.oracle.ops.attention.operands import Operands, Origins
from opverify.types.dtypes import Array, round_floats

_STRETCH_ELEMENTS = 1 << 18


class Values:
    """A stretch of values, [key, channel]."""

    def __init__(self, values: Estimate, leaning: Array | None, dtype: str) -> None:
        """`leaning` has those of the values' errors that may all have one sign."""
        self.leaning = leaning
        self.given = values.value
        self.finite = finite_or_zero(values.value)
        self.estimate = values
        self._dtype = dtype

    @property
    def nbytes(self) -> int:
        """Once all that is cached below has been asked for."""
        copies = (2 if self.estimate.is_exact else 4) if self.estimate.precision.tracks_errors else 1
        return self.given.nbytes * (copies + (self.finite is not self.given) + (self.leaning is not None))

    @cached_property
    def squares(self) -> Array:
        return np.asarray(np.square(self.finite))

    @cached_property
    def error(self) -> Array:
        return finite_or_zero(np.broadcast_to(self.estimate.error, self.given.shape))

    @cached_property
    def has_error(self) -> Array:
        """[key]"""
        return np.asarray(self.error.any(1) | self.rounding.any(1))

    @cached_property
    def rounding(self) -> Array:
        """What keeping them in the tensors' dtype changes. After a bias, that leans the same way for many keys."""
        return finite_or_zero(round_floats(self.finite, self._dtype).astype(np.float64) - self.finite)


@dataclass(frozen=True)
class Summary:
    """What the bounds of a mean need to know about all values of a head. The arrays are [channel]."""

    lost_channels: Array
    """Where a reading lets some value be anything."""
    common_share: Array | None
    """The relative error that every value has, and which equal values would have alike. None if all are exact."""
    lowest: Array
    highest: Array
    """No mean lies outside these two, however wrong its weights are."""
    total_size: Array
    """What an error of 1 in every weight adds up to."""
    likeness: Array
    """How far the values vary with the keys, beyond chance.

    Keys that are alike get like errors, and those add up instead of scattering where the values are alike too.
    """
    has_leaning_key: Array | None
    """This one is [key]."""


class _Covariance:
    """Of the keys with the values. Stretches are merged as in Chan's parallel algorithm, which does not cancel."""

    def __init__(self, key_width: int, value_width: int) -> None:
        self._count = 0
        self._first_key, self._mean_key = np.zeros((2, key_width))
        self._mean_value = np.zeros(value_width)
        self._products = np.zeros((key_width, value_width))
        self._key_squares, self._value_squares = 0.0, np.zeros(value_width)

    def add(self, keys: Array, values: Array) -> None:
        if not len(keys):
            return
        if not self._count:
            self._first_key = keys[0].copy()
        # Equal keys must come out with no deviation at all, and their means may round differently.
        keys = keys - self._first_key
        mean_key, mean_value = keys.mean(0), values.mean(0)
        keys -= mean_key
        self._add_deviations(keys, values - mean_value)
        key_step, value_step = mean_key - self._mean_key, mean_value - self._mean_value
        share = len(keys) / (self._count + len(keys))
        if weight := math.sqrt(self._count * share):
            self._add_deviations(weight * key_step[None], weight * value_step[None])
        self._mean_key += share * key_step
        self._mean_value += share * value_step
        self._count += len(keys)

    def _add_deviations(self, keys: Array, values: Array) -> None:
        self._products += keys.T @ values
        self._key_squares += np.einsum("kc,kc->", keys, keys)
        self._value_squares += np.einsum("kc,kc->c", values, values)

    def likeness(self) -> Array:
        count = max(self._count, 1)
        shared = finite_or_zero(np.linalg.norm(self._products, axis=0) / np.sqrt(self._key_squares))
        chance = np.sqrt(self._value_squares / count)
        return np.asarray(np.maximum(shared - chance, 0) / math.sqrt(count))


class Head:
    """One head of keys and values, of one sequence. Keys are asked for by their positions."""

    def __init__(
        self, attention: Attention, operands: Operands, place: tuple[int, int], positions: range, precision: Precision
    ) -> None:
        """`place` is the sequence and the head."""
        self._attention, self._operands, self._precision = attention, operands, precision
        self._sequence, self._number = place
        self.positions = positions
        width = max(attention.key.new.width, attention.value.new.width)
        self._stretches = [positions[cut] for cut in runs(len(positions), width, _STRETCH_ELEMENTS)]
        # One shelf for both, since two would take room from each other.
        self._shelf: Shelf[Vectors | Values] = Shelf()

    def exists(self, wanted: range) -> Array:
        """False for each key that has no place in the cache."""
        return np.asarray(self._exists[as_slice(wanted, self.positions.start)])

    def keys(self, wanted: range) -> Iterator[Vectors]:
        """The wanted keys in order. There is at least one part, if only an empty one."""
        for stretch, shared in self._overlapping(wanted):
            yield self._keys(stretch)[as_slice(shared, stretch.start)]

    def values(self, wanted: range) -> Iterator[tuple[Values, slice, slice]]:
        """Likewise stretches of values, each with where the wanted ones lie in it, and where they lie in `wanted`."""
        for stretch, shared in self._overlapping(wanted):
            yield self._values(stretch), as_slice(shared, stretch.start), as_slice(shared, wanted.start)

    @cached_property
    def summary(self) -> Summary:
        width = self._attention.output.width
        covariance = _Covariance(self._attention.key.new.width, width)
        lowest, highest, total, squares = np.zeros((4, width))
        is_lost, share, is_exact = np.zeros(width, bool), np.full(width, np.inf), True
        has_leaning_key = np.zeros(len(self.positions), bool)
        for stretch in self._stretches:
            keys, values = self._keys(stretch), self._values(stretch)
            estimate, finite = values.estimate, values.finite
            covariance.add(finite_or_zero(keys.value), finite)
            np.minimum(lowest, finite.min(0, initial=0), out=lowest)
            np.maximum(highest, finite.max(0, initial=0), out=highest)
            total += finite.sum(0)
            squares += values.squares.sum(0)
            if np.any(marks := np.isinf(estimate.error) | estimate.overflows):
                is_lost |= np.broadcast_to(marks, finite.shape).any(0)
            if estimate.is_exact:
                share[finite.any(0)] = 0
            else:
                share, is_exact = (
                    np.fmin(share, np.fmin.reduce(values.error / np.abs(finite), 0, initial=np.inf)),
                    False,
                )
            if keys.leaning is not None:
                has_leaning_key[as_slice(stretch, self.positions.start)] = keys.leaning.any(1)
        return Summary(
            is_lost,
            None if is_exact else finite_or_zero(share),
            lowest,
            highest,
            SCATTER * np.sqrt(squares) + np.abs(total),
            covariance.likeness(),
            has_leaning_key if has_leaning_key.any() else None,
        )

    def _overlapping(self, wanted: range) -> list[tuple[range, range]]:
        """The stretches that hold some of the wanted keys, each with those."""
        pairs = [(each, overlap(each, wanted)) for each in self._stretches]
        return [pair for pair in pairs if pair[1]] or [(self._stretches[0], self._stretches[0][:0])]

    @cached_property
    def _exists(self) -> Array:
        return np.concatenate([each.is_past | each.is_new for each in map(self._origins, self._stretches)])

    def _origins(self, stretch: range) -> Origins:
        return self._operands.origins(self._sequence, np.arange(stretch.start, stretch.stop))

    def _attended(self, operand: Operand, stretch: range) -> tuple[Estimate, Array | None]:
        return self._operands.attended(operand, self._number, self._origins(stretch), self._precision)

    def _keys(self, stretch: range) -> Vectors:
        def prepare() -> Vectors:
            keys, leaning = self._attended(self._attention.key, stretch)
            return replace(Vectors.of(keys), leaning=leaning)

        keys = self._shelf.get(("keys", stretch.start), prepare)
        assert isinstance(keys, Vectors)
        return keys

    def _values(self, stretch: range) -> Values:
        def prepare() -> Values:
            leading = self._attention.value.leading
            values, leaning = self._attended(self._attention.value if leading is None else self._attention.key, stretch)
            if leading is not None:
                values = values.rearranged(lambda part: part[:, :leading].copy())
                leaning = None if leaning is None else leaning[:, :leading]
            return Values(values, leaning, self._operands.dtype)

        values = self._shelf.get(("values", stretch.start), prepare)
        assert isinstance(values, Values)
        return values
