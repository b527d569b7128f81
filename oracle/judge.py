"""Turns a candidate's outputs into a Verdict."""

from collections.abc import Callable, Sequence
from itertools import combinations

import numpy as np

from opverify.dtypes import Array
from opverify.errors import InvalidCase
from opverify.tensor import Tensor, TensorType
from opverify.verdict import Diff, Finding, OutputVerdict, Verdict
from oracle.compare import Comparison, Tolerance
from oracle.operator import Operator
from oracle.readings import READINGS, Reading, parse_readings


def judge(operator: Operator, outputs: Sequence[Array], with_tensors: bool = False) -> Verdict:
    case = operator.node.case
    tolerance = Tolerance.of(case)
    verdict = _against(operator, outputs, tolerance)
    worst = worst_index(verdict)
    if not verdict.ok and (readings := _explaining(operator, lambda o: matches(o, outputs, tolerance, worst))):
        if case.has_taken_a_side and not readings <= parse_readings(case.excused, "excused"):
            verdict.diagnosis = _findings(readings)
        else:
            operator = operator.under(readings)
            verdict = _against(operator, outputs, tolerance)
            verdict.status = "ambiguous"
            verdict.readings = sorted(reading.name for reading in readings)
            verdict.message = "right only if " + "; and ".join(each.meaning for each in sorted(readings))
    if with_tensors:
        for output, answer, actual in zip(verdict.outputs, operator.answers(), outputs, strict=False):
            output.oracle, output.actual = Tensor.from_numpy(answer.rounded()), Tensor.from_numpy(actual)
    return verdict


def audit(operator: Operator) -> Verdict | None:
    """An `error` if what the case itself says about its outputs disagrees with the oracle."""
    case = operator.node.case
    parse_readings(case.excused, "excused")
    for field, claimed in (("declared", case.declared), ("expected", case.expected)):
        if claimed is not None and (problem := _type_mismatch(operator, claimed)):
            return Verdict(status="error", message=f"the case's `{field}` disagrees with the oracle: {problem}")
    if case.expected is None:
        return None
    printed = case.expected_tolerance
    tolerance = Tolerance(printed.atol, printed.rtol, either=True) if printed else Tolerance.of(case)
    expected = [tensor.numpy() for tensor in case.expected]
    if matches(operator, expected, tolerance):
        return None
    message = f"the case's `expected` disagrees with the oracle: {_against(operator, expected, tolerance).message}"
    readings = _explaining(operator, lambda other: matches(other, expected, tolerance))
    if readings:
        message += f"; to take its side, set `readings` to {sorted(reading.name for reading in readings)}"
    return Verdict(status="error", message=message, diagnosis=_findings(readings))


def is_too_weak(operator: Operator, passing: Sequence[Array]) -> bool:
    """Whether zeros would pass as well. A look at the first of the `passing` elements mostly settles it."""
    tolerance = Tolerance.of(operator.node.case)
    atol, rtol = (tolerance.atol, tolerance.rtol) if tolerance else (0.0, 0.0)
    for output in passing:
        first = np.abs(output.ravel()[:256].astype(np.float64))
        if rtol < 1 and not (first * (1 - rtol) <= 2 * atol).all():
            return False
    zeros = [np.zeros(output.shape, output.dtype) for output in passing]
    return any(output.size for output in passing) and matches(operator, zeros, tolerance)


def worst_index(verdict: Verdict) -> list[int]:
    """Where an explanation of a miss is likeliest to fail too."""
    return next((each.diff.worst[0].index for each in verdict.outputs if each.diff and each.diff.mismatches), [])


def matches(
    operator: Operator, outputs: Sequence[Array], tolerance: Tolerance | None, suspect: Sequence[int] = ()
) -> bool:
    if _type_mismatch(operator, [TensorType.of(output) for output in outputs]):
        return False
    pairs = zip(operator.answers(), outputs, strict=True)
    each_fits = all(Comparison(operator.node, answer, output, tolerance).matches(suspect) for answer, output in pairs)
    return each_fits and operator.inconsistency(outputs) is None


def _against(operator: Operator, outputs: Sequence[Array], tolerance: Tolerance | None) -> Verdict:
    if problem := _type_mismatch(operator, [TensorType.of(output) for output in outputs]):
        return Verdict(status="fail", message=problem, outputs=[OutputVerdict() for _ in operator.outputs])
    pairs = zip(operator.answers(), outputs, strict=True)
    diffs = [Comparison(operator.node, answer, output, tolerance).diff() for answer, output in pairs]
    misses = [_describe(position, diff) for position, diff in enumerate(diffs) if diff.mismatches]
    if not misses and (problem := operator.inconsistency(outputs)):
        misses = [problem]
    return Verdict(
        status="fail" if misses else "pass",
        message="; ".join(misses),
        outputs=[OutputVerdict(diff=diff) for diff in diffs],
    )


def _explaining(operator: Operator, fits: Callable[[Operator], bool]) -> frozenset[Reading]:
    """The fewest further readings under which `fits` holds; empty if there are none."""
    node = operator.node
    tried: set[frozenset[Reading]] = {frozenset()}
    # Trying one reading can open another question, so the list is made anew until it stops growing.
    while True:
        questions = [reading for reading in READINGS.values() if reading in node.open_questions - node.readings]
        subsets = (frozenset(some) for size in range(len(questions) + 1) for some in combinations(questions, size))
        untried = [readings for readings in subsets if readings not in tried]
        if not untried:
            return frozenset()
        for readings in untried:
            tried.add(readings)
            try:
                if fits(operator.under(readings)):
                    return readings
            except InvalidCase:
                continue


def _type_mismatch(operator: Operator, given: Sequence[TensorType]) -> str | None:
    if len(given) != len(operator.outputs):
        return f"there are {len(given)} outputs, but {operator.node.op} has {len(operator.outputs)} here"
    for position, (actual, right) in enumerate(zip(given, operator.outputs, strict=True)):
        if (actual.dtype, actual.shape) != (right.dtype, right.shape):
            wrong = "shape" if actual.dtype == right.dtype else "dtype"
            return f"output {position} has the wrong {wrong}: {actual}, should be {right}"
    return None


def _describe(position: int, diff: Diff) -> str:
    worst = diff.worst[0]
    actual, right = (f"{n:.9g}" if isinstance(n, float) else str(n) for n in (worst.actual, worst.oracle))
    return (
        f"{diff.mismatches:,} of {diff.elements:,} elements of output {position} are wrong; "
        f"at {worst.index}: {actual}, should be {right} (allowed error {worst.allowed:.2g})"
    )


def _findings(readings: frozenset[Reading]) -> list[Finding]:
    return [Finding(cause=reading.name, detail=reading.meaning) for reading in sorted(readings)]
