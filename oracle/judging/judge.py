"""Turns a candidate's outputs into a Verdict."""

from collections.abc import Sequence
from copy import copy

import numpy as np

from opverify.errors import InvalidCase
from opverify.oracle.core.operator import Operator
from opverify.oracle.core.readings import (
    DIRECTED_ROUNDING,
    FLOAT16_ARITHMETIC,
    FLUSH_SUBNORMALS,
    Concern,
    parse_readings,
)
from opverify.oracle.judging.compare import Tolerance
from opverify.oracle.judging.output_check import OutputCheck, output_checks
from opverify.oracle.judging.reading_search import Readings, explaining
from opverify.oracle.judging.usability import limited_readings, usability
from opverify.types.dtypes import SMALL_FLOATS, Array, float_info, is_float
from opverify.types.tensor import Tensor, TensorType
from opverify.types.verdict import Diff, Finding, OutputVerdict, Verdict

WEAK_CASE = Finding(cause="weak_case", detail="an output of zeros would pass this case too")
_FIRST_ELEMENTS = 4096
"""Of an output, among which a large one is sought, to be tried as zero before the others."""


def judge(operator: Operator, outputs: Sequence[Array], with_tensors: bool = False, rates_case: bool = True) -> Verdict:
    """The status is `pass` under the case's own readings, `ambiguous` under further ones, and otherwise `fail`.

    `rates_case` asks for a warning if the case is weak, which may take a second look at the answer.
    """
    operator, tolerance = operator.settled_by(outputs), Tolerance.of(operator.node.case)
    verdict, checks = _compare(operator, outputs, tolerance)
    if verdict.ok:
        # A reading that the case itself names may still need a usable result.
        if limited_readings(operator) and not _try_to_excuse(operator, frozenset(), outputs, verdict):
            verdict.status = "fail"
    else:
        worst = worst_index(verdict)
        ruled_out = [FLUSH_SUBNORMALS] if _keeps_subnormals(operator, verdict) else []

        def fits(other: Operator) -> bool:
            return matches(other, outputs, tolerance, worst)

        def is_usable(other: Operator) -> bool:
            return usability(other, outputs, tolerance).objection is None

        def may_fit(other: Operator) -> bool:
            return _may_match(other, outputs, tolerance, worst)

        readings = explaining(operator, fits, ruled_out, may_fit if _has_many_chunks(checks) else None)
        if readings and _may_hide_a_meaning(operator, readings) and not is_usable(operator.under(readings)):
            readings = explaining(operator, lambda other: fits(other) and is_usable(other), ruled_out) or readings
        if _flushes_into_noise(readings, checks) and not is_usable(operator.under(readings)):
            readings = frozenset()
        if readings and _try_to_excuse(operator, readings, outputs, verdict):
            # Report the errors as they are under those readings.
            relative_error = verdict.relative_error
            operator = operator.under(readings).settled_by(outputs)
            verdict, checks = _compare(operator, outputs, tolerance)
            verdict.status = "ambiguous"
            verdict.relative_error = relative_error
            verdict.readings = sorted(reading.name for reading in readings)
            verdict.message = f"right only if {_meanings(readings)}"
    if rates_case and verdict.ok and _zeros_would_pass(operator, checks):
        verdict.warnings.append(WEAK_CASE)
    if with_tensors:
        for output, answer, actual in zip(verdict.outputs, operator.answers(), outputs, strict=False):
            output.oracle, output.actual = Tensor.from_numpy(answer.rounded()), Tensor.from_numpy(actual)
    return verdict


def _may_hide_a_meaning(operator: Operator, readings: Readings) -> bool:
    """A reading about precision can be wide enough to explain an output that is only usable under another meaning."""
    untried = operator.node.open_questions - operator.node.readings - readings
    is_limited = any(each.concern is Concern.PRECISION for each in readings)
    return is_limited and any(each.concern is Concern.MEANING for each in untried)


def _flushes_into_noise(readings: Readings, checks: list[OutputCheck]) -> bool:
    """Flushing may take all terms of a long sum, so its bound has room for noise. But it does not make any."""
    is_only_flushing = readings - {FLOAT16_ARITHMETIC, DIRECTED_ROUNDING} == {FLUSH_SUBNORMALS}
    return is_only_flushing and any(check.diff.mismatches and check.is_noise() for check in checks)


def _try_to_excuse(operator: Operator, readings: Readings, outputs: Sequence[Array], verdict: Verdict) -> bool:
    """Whether `readings`, which explain the outputs, may also excuse them.

    This changes `verdict`: it gets the relative error and, if the answer is no, the reason.
    """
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
        flags = " ".join(f"--excuse {reading.name}" for reading in sorted(readings))
        reason = (
            f"The specs can be read so that {_meanings(readings)}, but this case's `expected` or `readings` settles "
            f"the question. To accept it anyway, use {flags}"
        )
        verdict.message = f"{verdict.message}. {reason}" if verdict.message else reason
        verdict.diagnosis = _findings(readings)
    return not verdict.diagnosis


def _keeps_subnormals(operator: Operator, verdict: Verdict) -> bool:
    """Whether a wrong element is a subnormal number, which arithmetic that flushes them does not give."""
    for output, described in zip(verdict.outputs, operator.outputs, strict=True):
        if output.diff and is_float(described.dtype) and described.dtype not in SMALL_FLOATS:
            smallest_normal = float(float_info(described.dtype).smallest_normal)
            if any(each.used > 1 and 0 < abs(each.actual) < smallest_normal for each in output.diff.worst):
                return True
    return False


