"""How normalisation kernels go wrong."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from opverify.oracle.bounds.precision import FLOAT32_ROUNDOFF
from opverify.oracle.judging.diagnosis.formula import Explanation, Grouping, Rows, WholeRows, row_sums
from opverify.oracle.judging.diagnosis.miscounts import ObservedSums
from opverify.oracle.judging.diagnosis.operands import input_name, rounded_inputs
from opverify.oracle.judging.diagnosis.scanning import PIECE
from opverify.oracle.judging.diagnosis.summation import (
    FEWEST_FOR_A_FIT,
    Add,
    add_rightly,
    faulty_summations,
    paddings,
    wrong_divisors,
)
from opverify.oracle.judging.diagnosis.trial import Change, Suspect, Trial, broad_suspects_of, suspects_of
from opverify.oracle.ops.normalisations.base import Normalization
from opverify.oracle.ops.normalisations.batch_normalization import BatchNormalization
from opverify.spec.attributes import default_attributes
from opverify.types.dtypes import Array

_USUAL_EPSILONS = (0.0, 1e-12, 1e-6, 1e-5, 1e-3)
_SCALE_PER_CHANNEL_SINCE = 21


@dataclass(frozen=True)
class _Steps:
    """How a kernel arrives at a row's mean and at its spread, which is the variance or the like."""

    is_centred: bool
    takes_root: bool
    mean_divisor: float
    spread_divisor: float
    epsilon: float
    epsilon_after_root: float
    add_values: Add = add_rightly
    add_deviations: Add = add_rightly
    padding: int = 0
    """Zeros after the row whose deviations count too."""


