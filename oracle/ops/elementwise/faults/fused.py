"""How the fused elementwise kernels, Expm1, Log1p and BitCast go wrong."""

from collections.abc import Callable, Iterator

import numpy as np

from opverify.oracle.bounds.estimate import Estimate
from opverify.oracle.core.answer import Block
from opverify.oracle.core.node import Node
from opverify.oracle.judging.diagnosis.trial import Suspect, Trial, suspects_of
from opverify.oracle.ops.elementwise.activations import ACTIVATIONS, gelu
from opverify.oracle.ops.elementwise.base import Elementwise
from opverify.oracle.ops.elementwise.bit_cast import BitCast
from opverify.oracle.ops.elementwise.fused import BiasAdd, BiasedGelu, BiasSplitGelu, GatedAdd, SwiGLU
from opverify.oracle.ops.elementwise.near_zero import PLAIN_FORMULAS, NearZero
from opverify.types.dtypes import Array

Formula = Callable[..., Estimate]
_OTHER_GELU = {"none": ("tanh", "the tanh approximation"), "tanh": ("none", "the exact Gelu")}
_PLAIN_WORDS = {"Expm1": "exp(x) - 1", "Log1p": "log(1 + x)"}


def _computing(op: Elementwise, formula: Formula) -> type[Elementwise]:
    """The operator's class, changed so that it applies another formula to its operands."""

    def compute(self: Elementwise, operands: list[Array], bounded: bool) -> Block:
        return formula(*self.estimates(operands, bounded)).block(self.dtype)

    return type("Miscomputing", (type(op),), {"compute": compute})


def _left_out(node: Node, trial: Trial, name: str) -> Suspect:
    zeros = np.zeros_like(node.input(name).numpy())
    return trial.suspect(f"{name}_ignored", f"computed as if the input {name} were left out", {name: zeros})


@suspects_of(BiasedGelu)
def biased_gelu_suspects(op: BiasedGelu, trial: Trial) -> Iterator[Suspect]:
    other, words = _OTHER_GELU[op.approximate]
    kind = _computing(op, lambda x, *bias: gelu(x + bias[0] if bias else x, other))
    yield trial.suspect("wrong_approximate", f"this is {words}", kind=kind)
    if len(op.operands) > 1:
        kind = _computing(op, lambda x, bias: gelu(x, op.approximate) + bias)
        yield trial.suspect("bias_misapplied", "the bias is added after the activation", kind=kind)
    if op.node.op == "com.microsoft.BiasGelu":
        yield trial.suspect("bias_ignored", "the bias is not added", kind=_computing(op, lambda x, _: gelu(x, "none")))


@suspects_of(BiasAdd)
def bias_add_suspects(op: BiasAdd, trial: Trial) -> Iterator[Suspect]:
    yield from (_left_out(op.node, trial, name) for name in ("bias", "skip"))


@suspects_of(BiasSplitGelu)
def bias_split_gelu_suspects(op: BiasSplitGelu, trial: Trial) -> Iterator[Suspect]:
    yield _left_out(op.node, trial, "bias")
    mistakes: list[tuple[str, str, Formula]] = [
        ("operands_swapped", "the first half is activated", lambda a, b, c, d: gelu(a + b, "none") * (c + d)),
        ("wrong_approximate", "this is the tanh approximation", lambda a, b, c, d: (a + b) * gelu(c + d, "tanh")),
        ("bias_misapplied", "both halves get the first half's bias", lambda a, b, c, d: (a + b) * gelu(c + b, "none")),
    ]
    for cause, detail, formula in mistakes:
        yield trial.suspect(cause, detail, kind=_computing(op, formula))
    x, bias = (op.node.input(position).numpy() for position in range(2))
    dealt: dict[str | int, Array] = {
        name: np.concatenate([each[..., ::2], each[..., 1::2]], -1) for name, each in (("X", x), ("bias", bias))
    }
    yield trial.suspect("wrong_layout", "the halves are taken to be interleaved", dealt)


@suspects_of(SwiGLU)
def swiglu_suspects(op: SwiGLU, trial: Trial) -> Iterator[Suspect]:
    alpha = op.node.attributes["alpha"]
    mistakes: dict[str, Formula] = {
        "a sigmoid": lambda a, b: ACTIVATIONS["Sigmoid"](a * alpha) * b,
        "Gelu": lambda a, b: gelu(a, "none") * b,
    }
    for words, formula in mistakes.items():
        yield trial.suspect("wrong_activation", f"the gate goes through {words}", kind=_computing(op, formula))


@suspects_of(GatedAdd)
def gated_add_suspects(op: GatedAdd, trial: Trial) -> Iterator[Suspect]:
    unrounded = type("Unrounded", (GatedAdd,), {"rounded": lambda self, step: step})
    yield trial.suspect("rounding_skipped", f"the steps are not rounded to {op.dtype}", kind=unrounded)
    if not op.is_projected:
        kind = _computing(op, lambda x, y, gate: x + (y * ACTIVATIONS["Sigmoid"](gate)).stored_as(op.dtype))
        yield trial.suspect("wrong_activation", "the gate goes through a sigmoid", kind=kind)


@suspects_of(NearZero)
def cancellation_suspects(op: NearZero, trial: Trial) -> Iterator[Suspect]:
    kind = _computing(op, PLAIN_FORMULAS[op.node.op])
    yield trial.suspect("precision_lost", f"this is {_PLAIN_WORDS[op.node.op]}, which cancels near 0", kind=kind)


@suspects_of(BitCast)
def bit_cast_suspects(op: BitCast, trial: Trial) -> Iterator[Suspect]:
    yield trial.suspect("wrong_operator", "this is Cast", op="Cast")
    if (x := op.x.numpy()).itemsize > 1:
        swapped = x.view(f"u{x.itemsize}").byteswap().view(x.dtype)
        yield trial.suspect("wrong_byte_order", "the bytes are taken as big-endian", {0: swapped})
