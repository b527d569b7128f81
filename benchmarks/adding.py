"""Honest ways to add up a sum, in the orders and roundings that kernels use, and the data that make them lean."""

from collections.abc import Callable

import numpy as np

from opverify.oracle.compute.jit import compiled
from opverify.types.dtypes import Array, Shape, float_info

ROUNDINGS = ("nearest", "toward zero", "up", "down")


def _with_large_channels(random: np.random.Generator, shape: Shape) -> Array:
    """About one channel in a hundred is 30 times the others, as in a transformer's activations."""
    is_large = np.arange(shape[-1]) % 97 == 5
    return np.asarray(random.standard_normal(shape) * np.where(is_large, 30, 1))


def _with_one_huge_term(random: np.random.Generator, shape: Shape) -> Array:
    terms = random.uniform(0.5, 1, shape) * 10 ** random.uniform(-8, -5)
    terms[..., random.choice([0, shape[-1] // 3, -1])] = random.uniform(1, 20)
    return np.asarray(terms)


def _cyclic(random: np.random.Generator, shape: Shape) -> Array:
    period = random.choice([2, 3, 4, 7, 16, 101])
    cycles = random.standard_normal((*shape[:-1], period))
    # Half of the time the cycle cancels, so that only a strided order meets large partial sums.
    if random.integers(2):
        cycles -= cycles.mean(-1, keepdims=True)
    return np.asarray(cycles[..., np.arange(shape[-1]) % period])


DATA: dict[str, Callable[[np.random.Generator, Shape], Array]] = {
    "normal": lambda random, shape: random.standard_normal(shape),
    "a few large channels": _with_large_channels,
    "positive": lambda random, shape: random.uniform(0, 1, shape),
    "sorted": lambda random, shape: np.sort(random.standard_normal(shape)),
    "constant": lambda random, shape: np.broadcast_to(random.uniform(0.05, 3, (*shape[:-1], 1)), shape),
    "cyclic": _cyclic,
    "one huge term": _with_one_huge_term,
}
# Each order lists its levels. A level cuts the terms into chains: `lanes` by stride, `blocks` by neighbours.
ORDERS: dict[str, tuple[tuple[str, int], ...]] = {
    "in order": (),
    "backwards": (("reversed", 1),),
    "2 lanes": (("lanes", 2),),
    "3 lanes": (("lanes", 3),),
    "4 lanes": (("lanes", 4),),
    "64 lanes": (("lanes", 64),),
    "blocks of 4": (("blocks", 4),),
    "blocks of 16": (("blocks", 16),),
    "blocks of 100": (("blocks", 100),),
    "blocks of 2048": (("blocks", 2048),),
    "blocks of 4 in 32 lanes": (("blocks", 4), ("lanes", 32)),
    "pairwise": (("blocks", 2),) * 18,
}


def add(terms: Array, order: str, rounding: str, dtype: str = "float32") -> Array:
    """The sums along the last axis, with every partial sum rounded to `dtype`, which must not overflow."""
    rows = terms.reshape(-1, terms.shape[-1]).astype(np.float64)

    def add_chains(cut: Array) -> Array:
        flat = np.ascontiguousarray(cut).reshape(-1, cut.shape[-1])
        return _in_order(flat, float_info(dtype).nmant + 1, ROUNDINGS.index(rounding)).reshape(cut.shape[:-1])

    for kind, width in ORDERS[order]:
        if kind == "reversed":
            rows = rows[:, ::-1]
            continue
        cut = np.pad(rows, [(0, 0), (0, -rows.shape[1] % width)]).reshape(len(rows), -1, width)
        rows = add_chains(cut.mT if kind == "lanes" else cut)
    return add_chains(rows).reshape(terms.shape[:-1]).astype(dtype)


@compiled
def _in_order(rows: Array, digits: int, rounding: int) -> Array:
    """Rounds each partial sum to `digits` binary digits. `rounding` is a position in ROUNDINGS."""
    totals = np.zeros(len(rows))
    for row in range(len(rows)):
        total = 0.0
        for term in rows[row]:
            total += term
            if total != 0:
                step = 2.0 ** (np.floor(np.log2(abs(total))) + 1 - digits)
                steps = total / step
                total = (np.rint(steps), np.trunc(steps), np.ceil(steps), np.floor(steps))[rounding] * step
        totals[row] = total
    return totals
