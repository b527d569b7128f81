"""How pooling kernels go wrong: as reductions over each window, and in where the windows lie."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from opverify.oracle.judging.diagnosis.formula import Rows, column
from opverify.oracle.judging.diagnosis.trial import Suspect, Trial, suspects_of
from opverify.oracle.ops.reductions.faults.reduce import Reduction
from opverify.oracle.ops.reductions.faults.selections import Selection
from opverify.oracle.ops.windows.average_pool import AveragePool
from opverify.oracle.ops.windows.faults.geometry import tap_positions, window_changes
from opverify.oracle.ops.windows.lp_pool import LpPool
from opverify.oracle.ops.windows.max_pool import MaxPool
from opverify.oracle.ops.windows.pool import Pool
from opverify.types.dtypes import Array


def _windows(trial: Trial, op: Pool, indices: Array) -> Rows:
    image, channel, *outputs = np.unravel_index(indices, op.outputs[0].shape)
    positions, inside = tap_positions(op.slides, outputs, transposed=False)
    x = op.x.numpy()[image[:, None], channel[:, None], *positions].astype(np.float64)
    counts = np.ones(len(indices))
    if isinstance(op, AveragePool):
        for slide, output in zip(op.slides, outputs, strict=True):
            counts *= slide.sizes(slice(0, slide.count), op.counts_padding)[output]
    padded = np.where(inside, x, -np.inf if isinstance(op, MaxPool) else 0)
    return Rows(indices, padded, column(trial.outputs[0], indices), [counts[:, None]])


@suspects_of(Pool)
def pool_suspects(op: Pool, trial: Trial) -> Iterator[Suspect]:
    if not trial.has_wrong_values:
        return
    kernel, take = tuple(each.kernel for each in op.slides), partial(_windows, trial, op)
    if isinstance(op, MaxPool):
        yield from Selection(trial, kernel, take, np.maximum).all_suspects()
    else:
        kind, p = ("Lp", op.p) if isinstance(op, LpPool) else ("Mean", 0)
        formula = Reduction(trial, kernel, take, kind, p)
        if formula.applies:
            yield from formula.suspects(formula.explanations())
    yield from map(trial.suspect_of, window_changes(op))
