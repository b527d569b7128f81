"""Runs a candidate again on the exact twins of a case whose sums are long enough to hide a dropped term."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from opverify.errors import CandidateError, Unsupported
from opverify.oracle.core.operator import Operator, resolve
from opverify.types.dtypes import Array
from opverify.types.verdict import Finding

_LONGEST_DETAIL = 2000


@dataclass(frozen=True)
class TwinRun:
    number: int
    operator: Operator
    outputs: list[Array]


def run_twins(
    operator: Operator, compute: Callable[[Operator], list[Array]], remarks: list[Finding]
) -> Iterator[TwinRun]:
    """`remarks` gets a warning if some terms stay unchecked."""
    if (twins := operator.twins()) is None:
        return
    for number in range(twins.affordable):
        twin = resolve(twins.twin(number), operator.node.limits)
        try:
            outputs = compute(twin)
        except (Unsupported, CandidateError) as problem:
            remarks.append(_incomplete(f"exact twin {number + 1} did not run: {problem}"))
            return
        yield TwinRun(number, twin, outputs)
    if twins.affordable < twins.needed:
        remarks.append(_incomplete(f"only {twins.affordable} of the {twins.needed:,} exact twins were run"))


def _incomplete(reason: str) -> Finding:
    detail = f"the bound could hide one dropped term, and {reason}"
    return Finding(cause="twins_incomplete", detail=detail[:_LONGEST_DETAIL])