class _Standardised(WholeRows):
    """A row's parameters are its scale and bias, and its mean and variance where those are given."""

    def __init__(self, trial: Trial, op: Normalization) -> None:
        self.op = op
        self.has_given_statistics = isinstance(op, BatchNormalization) and not op.is_training
        shapes = op.parameter_shapes
        if self.has_given_statistics:
            shapes = dict.fromkeys(range(1, 5), shapes[1])
        given = [op.node.input(position).numpy().reshape(shape) for position, shape in shapes.items()]
        neutral_scale_and_bias = [np.ones(()), np.zeros(())]
        super().__init__(trial, Grouping(op.view, op.axes), given + neutral_scale_and_bias[len(given) :])
        divisor = 1 if op.statistic in ("l1", "l2") else self.length
        self.steps = _Steps(
            is_centred=op.statistic == "variance",
            takes_root=op.statistic != "l1",
            mean_divisor=self.length,
            spread_divisor=divisor,
            epsilon=op.epsilon,
            epsilon_after_root=op.epsilon_after_root,
        )

    def elements(self, indices: Array) -> Array:
        return self.op.listed(indices, partial(self._grouping.take, indices=indices))

    def take(self, indices: Array) -> Rows:
        op, rows = self.op, super().take(indices)
        if op.gate_position is not None:
            # A gate acts as a scale of its own for each element.
            gate = self._grouping.take(op.node.input(op.gate_position).numpy().reshape(op.view), indices)
            rows.parameters[0] *= (gate if op.activation == "silu" else 1) / (1 + np.exp(-gate))
        return rows

    @property
    def applies(self) -> bool:
        """An activation of the results hides the statistics from a fit."""
        is_activated = bool(self.op.activation) and self.op.gate_position is None
        return not is_activated and super().applies

    def right(self, rows: Rows) -> Array:
        return self._computed(self.steps, rows)

    def size(self, rows: Rows) -> Array:
        mean, spread = self._statistics(self.steps, rows)
        scale, bias = rows.parameters[:2]
        deviation = np.abs(rows.x - mean) + np.abs(mean)
        if self.steps.is_centred:
            deviation = deviation + np.sqrt(spread)
        return np.asarray(np.abs(scale) * deviation * _factor(self.steps, spread) + np.abs(bias))

    def _computed(self, steps: _Steps, rows: Rows) -> Array:
        mean, spread = self._statistics(steps, rows)
        return _normalised(rows, mean, _factor(steps, spread))

    def _statistics(self, steps: _Steps, rows: Rows) -> tuple[Array, Array]:
        if self.has_given_statistics:
            mean, variance = (each[:, :1] for each in rows.parameters[2:])
            return (mean if steps.is_centred else np.zeros_like(mean)), variance
        seen_mean = seen_spread = np.zeros((len(rows.x), 1))
        if (steps.add_values, steps.add_deviations) != (add_rightly, add_rightly):
            seen_mean, seen_spread = self._observed_statistics(rows)
        mean = np.zeros(1)
        if steps.is_centred:
            mean = steps.add_values(rows.x, seen_mean * self.length) / steps.mean_divisor
        total = steps.add_deviations(self._deviations(rows, mean), seen_spread * steps.spread_divisor)
        return mean, (total + steps.padding * mean**2) / steps.spread_divisor

    def _deviations(self, rows: Rows, mean: Array) -> Array:
        return np.abs(rows.x) if self.op.statistic == "l1" else np.asarray((rows.x - mean) ** 2)

    def _fitted(self, rows: Rows) -> tuple[Array, Array]:
        """The mean and the factor that fit each row best, by least squares."""
        scale, bias = rows.parameters[:2]
        weight = row_sums(scale**2)
        unbiased = rows.actual - bias
        centre = shift = np.zeros((len(rows.x), 1))
        if self.steps.is_centred:
            centre = row_sums(scale**2 * rows.x) / weight
            shift = row_sums(scale * unbiased) / weight
        slopes = (rows.x - centre) * scale
        factor = row_sums(slopes * unbiased) / row_sums(slopes**2)
        return centre - np.where(factor == 0, 0, shift / factor), factor

    def _observed_statistics(self, rows: Rows) -> tuple[Array, Array]:
        """The mean and the spread that the candidate seems to have used."""
        mean, factor = self._fitted(rows)
        root = 1 / factor - self.steps.epsilon_after_root
        return mean, (root**2 if self.steps.takes_root else root) - self.steps.epsilon

    def _explanation(self, cause: str, detail: str, is_fitted: bool = False, **changes: Any) -> Explanation:
        """That the kernel took the right steps but for `changes`."""
        return Explanation(cause, detail, partial(self._computed, replace(self.steps, **changes)), is_fitted)

    def explanations(self) -> Iterator[Explanation]:
        yield from self._epsilon_faults()
        if self.steps.takes_root:
            yield self._explanation("root_missing", "the square root is left out", takes_root=False)
        if self.op.statistic in ("variance", "mean_square"):
            detail = "the mean is not subtracted" if self.steps.is_centred else "the mean is subtracted"
            yield self._explanation("wrong_centring", detail, is_centred=not self.steps.is_centred)
        if self.has_given_statistics:
            return
        yield from self._divisor_faults()
        yield from self._summation_faults()
        if self.steps.is_centred:
            for count, words in paddings(self.length):
                yield self._explanation("padding_leaks", f"zeros count toward the variance: {words}", padding=count)

    def _epsilon_faults(self) -> Iterator[Explanation]:
        steps, default = self.steps, default_attributes(self.op.node.schema).get("epsilon")
        if steps.epsilon:
            detail = "epsilon is added after the square root, not under it"
            yield self._explanation("wrong_epsilon", detail, epsilon=0.0, epsilon_after_root=steps.epsilon)
            yield self._explanation("epsilon_ignored", "computed as if epsilon were not set", epsilon=default)
        elif steps.epsilon_after_root:
            detail = "epsilon is added under the square root, not after it"
            yield self._explanation("wrong_epsilon", detail, epsilon=steps.epsilon_after_root, epsilon_after_root=0.0)
        for epsilon in _USUAL_EPSILONS:
            if np.float32(epsilon) != np.float32(default or 0):
                yield self._explanation(
                    "wrong_epsilon", f"epsilon is {epsilon:g}, not {steps.epsilon:g}", epsilon=epsilon
                )
        spread = self._statistics(steps, self.sample)[1]
        seen = (self._observed_statistics(self.sample)[1] - spread + steps.epsilon)[np.isfinite(spread)]
        if np.unique(spread).size >= FEWEST_FOR_A_FIT and (epsilon := float(np.median(seen))) > 0:
            yield self._explanation(
                "wrong_epsilon", f"epsilon is {epsilon:.3g}, not {steps.epsilon:g}", is_fitted=True, epsilon=epsilon
            )

    def _divisor_faults(self) -> Iterator[Explanation]:
        steps, spread = self.steps, self._statistics(self.steps, self.sample)[1]
        seen = steps.spread_divisor * spread / self._observed_statistics(self.sample)[1]
        for divisor, is_fitted in wrong_divisors(self.length, self.term_shape, seen):
            words = f"divided by {divisor:,}, not {steps.spread_divisor:,}"
            with_divisor = partial(self._explanation, "wrong_divisor", is_fitted=is_fitted, spread_divisor=divisor)
            yield with_divisor(f"the sum of squares is {words}")
            if steps.is_centred:
                yield with_divisor(f"both sums are {words}", mean_divisor=divisor)

    def _summation_faults(self) -> Iterator[Explanation]:
        rows, steps = self.sample, self.steps
        mean, spread = self._observed_statistics(rows)
        # `share` is the relative precision with which a fit over the whole row gives the factor.
        noise = row_sums(self.observed_precision(rows.actual) ** 2) / row_sums((rows.actual - rows.parameters[1]) ** 2)
        share = np.nan_to_num(np.sqrt(noise / self.length), posinf=0) + FLOAT32_ROUNDOFF
        totals = (spread + steps.epsilon) * steps.spread_divisor
        deviations = ObservedSums(self._deviations(rows, mean), spread * steps.spread_divisor, 2 * share * totals)
        yield from self._faults_in(deviations, "the sum of squares", "add_deviations")
        if steps.is_centred:
            values = ObservedSums(rows.x, mean * self.length, share * self.length * (np.sqrt(spread) + np.abs(mean)))
            yield from self._faults_in(values, "the mean", "add_values")
            yield from self._faults_in(
                values.joined(deviations), "the mean and the variance", "add_values", "add_deviations"
            )

    def _faults_in(self, sums: ObservedSums, where: str, *steps: str) -> Iterator[Explanation]:
        for each in faulty_summations(sums, self.term_shape, self.trial.dtype):
            changes: dict[str, Any] = dict.fromkeys(steps, each.add)
            yield each.explaining(partial(self._computed, replace(self.steps, **changes)), where)

    def row_constants(self) -> Iterator[Explanation]:
        factors = self._fitted(self.sample)[1] / _factor(self.steps, self._statistics(self.steps, self.sample)[1])
        if not (self.shows_row_constants and (factors > 0).all()):
            return
        detail = f"each row is scaled by {factors.min():.6g} to {factors.max():.6g} times the right factor"
        yield Explanation("factor_per_row", detail, self._with_fitted_factor)
        if self.steps.is_centred:
            detail = "each row is normalised with a mean and a variance that are not its own"
            yield Explanation("wrong_statistics", detail, lambda rows: _normalised(rows, *self._fitted(rows)), True)

    def _with_fitted_factor(self, rows: Rows) -> Array:
        return _normalised(rows, self._statistics(self.steps, rows)[0], np.nan_to_num(self._fitted(rows)[1]))


