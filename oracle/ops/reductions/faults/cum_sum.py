"""How CumSum and CumProd kernels go wrong."""

from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np

from opverify.oracle.core.operator import Operator
from opverify.oracle.judging.diagnosis.formula import Explanation, Grouping, Rows, WholeRows, column
from opverify.oracle.judging.diagnosis.miscounts import WIDTHS
from opverify.oracle.judging.diagnosis.totals import LinearTotal
from opverify.oracle.judging.diagnosis.trial import Suspect, Trial, suspects_of
from opverify.oracle.judging.judge import matches
from opverify.oracle.ops.reductions.cum_sum import CumProd, CumSum
from opverify.types.dtypes import Array


class _Prefixes(LinearTotal):
    """A row holds the terms of one output in the order of the scan, and zeros."""

    def __init__(self, trial: Trial, op: CumSum) -> None:
        self.op, self._lines = op, Grouping(op.x.shape, [op.axis])
        self._direction = -1 if op.reverse else 1
        super().__init__(trial, op.x.size, self._lines.term_shape)

    def take(self, indices: Array) -> Rows:
        op = self.op
        stride = int(np.prod(op.x.shape[op.axis + 1 :]))
        outer, position, inner = np.unravel_index(indices, (op.x.size // self.length // stride, self.length, stride))
        x = self._lines.take(op.x.numpy(), outer * stride + inner)[:, :: self._direction]
        place = (self.length - 1 - position if op.reverse else position)[:, None]
        last_term = place - 1 if op.exclusive else place
        terms = np.where(np.arange(self.length) <= last_term, x, 0)
        return Rows(indices, terms, column(self.trial.outputs[0], indices))

    def weighted(self, weights: Array) -> Operator:
        x = self.op.x.numpy()
        along_axis = weights[:: self._direction].reshape(-1, *[1] * (x.ndim - 1 - self.op.axis))
        return self.trial.variant({0: x * along_axis.astype(x.dtype)})


class _Lines(WholeRows):
    """A row is one whole scan."""

    def __init__(self, trial: Trial, op: CumSum) -> None:
        super().__init__(trial, Grouping(op.x.shape, [op.axis]))
        self._is_exclusive = op.exclusive
        self._direction = -1 if op.reverse else 1

    def right(self, rows: Rows) -> Array:
        return self._scanned(rows.x, np.zeros(self.length, int))

    def size(self, rows: Rows) -> Array:
        """A scan may round at the size of any total in its line."""
        return np.asarray(np.abs(self.right(rows)).max(1, keepdims=True))

    def _scanned(self, x: Array, firsts: Array) -> Array:
        """Each total starts at its entry of `firsts`, both counted in the order of the scan."""
        before = np.cumsum(np.pad(x[:, :: self._direction], [(0, 0), (1, 0)]), 1)
        totals = before[:, :-1] if self._is_exclusive else before[:, 1:]
        return np.asarray((totals - before[:, firsts])[:, :: self._direction])

    def carry_faults(self) -> Iterator[Explanation]:
        widths = [each for each in WIDTHS if each < self.length]
        # An exclusive scan may also be an inclusive one of the input moved up by one, which moves the blocks too.
        moves = (0, 1) if self._is_exclusive else (0,)
        for width, moved in product(widths, moves):
            detail = f"the scan starts again from 0 after every {width:,} elements"
            yield Explanation("carry_lost", detail, partial(self._from_block, width, moved, 0))
            detail = f"a block of {width:,} elements is given the total of the one before it, not of all before it"
            yield Explanation("carry_lost", detail, partial(self._from_block, width, moved, 1))

    def _from_block(self, width: int, moved: int, blocks_back: int, rows: Rows) -> Array:
        firsts = (np.arange(self.length) // width - blocks_back) * width - moved
        return self._scanned(rows.x, np.maximum(firsts, 0))


@suspects_of(CumSum)
def cum_sum_suspects(op: CumSum, trial: Trial) -> Iterator[Suspect]:
    if (lines := _Lines(trial, op)).applies:
        yield from lines.suspects(lines.carry_faults())
        yield from _Prefixes(trial, op).summation_suspects()


@suspects_of(CumProd)
def cum_prod_suspects(op: CumProd, trial: Trial) -> Iterator[Suspect]:
    if not trial.has_wrong_values:
        return
    yield trial.suspect("wrong_operator", "the elements are added, not multiplied", op="CumSum")

    def restarts_after(width: int) -> bool:
        def in_blocks(array: Array) -> Array:
            """The whole blocks of each line, in the order of the scan."""
            lines = np.moveaxis(array, op.axis, -1)[..., :: -1 if op.reverse else 1]
            return np.ascontiguousarray(lines[..., : lines.shape[-1] // width * width]).reshape(-1, width)

        alone = trial.variant({"x": in_blocks(op.x.numpy()), "axis": np.array(1)}, reverse=0)
        return matches(alone, [in_blocks(trial.outputs[0])], trial.tolerance)

    for width in WIDTHS:
        if 2 * width <= op.x.shape[op.axis]:
            detail = f"the scan starts again from 1 after every {width:,} elements"
            yield Suspect("carry_lost", detail, partial(restarts_after, width))