def _zeros_would_pass(operator: Operator, checks: list[OutputCheck]) -> bool:
    """Whether zeros would pass as well, within the very bounds that the outputs passed."""
    filled = [check for check in checks if check.actual.size]
    if not operator.node.readings:
        # A shortcut: without a reading only its bound can accept an element, so one far outside it of zero is enough.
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
    """An `error` verdict if the outputs that the case declares or expects disagree with the oracle; else None."""
    case = operator.node.case
    parse_readings(case.excused, "excused")  # Raises InvalidCase for an unknown name.
    _check_output_tolerances(operator)
    # An expected tensor may be a recipe, and one too large to be right must not be generated.
    if huge := next((each for each in case.expected or [] if each and each.nbytes > operator.nbytes), None):
        outputs = ", ".join(map(str, operator.outputs))
        cause = f"it has the wrong shape or dtype: {huge}, should be {outputs}"
        return Verdict(status="error", message=f"the case's `expected` disagrees with the oracle: {cause}")
    expected = _expected_outputs(operator)
    if expected is not None:
        operator = operator.settled_by(expected)
    expected_types = None if expected is None else [TensorType.of(output) for output in expected]
    for field, claimed in (("declared", case.declared), ("expected", expected_types)):
        if claimed is not None and (problem := _type_mismatch(operator, claimed)):
            return Verdict(status="error", message=f"the case's `{field}` disagrees with the oracle: {problem}")
    if expected is None:
        return None
    stated = case.expected_tolerance
    tolerance = Tolerance(stated.atol, stated.rtol, either=True) if stated else Tolerance.of(case)
    if matches(operator, expected, tolerance):
        return None
    verdict, _ = _compare(operator, expected, tolerance)
    message = f"the case's `expected` disagrees with the oracle: {verdict.message}"
    if case.has_tolerance and not stated and fits_derived_bound(operator, expected):
        advice = "it is within the derived bound, which the case's tolerance replaces; widen that, or remove it"
        return Verdict(status="error", message=f"{message}; {advice}")
    readings = explaining(operator, lambda other: matches(other, expected, tolerance))
    if readings:
        message += f"; if it is meant so, set `readings` to {sorted(reading.name for reading in readings)}"
    return Verdict(status="error", message=message, diagnosis=_findings(readings))


def _check_output_tolerances(operator: Operator) -> None:
    case, count = operator.node.case, len(operator.outputs)
    if case.output_tolerances is None:
        return
    if Tolerance.of(case) is not None:
        raise InvalidCase("output_tolerances", "give either these, or `atol` and `rtol`")
    if len(case.output_tolerances) != count:
        raise InvalidCase("output_tolerances", f"there are {len(case.output_tolerances)}, for {count} outputs")


def _expected_outputs(operator: Operator) -> list[Array] | None:
    """The case's `expected`, with the oracle's own output in the place of each that is left open."""
    expected = operator.node.case.expected
    if expected is None:
        return None
    answers = operator.answers() if any(tensor is None for tensor in expected) else []
    if answers and len(answers) != len(expected):
        raise InvalidCase("expected", f"there are {len(expected)}, for {len(answers)} outputs")
    return [answers[n].rounded() if tensor is None else tensor.numpy() for n, tensor in enumerate(expected)]


def fits_derived_bound(operator: Operator, outputs: Sequence[Array]) -> bool:
    """Whether the outputs would be right if the case had no tolerance."""
    node = copy(operator.node)
    node.case = node.case.model_copy(update={"atol": None, "rtol": None, "output_tolerances": None})
    return matches(operator.redone(node), outputs, None)


def worst_index(verdict: Verdict) -> list[int]:
    """The index of the worst element of the first wrong output. A wrong explanation is likeliest to fail there."""
    for output in verdict.outputs:
        if output.diff and output.diff.mismatches:
            return output.diff.worst[0].index
    return []


def matches(
    operator: Operator, outputs: Sequence[Array], tolerance: Tolerance | None, suspect: Sequence[int] = ()
) -> bool:
    """Whether the outputs are right for `operator`. It stops at the first miss, and looks at index `suspect` first."""
    operator = operator.settled_by(outputs)
    if _type_mismatch(operator, [TensorType.of(output) for output in outputs]):
        return False
    each_fits = all(check.matches(suspect) for check in output_checks(operator, outputs, tolerance))
    return each_fits and operator.inconsistency(outputs) is None


def _may_match(
    operator: Operator, outputs: Sequence[Array], tolerance: Tolerance | None, suspect: Sequence[int]
) -> bool:
    """As `matches`, but by a sample of each output."""
    operator = operator.settled_by(outputs)
    if _type_mismatch(operator, [TensorType.of(output) for output in outputs]):
        return False
    return all(check.may_match(suspect) for check in output_checks(operator, outputs, tolerance))


def _has_many_chunks(checks: list[OutputCheck]) -> bool:
    """Whether a sample of the outputs costs far less than all of them."""
    return any(check.answer.is_costly for check in checks) and not any(check.answer.shares_work for check in checks)


def _compare(
    operator: Operator, outputs: Sequence[Array], tolerance: Tolerance | None
) -> tuple[Verdict, list[OutputCheck]]:
    """The verdict under the operator's readings alone, and the checks that it comes from."""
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
    if actual == right:
        # Nine digits tell any two float32 apart, but not two float64.
        actual, right = repr(worst.actual), repr(worst.oracle)
    return (
        f"{diff.mismatches:,} of {diff.elements:,} elements of output {position} are wrong; "
        f"at {worst.index}: {actual}, should be {right} (allowed error {worst.allowed:.2g})"
    )


def _meanings(readings: Readings) -> str:
    return "; and ".join(each.meaning for each in sorted(readings))


def _findings(readings: Readings) -> list[Finding]:
    return [Finding(cause=reading.name, detail=reading.meaning) for reading in sorted(readings)]
