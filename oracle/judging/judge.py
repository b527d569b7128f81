"""Turns a candidate's outputs into a Verdict."""

from collections.abc import Sequence

import numpy as np

from opverify.oracle.core.operator import Operator
from opverify.oracle.core.readings import FLUSH_SUBNORMALS, parse_readings
from opverify.oracle.judging.compare import Tolerance
from opverify.oracle.judging.leaning import OutputCheck, output_checks
from opverify.oracle.judging.search import Readings, explaining
from opverify.oracle.judging.usability import limited_readings, usability
from opverify.types.dtypes import Array, float_info, is_float
from opverify.types.tensor import Tensor, TensorType
from opverify.types.verdict import Diff, Finding, OutputVerdict, Verdict

WEAK_CASE = Finding(cause="weak_case", detail="an output of zeros would pass this case too")
_FIRST_ELEMENTS = 4096


def judge(operator: Operator, outputs: Sequence[Array], with_tensors: bool = False) -> Verdict:
    tolerance = Tolerance.of(operator.node.case)
    verdict, checks = _against(operator, outputs, tolerance)
    if not verdict.ok:
        worst = worst_index(verdict)
        ruled_out = [FLUSH_SUBNORMALS] if _keeps_subnormals(operator, verdict) else []
        readings = explaining(operator, lambda other: matches(other, outputs, tolerance, worst), ruled_out)
        if readings and _excuses(operator, readings, outputs, verdict):
            operator, relative_error = operator.under(readings), verdict.relative_error
            verdict, checks = _against(operator, outputs, tolerance)
            verdict.status, verdict.relative_error = "ambiguous", relative_error
            verdict.readings = sorted(reading.name for reading in readings)
            verdict.message = f"right only if {_meanings(readings)}"
    elif limited_readings(operator) and not _excuses(operator, frozenset(), outputs, verdict):
        verdict.status = "fail"
    if verdict.ok and _is_weak(operator, checks):
        verdict.warnings.append(WEAK_CASE)
    if with_tensors:
        for output, answer, actual in zip(verdict.outputs, operator.answers(), outputs, strict=False):
            output.oracle, output.actual = Tensor.from_numpy(answer.rounded()), Tensor.from_numpy(actual)
    return verdict


def _excuses(operator: Operator, readings: Readings, outputs: Sequence[Array], verdict: Verdict) -> bool:
    """Whether `readings`, which explain the outputs, may excuse them. If not, `verdict` is given the reason."""
    case, explained = operator.node.case, operator.under(readings)
    found = usability(explained, outputs, Tolerance.of(case))
    verdict.relative_error = found.relative_error
    if found.objection:
        limited = limited_readings(explained)
        flags = " ".join(f"--excuse {reading.name}" for reading in sorted(limited))
        reason = (
            f"WGSL allows this, if {_meanings(readings | limited)}; but the result is unusable: {found.objection}. "
            f"To accept it anyway, use {flags}, or `excused` in the case or in kernel.toml"
        )
        verdict.message = f"{verdict.message}. {reason}" if verdict.message else reason
        verdict.diagnosis = _findings(readings | limited)
    elif case.has_taken_a_side and not readings <= parse_readings(case.excused, "excused"):
        verdict.diagnosis = _findings(readings)
    return not verdict.diagnosis


def _keeps_subnormals(operator: Operator, verdict: Verdict) -> bool:
    """Whether a wrong element is a subnormal number, which arithmetic that flushes them does not give."""
    for output, described in zip(verdict.outputs, operator.outputs, strict=True):
        if output.diff and is_float(described.dtype):
            smallest_normal = float(float_info(described.dtype).smallest_normal)
            if any(each.used > 1 and 0 < abs(each.actual) < smallest_normal for each in output.diff.worst):
                return True
    return False


def _is_weak(operator: Operator, checks: list[OutputCheck]) -> bool:
    """Whether zeros would pass as well, within the very bounds that the outputs passed."""
    filled = [check for check in checks if check.actual.size]
    if not operator.node.readings:
        # Without a reading nothing but its bound speaks for an element, so one that the diff lists mostly settles it.
        listed = (element for check in filled for element in check.diff.worst)
        if any(2 * element.allowed < abs(element.oracle) < np.inf for element in listed):
            return False
    for check in filled:
        actual = check.actual
        with np.errstate(all="ignore"):
            largest = np.abs(actual.flat[:_FIRST_ELEMENTS].astype(np.float64)).argmax()
        zeros = np.broadcast_to(np.zeros((), actual.dtype), actual.shape)
        if check.comparison.against(zeros).first_miss([int(at) for at in np.unravel_index(largest, actual.shape)]):
            return False
    return bool(filled)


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
    message = f"the case's `expected` disagrees with the oracle: {_against(operator, expected, tolerance)[0].message}"
    readings = explaining(operator, lambda other: matches(other, expected, tolerance))
    if readings:
        message += f"; to take its side, set `readings` to {sorted(reading.name for reading in readings)}"
    return Verdict(status="error", message=message, diagnosis=_findings(readings))


def worst_index(verdict: Verdict) -> list[int]:
    """Where an explanation of a miss is likeliest to fail too."""
    return next((each.diff.worst[0].index for each in verdict.outputs if each.diff and each.diff.mismatches), [])


def matches(
    operator: Operator, outputs: Sequence[Array], tolerance: Tolerance | None, suspect: Sequence[int] = ()
) -> bool:
    if _type_mismatch(operator, [TensorType.of(output) for output in outputs]):
        return False
    each_fits = all(check.matches(suspect) for check in output_checks(operator, outputs, tolerance))
    return each_fits and operator.inconsistency(outputs) is None


def _against(
    operator: Operator, outputs: Sequence[Array], tolerance: Tolerance | None
) -> tuple[Verdict, list[OutputCheck]]:
    if problem := _type_mismatch(operator, [TensorType.of(output) for output in outputs]):
        return Verdict(status="fail", message=problem, outputs=[OutputVerdict() for _ in operator.outputs]), []
    checks = output_checks(operator, outputs, tolerance)
    verdict = Verdict(status="pass", outputs=[OutputVerdict(diff=check.diff) for check in checks])
    if message := describe_misses(verdict) or operator.inconsistency(outputs):
        verdict.status, verdict.message = "fail", message
    return verdict, checks


def describe_misses(verdict: Verdict) -> str:
    diffs = enumerate(output.diff for output in verdict.outputs)
    return "; ".join(_describe(position, diff) for position, diff in diffs if diff and diff.mismatches)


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


def _meanings(readings: Readings) -> str:
    return "; and ".join(each.meaning for each in sorted(readings))


def _findings(readings: Readings) -> list[Finding]:
    return [Finding(cause=reading.name, detail=reading.meaning) for reading in sorted(readings)]
