"""Repeats a cell's step along a sequence, and bounds the errors that the steps hand on.

A worst case that is carried through hundreds of steps grows until anything passes. So each step gets the bound of its
formula on exact states, and what becomes of those errors is measured: copies of the recurrence are run in which every
step is pushed off by its whole bound, at random or always one way.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from opverify.oracle.bounds.estimate import Estimate, finite_or_zero
from opverify.oracle.bounds.precision import Precision
from opverify.oracle.ops.recurrences.carried import limited
from opverify.oracle.ops.recurrences.cells.steps import Cell, States
from opverify.types.dtypes import Array

_SCATTERED_COPIES = 6
_COPIES = _SCATTERED_COPIES + 2
"""One more is always pushed up, and one toward zero."""
_MARGIN = 2
"""A factor on how far the furthest copy strays."""
_Step = Callable[[int, Sequence[Array]], list[Array]]
"""From the number of a step and the states before it, the states after it."""


class Unrolling:
    """One direction of a node, advanced by a stretch of steps at a time. Arrays end in [batch, feature]."""

    def __init__(self, precision: Precision, cell: Cell, initial: Sequence[Array]) -> None:
        self._precision, self._quick = precision, precision.tracking(False)
        self._cell = cell
        self._states = [each.astype(np.float64) for each in initial]
        self._copies = [np.broadcast_to(each, (_COPIES, *each.shape)) for each in self._states]
        self._has_overflowed = np.zeros((1, len(initial[0]), 1), bool)
        self._random = np.random.default_rng(0)

    def advance(self, x: Estimate, goes_on: Array, followed: Array | None = None) -> States:
        """The states after each step. `goes_on` marks the items of the batch for which a step is not the last.

        With `followed`, the candidate's hidden state after each step, the next step starts from that.
        """
        from_input = self._cell.w(x)
        if followed is None:
            return self._run_freely(from_input, goes_on)
        h = np.concatenate([self._states[0][None], np.where(goes_on, followed, 0)])
        self._states[0] = h[-1]
        return self._run_from(self._cell.mix(from_input, self._stored(h[:-1])))

    def _run_freely(self, from_input: Estimate, goes_on: Array) -> States:
        def step(number: int, states: Sequence[Array]) -> list[Array]:
            h, *others = (Estimate(self._quick, each) for each in states)
            mixed = self._cell.mix(Estimate(self._quick, from_input.value[number]), h)
            return [each.value for each in self._cell.finish(mixed, others)]

        before, after = [], []
        for number, is_going_on in enumerate(goes_on):
            before.append(self._states)
            after.append(step(number, self._states))
            self._states = [np.where(is_going_on, each, 0) for each in after[-1]]
        values = [np.stack(each) for each in zip(*after, strict=True)]
        if not self._precision.tracks_errors:
            return [Estimate(self._precision, each) for each in values]
        h, *others = (Estimate.read(self._precision, np.stack(each)) for each in zip(*before, strict=True))
        own = self._cell.finish(self._cell.mix(from_input, h), others)
        # BLAS rounds the product for all steps at once in another way, and values must not depend on their bounds.
        own = [replace(each, value=value) for each, value in zip(own, values, strict=True)]
        return self._with_carried(own, step, goes_on)

    def _run_from(self, mixed: Estimate) -> States:
        """Where every h is known, only LSTM's cell state is still handed on."""
        if len(self._states) == 1:
            return self._cell.finish(mixed, [])

        def step(number: int, states: Sequence[Array]) -> list[Array]:
            others = [Estimate(self._quick, each) for each in states[1:]]
            return [each.value for each in self._cell.finish(Estimate(self._quick, mixed.value[number]), others)]

        before = []
        for number in range(len(mixed.value)):
            before.append(self._states[1:])
            self._states[1:] = step(number, self._states)[1:]
        others = [Estimate.read(self._precision, np.stack(each)) for each in zip(*before, strict=True)]
        return self._with_carried(self._cell.finish(mixed, others), step, np.ones(len(mixed.value), bool))

    def _stored(self, h: Array) -> Estimate:
        """A state that was read from an output. The candidate may have kept more of its digits."""
        share = self._precision.ulp if self._precision.is_short else self._precision.roundoff
        return Estimate.read(self._precision, h).off_by(lambda: share * finite_or_zero(np.abs(h)))

    def _with_carried(self, own: States, step: _Step, goes_on: Array) -> States:
        """Adds what earlier steps hand on to `own`, which holds the errors of each step alone."""
        errors = [np.broadcast_to(each.error, each.value.shape) for each in own]
        pushes = [self._pushes(each.value, error) for each, error in zip(own, errors, strict=True)]
        strayed = [np.empty(each.shape) for each in errors]
        for number, is_going_on in enumerate(goes_on):
            self._copies = step(number, self._copies)
            for state, copies in enumerate(self._copies):
                strayed[state][number] = np.abs(copies - own[state].value[number]).max(0)
                self._copies[state] = np.where(is_going_on, copies + pushes[state][number], 0)

        overflows = self._spoiled(own)
        results = []
        for each, error, distance in zip(own, errors, strayed, strict=True):
            magnitude = finite_or_zero(np.abs(each.value))
            size = np.maximum(magnitude, np.sqrt(np.mean(np.square(magnitude), -1, keepdims=True)))
            # A copy that is no longer finite says nothing, and a value that is not finite gets no error.
            distance = np.where(np.isfinite(each.value), np.nan_to_num(distance, nan=np.inf), 0)
            carried = limited(self._precision, _MARGIN * distance, size, floor=_MARGIN * finite_or_zero(error))
            results.append(replace(each, error=error + carried, overflows=overflows))
        return results

    def _pushes(self, value: Array, error: Array) -> Array:
        """With the axes [step, copy, batch, feature]."""
        steps, *shape = value.shape
        signs = np.ones((steps, _COPIES, *shape), np.int8)
        signs[:, :_SCATTERED_COPIES] -= 2 * self._random.integers(0, 2, (steps, _SCATTERED_COPIES, *shape), np.int8)
        signs[:, -1] = np.where(value > 0, -1, 1)
        return np.asarray(signs * finite_or_zero(error)[:, None])

    def _spoiled(self, own: States) -> Array | bool:
        """An overflow that a reading allows may reach all later states of its item of the batch."""
        marks = np.repeat(self._has_overflowed, len(own[0].value), 0)
        for each in own:
            marks |= np.broadcast_to(each.overflows, each.value.shape).any(-1, keepdims=True)
        marks = np.logical_or.accumulate(marks)
        self._has_overflowed = marks[-1:]
        return marks if marks.any() else False
