"""How GatedRelativePositionBias goes wrong."""

from collections.abc import Iterator

import numpy as np

from opverify.oracle.judging.diagnosis.trial import Change, Suspect, Trial, suspects_of
from opverify.oracle.ops.attention.gated_position_bias import GatedRelativePositionBias
from opverify.types.dtypes import Array


def _changes(op: GatedRelativePositionBias) -> Iterator[Change]:
    query_bias, rel_pos, weight, bias, eco_a = (op.node.input(at).numpy() for at in range(1, 6))

    def with_columns(order: Array) -> dict[str | int, Array]:
        return {"weight": weight[:, order], "bias": bias[order]}

    columns = np.arange(op.columns)
    yield Change("wrong_gate_order", "the two gates are swapped", with_columns(np.roll(columns, op.columns // 2)))
    alternating = with_columns(columns.reshape(-1, 2).T.ravel())
    yield Change("wrong_gate_order", "the gates take the even and the odd columns, not the halves", alternating)
    for name, given in (("query_bias", query_bias), ("bias", bias)):
        yield Change(f"{name}_ignored", f"{name} is not added", {name: np.zeros_like(given)})
    of_first_head = np.tile(query_bias[: op.width], op.heads)
    yield Change("wrong_broadcast", "every head takes the first one's query_bias", {"query_bias": of_first_head})
    for name, given in (("eco_a", eco_a), ("rel_pos", rel_pos)):
        repeated = np.broadcast_to(given[:, :1], given.shape)
        yield Change("wrong_broadcast", f"every head takes the first one's {name}", {name: repeated})
    if (offsets := op.node.optional("token_offset")) is not None:
        in_order = np.arange(offsets.size, dtype=np.int32).reshape(offsets.shape)
        yield Change(
            "token_offset_ignored", "the packed tokens are not put in their places", {"token_offset": in_order}
        )


@suspects_of(GatedRelativePositionBias)
def gated_position_bias_suspects(op: GatedRelativePositionBias, trial: Trial) -> Iterator[Suspect]:
    if trial.has_wrong_values:
        yield from map(trial.suspect_of, _changes(op))
