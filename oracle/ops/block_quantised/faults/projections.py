"""How MatMulNBitsMlp and MatMulNBitsQkv kernels go wrong."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from opverify.oracle.core.node import Node
from opverify.oracle.judging.diagnosis.trial import Suspect, Trial, suspects_of
from opverify.oracle.ops.block_quantised.faults.weights import wrong_default_zeros
from opverify.oracle.ops.block_quantised.projections import Projections
from opverify.oracle.ops.block_quantised.weights import middle_level, pack, reversed_in_bytes
from opverify.types.dtypes import Array
from opverify.types.packing import BYTE_BITS


def _with_zero_point(kind: type[Projections], zero: int) -> type[Projections]:
    def __init__(self: Projections, node: Node) -> None:
        kind.__init__(self, node)
        for each in self.projections:
            each.weights = replace(each.weights, zeros=np.broadcast_to(np.float32(zero), each.weights.scales.shape))

    return type(kind.__name__, (kind,), {"__init__": __init__})


@suspects_of(Projections)
def projection_suspects(op: Projections, trial: Trial) -> Iterator[Suspect]:
    node, bits = op.node, op.projections[0].bits

    def in_all(name: str, change: Callable[[Array], Array]) -> dict[str | int, Array]:
        return {each.prefix + name: change(node.input(each.prefix + name).numpy()) for each in op.projections}

    if bits < BYTE_BITS:
        detail = "a byte's levels are read from its high bits down"
        yield trial.suspect("wrong_nibble_order", detail, in_all("B", lambda levels: reversed_in_bytes(levels, bits)))
    top_bits = pack(np.full(BYTE_BITS, middle_level(bits)), bits)[0]
    detail = "levels are read as two's complement, without a zero point"
    yield trial.suspect("wrong_signedness", detail, in_all("B", lambda levels: levels ^ top_bits))
    for zero, detail in wrong_default_zeros(bits, middle_level(bits)):
        yield trial.suspect("wrong_zero_point", detail, kind=_with_zero_point(type(op), zero))

    *_, first, second = (each.prefix for each in op.projections)
    exchanged: dict[str | int, Array | None] = {}
    for name in ("B", "scales", "bias"):
        for own, other in ((first, second), (second, first)):
            tensor = node.optional(other + name)
            exchanged[own + name] = tensor.numpy() if tensor else None
    yield trial.suspect(
        "projections_swapped", f"the {first[:-1]} and {second[:-1]} projections change places", exchanged
    )
    if op.gain is not None:
        gain = op.gain.numpy()
        yield trial.suspect(
            "norm_scale_ignored", "the normalised rows are not scaled", {"norm_scale": np.ones_like(gain)}
        )