def _factor(steps: _Steps, spread: Array) -> Array:
    padded = spread + steps.epsilon
    return np.asarray(1 / ((np.sqrt(padded) if steps.takes_root else padded) + steps.epsilon_after_root))


def _normalised(rows: Rows, mean: Array, factor: Array) -> Array:
    scale, bias = rows.parameters[:2]
    return np.asarray((rows.x - mean) * factor * scale + bias)


def _parameter_changes(op: Normalization) -> Iterator[Change]:
    node = op.node
    given = {position: node.input(position).numpy() for position in op.parameter_shapes}
    if not given:
        return
    scale, *biases = given
    for position, array in given.items():
        name = input_name(node, position)
        neutral = np.ones_like(array) if position == scale else np.zeros_like(array)
        yield Change(f"{name}_ignored", f"computed as if the input {name} were left out", {position: neutral})
    yield Change("scale_plus_one", "the scale is taken as its difference from 1", {scale: given[scale] + 1})
    for bias in biases:
        if given[scale].shape == given[bias].shape:
            yield Change("bias_scaled", "the bias is added before the scale", {bias: given[bias] * given[scale]})
            yield Change("operands_swapped", "scale and bias are swapped", {scale: given[bias], bias: given[scale]})
    misreadings: dict[str, Callable[[Array], Array]] = {
        "give their first element to every output": lambda array: np.full_like(array, array.flat[0])
    }
    if node.op == "GroupNormalization" and node.version >= _SCALE_PER_CHANNEL_SINCE:
        groups, members = op.view[1:3]
        misreadings["are read by group, not by channel"] = lambda array: np.repeat(array[:groups], members)
    for words, misread in misreadings.items():
        changed: dict[str | int, Array] = {position: misread(array) for position, array in given.items()}
        yield Change("wrong_broadcast", f"scale and bias {words}", changed)


@suspects_of(Normalization)
def normalization_suspects(op: Normalization, trial: Trial) -> Iterator[Suspect]:
    if not trial.has_wrong_values:
        return
    if (formula := _Standardised(trial, op)).applies:
        yield from formula.suspects(formula.explanations())
    for change in _parameter_changes(op):
        variant = trial.variant(change.inputs)
        assert isinstance(variant, Normalization)
        # On a large input a change is tried on a sample of rows first.
        if not formula.applies or op.x.size <= PIECE or formula.bears_out(_Standardised(trial, variant)):
            yield trial.suspect_of(change)
    yield from map(trial.suspect_of, rounded_inputs(trial, [0]))


@broad_suspects_of(Normalization)
def normalization_row_suspects(op: Normalization, trial: Trial) -> Iterator[Suspect]:
    if (formula := _Standardised(trial, op)).applies:
        yield from formula.suspects(formula.row_constants())
