"""The linear recurrence itself, compiled, with the error and the natural size of every element of the state.

Errors add up in full from token to token, since the roundings of a repeated step can all lean one way, and they fade
as the state does. The delta rule can also shrink them, but not along every direction, so that earns nothing.
"""

from typing import NamedTuple

import numpy as np

from opverify.oracle.compute.jit import compiled
from opverify.types.dtypes import Array

VALUE, ERROR, SIZE = PLANES = (0, 1, 2)
"""The first axis of every result. A size is the largest magnitude that went into a value, decayed like the value."""


class Tokens(NamedTuple):
    """What one head of the state takes from some tokens, in float64. The first axis is the token."""

    sequences: Array
    """The sequence that each belongs to."""
    queries: Array
    """[token, query head, key element]"""
    keys: Array
    values: Array
    decays: Array
    """Factors, one for each key element."""
    decay_errors: Array
    rates: Array
    rate_errors: Array


class Shares(NamedTuple):
    """Relative errors, and one absolute one."""

    ulp: float
    key: float
    retrieval: float
    """Of the sum with which the delta rule reads the state."""
    underflow: float


@compiled
def scan(
    tokens: Tokens,
    retrieves: bool,
    shares: Shares,
    states: Array,
    read: Array,
    deltas: Array,
    slots: Array,
    kept: Array,
) -> None:
    """Updates `states` of [sequence, plane, key element, value element], and fills the others.

    read: [plane, token, query head, value element], where the error and the size are norms over the terms.
    deltas: [plane, token, value element], the factor with which each key is added.
    kept: gets the state after each token whose entry in `slots` is not negative.
    """
    work = np.empty((len(PLANES), tokens.values.shape[1]))
    fed_back = np.zeros(tokens.values.shape[1])
    for token in range(len(tokens.sequences)):
        state, key = states[tokens.sequences[token]], tokens.keys[token]
        _decay(state, tokens.decays[token], tokens.decay_errors[token])
        if retrieves:
            _read(state, key, work)
        else:
            work[:] = 0
        rate = tokens.rates[token]
        for j in range(len(fed_back)):
            value, retrieved = tokens.values[token, j], work[VALUE, j]
            reach = abs(value) + abs(retrieved)
            fed_back[j] = abs(rate) * work[ERROR, j]
            of_retrieval = (shares.retrieval + shares.key) * (abs(retrieved) + work[SIZE, j])
            work[VALUE, j] = rate * (value - retrieved)
            work[ERROR, j] = abs(rate) * (of_retrieval + 2 * shares.ulp * reach) + tokens.rate_errors[token] * reach
            work[SIZE, j] = abs(rate) * reach
            for plane in PLANES:
                deltas[plane, token, j] = work[plane, j] + (fed_back[j] if plane == ERROR else 0)
        _add(state, key, work, fed_back, shares)
        for head in range(tokens.queries.shape[1]):
            _read(state, tokens.queries[token, head], work)
            _copy(work, read[:, token, head])
        if slots[token] >= 0:
            for plane in PLANES:
                _copy(state[plane], kept[slots[token], plane])


@compiled
def _copy(source: Array, target: Array) -> None:
    """Numba takes seconds to compile the assignment of an array to a slice."""
    for row in range(source.shape[0]):
        for column in range(source.shape[1]):
            target[row, column] = source[row, column]


@compiled
def _decay(state: Array, factors: Array, errors: Array) -> None:
    for i in range(len(factors)):
        factor, error = factors[i], errors[i]
        if factor != 1 or error != 0:
            values, carried, sizes = state[VALUE, i], state[ERROR, i], state[SIZE, i]
            for j in range(len(values)):
                values[j] *= factor
                carried[j] = carried[j] * factor + sizes[j] * error
                sizes[j] *= factor


@compiled
def _read(state: Array, vector: Array, result: Array) -> None:
    result[:] = 0
    totals, errors, sizes = result[VALUE], result[ERROR], result[SIZE]
    for i in range(len(vector)):
        factor, values, carried, own_sizes = vector[i], state[VALUE, i], state[ERROR, i], state[SIZE, i]
        for j in range(len(values)):
            totals[j] += factor * values[j]
            errors[j] += (factor * carried[j]) ** 2
            sizes[j] += (factor * own_sizes[j]) ** 2
    for j in range(len(totals)):
        errors[j], sizes[j] = np.sqrt(errors[j]), np.sqrt(sizes[j])


@compiled
def _add(state: Array, key: Array, delta: Array, fed_back: Array, shares: Shares) -> None:
    """`fed_back` is the old error that returns through `delta`. It replaces error, and so counts only if it is more."""
    deltas, errors, reaches = delta[VALUE], delta[ERROR], delta[SIZE]
    for i in range(len(key)):
        factor, values, carried, sizes = key[i], state[VALUE, i], state[ERROR, i], state[SIZE, i]
        for j in range(len(values)):
            values[j] += factor * deltas[j]
            sizes[j] = max(sizes[j], abs(values[j]), abs(factor) * reaches[j])
            added = abs(factor) * (errors[j] + shares.key * reaches[j]) + shares.ulp * sizes[j] + shares.underflow
            carried[j] = max(carried[j], abs(factor) * fed_back[j]) + added
