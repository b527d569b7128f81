"""How kernels of the linear attentions go wrong."""

from collections.abc import Callable, Iterator

import numpy as np

from opverify.oracle.judging.diagnosis.trial import Suspect, Trial, suspects_of
from opverify.oracle.ops.recurrences.linear.base import Heads, LinearRecurrence
from opverify.oracle.ops.recurrences.linear.scan import Tokens
from opverify.types.dtypes import Array


@suspects_of(LinearRecurrence)
def linear_suspects(op: LinearRecurrence, trial: Trial) -> Iterator[Suspect]:
    if not op.node.attributes["scale"]:
        yield trial.suspect("scale_missing", "the output is not divided by the root of the keys' length", scale=1.0)
    if (state := op.node.optional(op.state_name)) is not None:
        height, width = state.shape[-2:]
        misread = state.numpy().reshape(*state.shape[:-2], width, height).mT
        yield trial.suspect("state_transposed", f"{op.state_name} is read transposed", {op.state_name: misread})
    if op.decays and op.decays.width == 1:
        yield trial.suspect("decay_after_update", "the new token decays too", kind=_taking(op, _decayed_values))
        if op.is_delta:
            detail = "the delta rule reads the state before it has decayed"
            yield trial.suspect("retrieval_before_decay", detail, kind=_taking(op, _early_retrieval))
    detail = "shared heads are dealt out in turn (h % heads), not to neighbours (h / group)"
    if 1 < min(op.keys.count, op.queries.count) < op.values.count:
        yield trial.suspect("wrong_head_group", detail, kind=_dealing_in_turn(op))
    if 1 < op.values.count < op.queries.count:
        yield Suspect("wrong_head_group", detail, lambda: _reads_states_in_turn(op, trial))


def _decayed_values(tokens: Tokens) -> Tokens:
    return tokens._replace(values=tokens.values * tokens.decays[:, :1])


def _early_retrieval(tokens: Tokens) -> Tokens:
    """With a decay a, beta (v - S k) is (beta / a) (a v - a S k)."""
    return _decayed_values(tokens)._replace(rates=tokens.rates / tokens.decays[:, 0])


def _taking(op: LinearRecurrence, change: Callable[[Tokens], Tokens]) -> type[LinearRecurrence]:
    def head_inputs(self: LinearRecurrence, tokens: slice, sequences: Array, head: int) -> Tokens:
        return change(type(op).head_inputs(self, tokens, sequences, head))

    return type("Changed", (type(op),), {"head_inputs": head_inputs})


def _dealing_in_turn(op: LinearRecurrence) -> type[LinearRecurrence]:
    def vectors(self: LinearRecurrence, heads: Heads, tokens: slice | Array, head: int, among: int) -> Array:
        return type(op).vectors(self, heads, tokens, head % heads.count, min(among, heads.count))

    return type("Misgrouped", (type(op),), {"vectors": vectors})


def _reads_states_in_turn(op: LinearRecurrence, trial: Trial) -> bool:
    """That is right once the heads of both the queries and the output are put in the order of their states."""
    output, *states = trial.outputs
    if output.shape != op.outputs[0].shape:
        return False

    def regrouped(packed: Array) -> Array:
        split = packed.reshape(*packed.shape[:2], -1, op.values.count, packed.shape[2] // op.queries.count)
        return np.ascontiguousarray(split.swapaxes(2, 3)).reshape(packed.shape)

    return trial.fits(trial.variant({"query": regrouped(op.node.input("query").numpy())}), [regrouped(output), *states])
