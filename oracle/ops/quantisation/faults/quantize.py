"""How QuantizeLinear and DequantizeLinear kernels go wrong."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from opverify.oracle.judging.diagnosis.formula import Explanation, Formula, Rows, column
from opverify.oracle.judging.diagnosis.operands import broadcast_lookups, input_name
from opverify.oracle.judging.diagnosis.trial import Suspect, Trial, suspects_of
from opverify.oracle.ops.elementwise.faults.formulas import misreading
from opverify.oracle.ops.quantisation.quantize import DequantizeLinear, QuantizeLinear, Scaled
from opverify.types.dtypes import Array, integer_range, is_float
from opverify.types.packing import bit_width

_ZERO_POINT = 2
ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "ties go away from zero": lambda x: np.copysign(np.floor(np.abs(x) + 0.5), x),
    "ties go up": lambda x: np.floor(x + 0.5),
    "the quotient is truncated": np.trunc,
    "the quotient is rounded down": np.floor,
}


@dataclass
class _Operands:
    x: Array
    scale: Array
    zero: Array


Rule = Callable[[_Operands], Array]
_Fault = tuple[str, str, Rule]
"""A cause, its detail, and what a kernel with that fault computes."""


class _Levels(Formula):
    """A row is one element, and its parameters are the scale and the zero point."""

    def __init__(self, trial: Trial, op: Scaled, rule: Rule) -> None:
        super().__init__(trial, op.outputs[0].size, (1,))
        self.op, self._rule = op, rule

    def take(self, indices: Array) -> Rows:
        op, shape = self.op, self.op.outputs[0].shape or (1,)
        at = list(np.unravel_index(indices, shape))
        at[op.axis] = at[op.axis] // op.block
        parameters = [np.zeros((len(indices), 1))] * 2
        for position, operand in enumerate(op.operands[1:]):
            array = operand.numpy().reshape((1,) * (len(shape) - len(op.shapes[1])) + op.shapes[1])
            own = tuple(
                each if length > 1 else np.zeros_like(each) for each, length in zip(at, array.shape, strict=True)
            )
            parameters[position] = array[own].astype(np.float64)[:, None]
        x, actual = (column(each, indices) for each in (op.operands[0].numpy(), self.trial.outputs[0]))
        return Rows(indices, x, actual, parameters)

    def right(self, rows: Rows) -> Array:
        return self._rule(_Operands(rows.x, *rows.parameters))

    def size(self, rows: Rows) -> Array:
        return np.zeros(rows.x.shape)

    def noise(self) -> float:
        return super().noise() if isinstance(self.op, DequantizeLinear) else 0.0

    def rule_suspects(self, rules: Iterator[_Fault]) -> Iterator[Suspect]:
        def predict(rule: Rule, rows: Rows) -> Array:
            # ONNX does not say which level a NaN has.
            return np.where(np.isnan(rows.x), rows.actual, rule(_Operands(rows.x, *rows.parameters)))

        return self.suspects(Explanation(cause, detail, partial(predict, rule)) for cause, detail, rule in rules)


def _quotient(op: QuantizeLinear, given: _Operands) -> Array:
    dtype = "float32" if op.divides_in == "bfloat16" else op.divides_in
    return np.asarray(given.x.astype(dtype) / given.scale.astype(dtype), np.float64)


def _quantize_rules(op: QuantizeLinear) -> Iterator[_Fault]:
    low, high = integer_range(op.dtype)
    quotient = partial(_quotient, op)

    def saturated(levels: Rule, low: int = low, high: int = high) -> Rule:
        return lambda given: np.clip(levels(given), low, high)

    def levels(given: _Operands, rounded: Callable[[Array], Array] = np.rint) -> Array:
        return np.asarray(rounded(quotient(given)) + given.zero)

    def wrapped(given: _Operands) -> Array:
        """Beyond int32 a conversion does not wrap, and nothing is predicted."""
        unbounded = levels(given)
        return np.where(np.abs(unbounded) < 2**31, (unbounded - low) % (high - low + 1) + low, np.nan)

    for words, rounded in ROUNDINGS.items():
        yield "wrong_rounding", words, saturated(partial(levels, rounded=rounded))
    yield "saturation_missing", f"a level outside {op.dtype} wraps around", wrapped
    for lowest, highest in ((low + 1, high), (low, high - 1), (low, high // 2), (max(low, 0), high)):
        yield "wrong_saturation", f"levels are kept within {lowest} and {highest}", saturated(levels, lowest, highest)
    misapplied: dict[str, Rule] = {
        "subtracted": lambda given: np.rint(quotient(given)) - given.zero,
        "added before rounding": lambda given: np.rint(quotient(given) + given.zero),
        "added after saturating": lambda given: np.clip(np.rint(quotient(given)), low, high) + given.zero,
    }
    for words, rule in misapplied.items():
        yield "zero_point_misapplied", f"the zero point is {words}", saturated(rule)
    yield (
        "scale_inverted",
        "x is multiplied by the scale",
        saturated(lambda given: np.rint(given.x * given.scale) + given.zero),
    )


def _float_rules(op: QuantizeLinear, narrow: Callable[[Array], Array]) -> Iterator[_Fault]:
    """For an output of float8 or float4."""
    yield (
        "wrong_rounding",
        "the quotient is rounded to an integer",
        lambda given: narrow(np.rint(_quotient(op, given)) + given.zero),
    )
    yield "scale_inverted", "x is multiplied by the scale", lambda given: narrow(given.x * given.scale + given.zero)


def _dequantize_rules(op: DequantizeLinear) -> Iterator[_Fault]:
    def wrapped(bits: int, given: _Operands) -> Array:
        return np.asarray((given.x - given.zero) % 2.0**bits * given.scale)

    def wrapped_signed(bits: int, given: _Operands) -> Array:
        half = 2.0 ** (bits - 1)
        return np.asarray(((given.x - given.zero + half) % (2 * half) - half) * given.scale)

    if not is_float(dtype := op.operands[0].dtype):
        own_bits = bit_width(dtype)
        for bits in sorted({own_bits, 32}):
            yield "unsigned_wrap", f"x less the zero point wraps around in uint{bits}", partial(wrapped, bits)
        yield "overflow", f"x less the zero point wraps around in int{own_bits}", partial(wrapped_signed, own_bits)
    yield "zero_point_misapplied", "the zero point is added", lambda given: (given.x + given.zero) * given.scale
    yield (
        "zero_point_misapplied",
        "the zero point is subtracted after scaling",
        lambda given: given.x * given.scale - given.zero,
    )
    yield "scale_inverted", "the levels are divided by the scale", lambda given: (given.x - given.zero) / given.scale


@suspects_of(Scaled)
def quantize_suspects(op: Scaled, trial: Trial) -> Iterator[Suspect]:
    if not trial.has_wrong_values:
        return
    if isinstance(op, QuantizeLinear) and op.narrowing:
        narrow = op.narrowing.apply
        formula = _Levels(trial, op, lambda given: narrow(_quotient(op, given) + given.zero))
        yield from formula.rule_suspects(_float_rules(op, narrow))
    elif isinstance(op, QuantizeLinear):
        ends = integer_range(op.dtype)
        formula = _Levels(trial, op, lambda given: np.clip(np.rint(_quotient(op, given)) + given.zero, *ends))
        yield from formula.rule_suspects(_quantize_rules(op))
    elif isinstance(op, DequantizeLinear):
        formula = _Levels(trial, op, lambda given: (given.x - given.zero) * given.scale)
        yield from formula.rule_suspects(_dequantize_rules(op))
    if len(op.operands) > _ZERO_POINT:
        # Without a zero point the output would have another dtype.
        name, zeros = input_name(op.node, _ZERO_POINT), np.zeros_like(op.operands[_ZERO_POINT].numpy())
        yield trial.suspect(f"{name}_ignored", f"computed as if the input {name} were left out", {_ZERO_POINT: zeros})
        yield from _shared_index_suspects(op, trial)
    if op.block > 1:
        yield from _block_suspects(op, trial)


def _shared_index_suspects(op: Scaled, trial: Trial) -> Iterator[Suspect]:
    """The scale and the zero point are mostly read at one index, so both are wrong together."""
    scales, zeros = (broadcast_lookups(each.numpy(), op.outputs[0].shape) for each in op.operands[1:])
    for (words, scale), (_, zero) in zip(scales, zeros, strict=True):
        kind = misreading(op, {1: scale, _ZERO_POINT: zero})
        yield trial.suspect("wrong_broadcast", f"the scale, like the zero point, {words}", kind=kind)


def _block_suspects(op: Scaled, trial: Trial) -> Iterator[Suspect]:
    blocks = op.shapes[1][op.axis]

    def lookup(array: Array, block_of: Callable[[Array], Array], at: Sequence[Array]) -> Array:
        return np.asarray(array[*at[: op.axis], np.minimum(block_of(at[op.axis]), blocks - 1), *at[op.axis + 1 :]])

    mistakes: dict[str, Callable[[Array], Array]] = {
        "the index mod the number of blocks": lambda index: index % blocks,
        "the index itself": lambda index: index,
        "always the first": lambda index: index * 0,
        f"the index over {2 * op.block}": lambda index: index // (2 * op.block),
        "the last whole one for the elements after it": lambda index: np.minimum(index // op.block, max(blocks - 2, 0)),
    }
    for words, block_of in mistakes.items():
        lookups = {n: partial(lookup, each.numpy(), block_of) for n, each in enumerate(op.operands[1:], 1)}
        detail = f"an element's block is {words}, not the index over {op.block}"
        yield trial.suspect("wrong_block", detail, kind=misreading(op, dict(lookups)))
