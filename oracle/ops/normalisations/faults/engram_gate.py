"""How EngramGate goes wrong."""

from collections.abc import Iterator

import numpy as np

from opverify.oracle.judging.diagnosis.trial import Suspect, Trial, suspects_of
from opverify.oracle.ops.normalisations.engram_gate import EngramGate
from opverify.types.dtypes import Array


class _WithoutRoot(EngramGate):
    def squashed(self, dot: Array) -> Array:
        return dot


class _WithoutSign(EngramGate):
    def squashed(self, dot: Array) -> Array:
        return np.abs(super().squashed(dot))


class _Unscaled(EngramGate):
    divisor = 1.0


@suspects_of(EngramGate)
def engram_gate_suspects(op: EngramGate, trial: Trial) -> Iterator[Suspect]:
    yield trial.suspect("root_missing", "the dot product itself goes into the sigmoid", kind=_WithoutRoot)
    yield trial.suspect("sign_lost", "the root does not get the dot product's sign", kind=_WithoutSign)
    yield trial.suspect("scale_missing", "the dot product is not divided by the root of its length", kind=_Unscaled)
    if op.streams > 1:
        scales = {at: each.numpy() for at, each in enumerate(op.node.inputs) if each and len(each.shape) == 2}
        first: dict[str | int, Array] = {at: np.repeat(each[:1], op.streams, 0) for at, each in scales.items()}
        yield trial.suspect("first_stream_reused", "every stream takes the scales of the first", first)
