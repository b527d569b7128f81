"""How RNN, GRU and LSTM kernels go wrong."""

from collections.abc import Iterator, Sequence

import numpy as np

from opverify.oracle.judging.diagnosis.trial import Change, Suspect, Trial, suspects_of
from opverify.oracle.ops.recurrences.quantized_lstm import DynamicQuantizeLSTM
from opverify.oracle.ops.recurrences.recurrent import Recurrent
from opverify.types.dtypes import Array

_Inputs = dict[str | int, Array | None]
_GATES = {3: ("zrh", ["rzh"]), 4: ("iofc", ["ifco", "ifoc", "icfo"])}
"""By their number: ONNX's order, and those of PyTorch, cuDNN, Keras and TensorFlow."""


@suspects_of(Recurrent)
def recurrent_suspects(op: Recurrent, trial: Trial) -> Iterator[Suspect]:
    yield from map(trial.suspect_of, _changes(op))
    if op.node.optional("sequence_lens") is not None and "Y" in op.output_names:
        detail = "Y is right within each sequence, but is not zero after its end"
        yield Suspect("padding_not_zero", detail, lambda: _is_wrong_only_in_padding(op, trial))


def _changes(op: Recurrent) -> Iterator[Change]:
    node = op.node
    right, others = _GATES.get(op.gates, ("", []))
    for order in others:
        detail = f"the gates are taken to be in the order {order}, not {right}"
        yield Change("wrong_gate_order", detail, _regrouped(op, [order.index(gate) for gate in right]))
    if (biases := node.optional("B")) is not None:
        first_half = biases.numpy().copy()
        first_half[:, op.gates * op.hidden :] = 0
        yield Change("recurrence_bias_ignored", "the second half of B is not added", {"B": first_half})
    if (peepholes := node.optional("P")) is not None:
        swapped = _blocks_in_order(peepholes.numpy(), 1, op.hidden, [0, 2, 1])
        yield Change("wrong_peephole_order", "P is taken to be in the order ifo, not iof", {"P": swapped})
    r = node.input("R").numpy()
    if isinstance(op, DynamicQuantizeLSTM):
        zeros: _Inputs = {name: np.zeros_like(node.input(name).numpy()) for name in ("W_zero_point", "R_zero_point")}
        yield Change("zero_point_ignored", "the weights' zero points are not subtracted", zeros)
    else:
        yield Change("state_not_carried", "the hidden state does not enter the next step", {"R": np.zeros_like(r)})
        transposed = r.reshape(op.directions, op.gates, op.hidden, op.hidden).swapaxes(2, 3).reshape(r.shape)
        yield Change("recurrence_transposed", "each gate's part of R is transposed", {"R": transposed})
    if op.directions == 2:
        names = [name for name in ("W", "R", "B", "P") if node.optional(name) is not None]
        forward: _Inputs = {name: node.input(name).numpy()[[0, 0]] for name in names}
        yield Change("direction_offset_missing", "both directions use the forward weights", forward)


def _regrouped(op: Recurrent, order: Sequence[int]) -> _Inputs:
    """The inputs that have a block for each gate, with those blocks in another order."""
    axes = {"W": 1, "R": 1, "B": 1}
    if isinstance(op, DynamicQuantizeLSTM):
        axes |= {"W": 2, "R": 2} | {f"{name}_{part}": 1 for name in "WR" for part in ("scale", "zero_point")}
    given = {name: tensor.numpy() for name in axes if (tensor := op.node.optional(name)) is not None}
    return {name: _blocks_in_order(each, axes[name], op.hidden, order) for name, each in given.items() if each.ndim > 1}


def _blocks_in_order(array: Array, axis: int, length: int, order: Sequence[int]) -> Array:
    """Each run of as many blocks as `order` has is rearranged."""
    positions = np.arange(array.shape[axis]).reshape(-1, len(order), length)
    return np.asarray(array.take(positions[:, order].ravel(), axis))


def _is_wrong_only_in_padding(op: Recurrent, trial: Trial) -> bool:
    y = trial.outputs[0].copy()
    if y.shape != op.outputs[0].shape:
        return False
    is_padding = np.arange(op.steps)[:, None] >= op.lengths
    op.step_major(y).swapaxes(1, 2)[is_padding] = 0
    return trial.fits(op, [y, *trial.outputs[1:]])
