"""How kernels of the causal convolutions go wrong."""

from collections.abc import Iterator

import numpy as np

from opverify.oracle.judging.diagnosis.trial import Suspect, Trial, suspects_of
from opverify.oracle.ops.recurrences.causal.base import CausalConvolution


@suspects_of(CausalConvolution)
def causal_suspects(op: CausalConvolution, trial: Trial) -> Iterator[Suspect]:
    reversed_taps = op.node.input("weight").numpy()[..., ::-1]
    yield trial.suspect(
        "taps_reversed", "the first tap, not the last, meets the current sample", {"weight": reversed_taps}
    )
    if (state := op.node.optional(op.state_name)) is None:
        return
    backwards = np.flip(state.numpy(), op.state.names.index("position"))
    yield trial.suspect("state_reversed", f"{op.state_name} is read newest first", {op.state_name: backwards})

    def forgets_old_state() -> bool:
        without = trial.variant({op.state_name: np.zeros_like(state.numpy())}).answers()[1].rounded()
        outputs = [trial.outputs[0], op.answers()[1].rounded(), *trial.outputs[2:]]
        return np.array_equal(trial.outputs[1], without) and trial.fits(op, outputs)

    detail = "after a sequence shorter than the state, the rest of the new state is zeros and not the old samples"
    yield Suspect("old_state_dropped", detail, forgets_old_state)
