"""The tensors of a stored result that can be drawn, worked out as the judge did."""

from dataclasses import dataclass, field

from pydantic import Field

from opverify.oracle.core.operator import Operator
from opverify.oracle.core.readings import parse_readings
from opverify.oracle.judging.compare import Tolerance
from opverify.oracle.judging.output_check import OutputCheck, output_checks
from opverify.types.dtypes import Array
from opverify.types.tensor import TensorType
from opverify.types.verdict import Diff, Reply


class Dispute(Reply):
    """How one output of an `ambiguous` result differs from the default answer."""

    default_type: TensorType
    diff: Diff | None = Field(description="Against the default answer. Null if that has another shape or dtype.")
    is_same_answer: bool = Field(description="Whether the readings keep the default answer, and only allow more error.")


@dataclass
class Drawn:
    arrays: dict[str, Array] = field(default_factory=dict)
    guides: dict[str, Array] = field(default_factory=dict)
    """For an array's name, the errors by which a cell of a reduced map picks its element."""
    disputes: list[Dispute] = field(default_factory=list)


def work_out(resolved: Operator, readings: list[str], outputs: list[Array] | None) -> Drawn:
    """`outputs` is None if they equal the oracle's, and empty if there are none."""
    drawn = Drawn({f"input{n}": each.numpy() for n, each in enumerate(resolved.node.case.inputs) if each is not None})
    operator = resolved.under(parse_readings(readings, "readings"))
    if outputs is None:
        # Rounding the exact answer has used up some of the allowed error, so these are compared like any others.
        outputs = [answer.rounded() for answer in operator.answers()]
    drawn.arrays |= {f"actual{n}": each for n, each in enumerate(outputs)}
    _add_answers(drawn, operator, outputs, "oracle", "error")
    if readings:
        for n, (default_type, check) in enumerate(_add_answers(drawn, resolved, outputs, "default", "disputed")):
            default, other = drawn.arrays[f"default{n}"], drawn.arrays[f"oracle{n}"]
            is_same = default.shape == other.shape and default.tobytes() == other.tobytes()
            diff = check.diff if check else None
            drawn.disputes.append(Dispute(default_type=default_type, diff=diff, is_same_answer=is_same))
    for n in range(len(outputs)):
        if (guide := drawn.arrays.get(f"disputed{n}", drawn.arrays.get(f"error{n}"))) is not None:
            names = (f"{kind}{n}" for kind in ("oracle", "actual", "error", "default", "disputed"))
            alike = [name for name in names if name in drawn.arrays and drawn.arrays[name].shape == guide.shape]
            drawn.guides |= dict.fromkeys(alike, guide)
    return drawn


def _add_answers(
    drawn: Drawn, operator: Operator, outputs: list[Array], answer_name: str, error_name: str
) -> list[tuple[TensorType, OutputCheck | None]]:
    """Returns each answer's type, and its check if the candidate's output has that type."""
    operator = operator.settled_by(outputs) if outputs else operator
    tolerance = Tolerance.of(operator.node.case)
    pairs = enumerate(zip(outputs, operator.outputs, strict=False))
    fitting = {n for n, (actual, right) in pairs if (actual.dtype.name, actual.shape) == (right.dtype, right.shape)}
    checks: dict[int, OutputCheck]
    if len(fitting) == len(outputs) == len(operator.outputs):
        checks = dict(enumerate(output_checks(operator, outputs, tolerance)))
        answers = [check.answer for check in checks.values()]
    else:
        answers = operator.answers()
        checks = {n: OutputCheck(operator, n, answers[n], outputs[n], tolerance) for n in fitting}
    drawn.arrays |= {f"{answer_name}{n}": answer.rounded() for n, answer in enumerate(answers)}
    drawn.arrays |= {f"{error_name}{n}": check.comparison.shares() for n, check in checks.items()}
    return [(output, checks.get(n)) for n, output in enumerate(operator.outputs)]
