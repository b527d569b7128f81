"""How reduction kernels go wrong."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from opverify.oracle.judging.diagnosis.formula import Explanation, Grouping, Rows, column, row_sums
from opverify.oracle.judging.diagnosis.miscounts import MARGIN_BITS
from opverify.oracle.judging.diagnosis.operands import rounded_inputs
from opverify.oracle.judging.diagnosis.summation import faulty_summations, paddings, wrong_divisors
from opverify.oracle.judging.diagnosis.totals import Total
from opverify.oracle.judging.diagnosis.trial import Suspect, Trial, suspects_of
from opverify.oracle.ops.reductions.faults.selections import Selection
from opverify.oracle.ops.reductions.global_max_pool import GlobalMaxPool
from opverify.oracle.ops.reductions.reduce import Reduce
from opverify.types.dtypes import Array, Shape

_POWERS = {"L1": 1, "L2": 2, "SumSquare": 2}
_SELECTIONS: dict[str, np.ufunc] = {"Max": np.maximum, "Min": np.minimum, "Prod": np.multiply}
_SIBLINGS = {
    "ReduceL1": ["ReduceSum"],
    "ReduceL2": ["ReduceSumSquare", "ReduceL1"],
    "ReduceSumSquare": ["ReduceL2", "ReduceSum"],
    "ReduceLogSum": ["ReduceSum"],
    "ReduceLogSumExp": ["ReduceMax"],
    "ReduceSum": ["ReduceMean"],
    "ReduceMax": ["ReduceMin"],
    "ReduceMin": ["ReduceMax"],
}


class Reduction(Total):
    """`kind` is that of a Reduce operator, or Lp. A row's one parameter is the count that a mean divides by."""

    def __init__(self, trial: Trial, shape: Shape, take: Callable[[Array], Rows], kind: str, p: int = 0) -> None:
        super().__init__(trial, trial.operator.outputs[0].size, shape)
        self._take, self.kind, self.power = take, kind, _POWERS.get(kind, p)

    def take(self, indices: Array) -> Rows:
        return self._take(indices)

    def terms(self, rows: Rows) -> Array:
        if self.kind == "LogSumExp":
            return np.asarray(np.exp(rows.x - _peak(rows)))
        return np.abs(rows.x) ** self.power if self.power else rows.x

    def finish(self, rows: Rows, totals: Array) -> Array:
        match self.kind:
            case "Mean":
                return np.asarray(totals / rows.parameters[0])
            case "L2" | "Lp":
                return np.asarray(totals ** (1 / self.power))
            case "LogSum":
                return np.asarray(np.log(totals))
            case "LogSumExp":
                return np.asarray(np.log(totals) + _peak(rows))
        return totals

    def undo(self, rows: Rows, results: Array) -> Array:
        match self.kind:
            case "Mean":
                return np.asarray(results * rows.parameters[0])
            case "L2" | "Lp":
                return results**self.power
            case "LogSum":
                return np.asarray(np.exp(results))
            case "LogSumExp":
                return np.asarray(np.exp(results - _peak(rows)))
        return results

    def explanations(self) -> Iterator[Explanation]:
        yield from map(self.explanation, faulty_summations(self.sums, self.term_shape, self.trial.dtype))
        if self.kind == "Mean":
            seen = row_sums(self.sample.x) / self.sample.actual
            for divisor, is_fitted in wrong_divisors(self.length, self.term_shape, seen):
                # Dividing by a window's full size is `wrong_count_include_pad`, unless ceil_mode makes it overhang.
                if divisor == self.length and not self.trial.node.attributes.get("ceil_mode"):
                    continue
                detail = f"the sum is divided by {divisor:,}, not by the number of its terms"
                yield Explanation("wrong_divisor", detail, partial(_divided_by, divisor), is_fitted)
        if self.kind == "LogSumExp":
            for count, words in paddings(self.length):
                yield Explanation("padding_leaks", f"zeros count too: {words}", partial(self._with_zeros, count))

    def overruns(self) -> Iterator[Explanation]:
        """Reads into the next row. What follows the last row is unknown, so other rows must show the fault."""
        has_others = np.count_nonzero(self.sample.indices < self.count - 1) > 1
        if has_others and self.sums.telling().known_bits >= MARGIN_BITS:
            for count, words in [(1, "one"), *paddings(self.length)]:
                if count <= self.length:
                    detail = f"elements of the next row count too: {words}"
                    yield Explanation("reads_next_row", detail, partial(self._reading_on, count))

    def _with_zeros(self, count: int, rows: Rows) -> Array:
        return self.right(replace(rows, x=np.pad(rows.x, [(0, 0), (0, count)])))

    def _reading_on(self, count: int, rows: Rows) -> Array:
        following = self.take(np.minimum(rows.indices + 1, self.count - 1)).x[:, :count]
        results = self.right(replace(rows, x=np.concatenate([rows.x, following], 1)))
        return np.where(rows.indices[:, None] == self.count - 1, rows.actual, results)


def _peak(rows: Rows) -> Array:
    return np.asarray(np.nan_to_num(rows.x.max(1, keepdims=True), posinf=0, neginf=0))


def _divided_by(divisor: int, rows: Rows) -> Array:
    return row_sums(rows.x) / divisor


def _groups(trial: Trial, grouping: Grouping, indices: Array) -> Rows:
    x = grouping.take(trial.node.input(0).numpy(), indices)
    return Rows(indices, x, column(trial.outputs[0], indices), [np.full((len(x), 1), x.shape[1])])


@suspects_of(Reduce)
def reduce_suspects(op: Reduce, trial: Trial) -> Iterator[Suspect]:
    grouping = Grouping(op.x.shape, op.axes)
    take = partial(_groups, trial, grouping)
    if op.kind in _SELECTIONS:
        yield from Selection(trial, grouping.term_shape, take, _SELECTIONS[op.kind]).all_suspects()
    elif (formula := Reduction(trial, grouping.term_shape, take, op.kind, op.p)).applies:
        yield from formula.suspects([*formula.explanations(), *formula.overruns()])
        yield from map(trial.suspect_of, rounded_inputs(trial, [0]))
    # Over a single element most reductions are the same.
    if op.x.size > op.outputs[0].size:
        for sibling in _SIBLINGS.get(op.node.op, []):
            yield trial.suspect("wrong_operator", f"this is {sibling}", op=sibling)


@suspects_of(GlobalMaxPool)
def plane_suspects(op: GlobalMaxPool, trial: Trial) -> Iterator[Suspect]:
    grouping = Grouping(op.x.shape, range(2, len(op.x.shape)))
    return Selection(trial, grouping.term_shape, partial(_groups, trial, grouping), np.maximum).all_suspects()
