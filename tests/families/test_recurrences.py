"""RNN, GRU and LSTM: what the generic tests cannot see, above all that long sequences are still judged sharply."""

import math

import numpy as np
import pytest

from benchmarks import plain
from opverify import Case
from opverify.client.callables import call
from opverify.gpu.kernels.recurrences import turns
from opverify.oracle.core.operator import resolve
from opverify.oracle.judging.diagnosis import diagnose
from opverify.oracle.ops.recurrences import recurrent
from tests.support import assert_refused, f32, node, noise, right, verdict_on

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
QUANTISED = "com.microsoft.DynamicQuantizeLSTM"


def cell_case(op, steps, hidden=32, dtype="float32", gain=1.0, batch=1, outputs=("Y", "Y_h"), **attributes):
    rows, directions = GATES[op] * hidden, 2 if attributes.get("direction") == "bidirectional" else 1
    w, r = (noise(directions, rows, hidden, seed=seed) / math.sqrt(hidden) for seed in (1, 2))
    inputs = [noise(steps, batch, hidden), w, gain * r, noise(directions, 2 * rows, seed=3) / 2]
    return Case(op=op, inputs=[each.astype(dtype) for each in inputs], attributes=attributes, output_names=outputs)


def changed(case, **arrays):
    inputs = [each and each.numpy() for each in case.inputs]
    for name, array in arrays.items():
        position = resolve(case).node.position(name)
        inputs += [None] * (position + 1 - len(inputs))
        inputs[position] = array
    return Case(op=case.op, inputs=inputs, attributes=case.attributes, output_names=case.output_names)


def honest(case):
    return call(plain.compute, case, len(resolve(case).outputs))


def exact(case):
    return [answer.rounded() for answer in resolve(case).answers()]


def causes(case, outputs):
    assert verdict_on(case, *outputs).status == "fail"
    return [finding.cause for finding in diagnose(resolve(case), outputs)]


def test_one_lstm_step_by_hand():
    # With these weights the input, output, forget and cell gates get 1, 2, 3 and 4, and then their peepholes.
    x, c, peepholes = f32([[[1]]]), f32([[[2]]]), f32([[-0.5, 1, -1]])
    w, r = f32([1, 2, 3, 4]).reshape(1, 4, 1), np.zeros((1, 4, 1), np.float32)
    case = Case(op="LSTM", inputs=[x, w, r, None, None, None, c, peepholes], output_names=["Y_h", "Y_c"])
    new_c = 2 / (1 + math.exp(-1)) + math.tanh(4) / 2
    new_h = math.tanh(new_c) / (1 + math.exp(-2 - new_c))
    assert [each.item() for each in exact(case)] == pytest.approx([new_h, new_c])


def test_a_reversed_sequence_starts_at_its_own_end():
    x, one = f32([[1, 10], [2, 20], [4, 40]])[..., None], f32([[[1]]])
    case = node("RNN", x, one, one, None, np.int32([3, 2]), direction="reverse", activations=["Relu"])
    assert right(case).reshape(3, 2).tolist() == [[7, 30], [6, 20], [4, 0]]


@pytest.mark.parametrize(
    ("changes", "attributes", "field", "cause"),
    [
        ({"X": noise(3, 4)}, {}, "inputs[0]", "rank 3"),
        ({"W": noise(1, 16, 5)}, {}, "inputs[1]", "[1, 16, 4]"),
        ({"B": noise(1, 16)}, {}, "inputs[3]", "[1, 32]"),
        ({"sequence_lens": np.int32([4])}, {}, "inputs[4]", "4 is not between 0 and X's 3 steps"),
        ({"initial_c": noise(1, 2, 4)}, {}, "inputs[6]", "[1, 1, 4]"),
        ({"P": noise(1, 16)}, {}, "inputs[7]", "[1, 12]"),
        ({}, {"hidden_size": 5}, "attributes.hidden_size", "R is for 4"),
        ({}, {"clip": -1.0}, "attributes.clip", "0 or more"),
        ({}, {"activations": ["Tanh"]}, "attributes.activations", "needs 3"),
        ({}, {"activations": ["Tanh", "Tanh", "Gelu"]}, "attributes.activations", "Gelu"),
        ({}, {"activations": ["Tanh", "Tanh", "ScaledTanh"]}, "attributes.activation_alpha", "ScaledTanh needs"),
    ],
)
def test_refusals_of_a_cell(changes, attributes, field, cause):
    case = changed(cell_case("LSTM", 3, hidden=4), **changes)
    assert_refused(case.model_copy(update={"attributes": attributes}), field, cause)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("op", GATES)
def test_500_steps_are_judged_sharply(op, dtype):
    case = cell_case(op, 500, dtype=dtype)
    y, last = honest(case)
    verdict = verdict_on(case, y, last)
    assert (verdict.status, verdict.warnings) == ("pass", [])
    assert verdict_on(case, np.zeros_like(y), np.zeros_like(last)).status == "fail"
    stale = y.copy()
    stale[490] = y[489]
    assert verdict_on(case, stale, last).status == "fail"
    # One input is lost, and every later step follows rightly from that.
    x = case.inputs[0].numpy().copy()
    x[400] = 0
    assert verdict_on(case, *honest(changed(case, X=x))).status == "fail"
    nudged = y.copy()
    nudged[495, 0, 0, 7] += 0.002
    assert verdict_on(case, nudged, last).status == ("fail" if dtype == "float32" else "ambiguous")


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize(("op", "order"), [("GRU", [1, 0, 2]), ("LSTM", [0, 3, 1, 2])])
def test_pytorchs_gate_order_fails_at_500_steps(op, order, dtype):
    case = cell_case(op, 500, dtype=dtype)
    arrays = {name: each.numpy() for name, each in zip("WRB", case.inputs[1:], strict=True)}
    widths = {"W": 32 * 32, "R": 32 * 32, "B": 32}
    mixed = {
        name: each.reshape(-1, len(order), widths[name])[:, order].reshape(each.shape) for name, each in arrays.items()
    }
    assert verdict_on(case, *honest(changed(case, **mixed))).status == "fail"
    short = changed(case, X=case.inputs[0].numpy()[:5])
    assert causes(short, honest(changed(short, **mixed))) == ["wrong_gate_order"]


def test_the_last_states_alone_are_judged_sharply():
    case = cell_case("LSTM", 500, outputs=["Y_h", "Y_c"])
    h, c = honest(case)
    assert verdict_on(case, h, c).status == "pass"
    assert verdict_on(case, h, c * np.float32(1.002)).status == "fail"


def test_a_chaotic_recurrence_is_judged_step_by_step():
    case = cell_case("RNN", 300, hidden=64, gain=6)
    y, last = honest(case)
    assert np.abs(y - right(case)).max() > 1
    assert verdict_on(case, y, last).status == "pass"
    y[250, 0, 0, 3] += 0.001
    assert verdict_on(case, y, last).status == "fail"


@pytest.mark.parametrize(("dtype", "outputs"), [("float32", ["Y_h"]), ("float16", ["Y", "Y_h"])])
def test_chaos_without_the_states_is_no_pass(dtype, outputs):
    case = cell_case("RNN", 300, hidden=64, dtype=dtype, gain=6, outputs=outputs)
    verdict = verdict_on(case, *honest(case))
    assert verdict.status == "fail"
    assert "unusable" in verdict.message
    assert verdict_on(case, *map(np.zeros_like, exact(case))).status == "fail"


def test_a_state_kept_in_float16_is_ambiguous():
    case = cell_case("RNN", 200, dtype="float16", outputs=["Y"])
    x, w, r, biases = (each.numpy()[..., 0, :] if n == 0 else each.numpy()[0] for n, each in enumerate(case.inputs))
    states = [np.zeros(32, np.float16)]
    for row in x:
        states.append(np.tanh(w @ row + r @ states[-1] + biases[:32] + biases[32:]))
    assert verdict_on(case, np.stack(states[1:]).reshape(200, 1, 1, 32)).readings == ["float16_arithmetic"]


def test_a_tolerance_is_a_distance_from_the_exact_output():
    case = cell_case("RNN", 300, hidden=64, gain=6).model_copy(update={"atol": 0.01})
    assert verdict_on(case, *honest(case)).status == "fail"


def test_open_meanings_of_a_cell():
    h = f32([[[0.25]]])
    empty = Case(op="RNN", inputs=[h, h, h, None, np.int32([0]), h], output_names=["Y_h"])
    assert (right(empty).item(), verdict_on(empty, h).readings) == (0, ["empty_sequence_keeps_state"])
    gates, linear = np.ones((1, 4, 1), np.float32), ["Relu"] * 3
    clipped = node("LSTM", f32([[[9]]]), gates, gates, clip=2.0, activations=linear)
    assert (right(clipped).item(), verdict_on(clipped, f32([[[[4]]]])).readings) == (8, ["clip_covers_cell"])


def test_known_faults_of_a_cell_are_named():
    case = cell_case("LSTM", 4, hidden=3, batch=2, direction="bidirectional")
    case = changed(case, sequence_lens=np.int32([4, 2]), P=noise(2, 9))
    w, r, biases, peepholes = (case.inputs[position].numpy() for position in (1, 2, 3, 7))
    faults = {
        "recurrence_bias_ignored": {"B": biases * (np.arange(24) < 12)},
        "wrong_peephole_order": {"P": peepholes[:, [0, 1, 2, 6, 7, 8, 3, 4, 5]]},
        "state_not_carried": {"R": 0 * r},
        "recurrence_transposed": {"R": r.reshape(8, 3, 3).mT.reshape(r.shape)},
        "direction_offset_missing": {"W": w[[0, 0]], "R": r[[0, 0]], "B": biases[[0, 0]], "P": peepholes[[0, 0]]},
        "sequence_lens_ignored": {"sequence_lens": None},
    }
    for cause, arrays in faults.items():
        assert causes(case, honest(changed(case, **arrays))) == [cause]
    y, last = honest(case)
    y[2:, :, 1] = y[1, :, 1]
    assert causes(case, [y, last]) == ["padding_not_zero"]


def quantised_pair(steps):
    """A quantised LSTM, and the float one of the same weights."""
    w, r = (noise(1, 32, 128, dtype="uint8", seed=seed) for seed in (1, 2))
    x, levels = noise(steps, 1, 32), [f32([2**-9]), np.uint8([128])]
    floats = [(each.mT - f32(128)) / 2**9 for each in (w, r)]
    return node(QUANTISED, x, w, r, *[None] * 5, *levels, *levels, hidden_size=32), node("LSTM", x, *floats)


def test_a_range_with_equal_ends_is_rounded_as_float32_rounds_it(on_onnxruntime):
    """Both ends lie on a tie. With one unit, the other level would change the result by 6%."""
    x = f32([-2, 1.5, 2, 0.5, 1.5, 1.5]).reshape(6, 1, 1)
    w, r, zero = np.uint8([[[58, 139, 125, 101]]]), np.uint8([[[100, 76, 116, 99]]]), np.uint8([110])
    case = node(QUANTISED, x, w, r, *[None] * 5, f32([0.035]), zero, f32([0.012]), zero, hidden_size=1)
    assert on_onnxruntime(case).status == "pass"


def test_a_quantised_lstm_is_judged_sharply(on_onnxruntime):
    case, unquantised = quantised_pair(500)
    assert on_onnxruntime(case).status == "pass"
    assert verdict_on(case, right(unquantised)).readings == ["other_levels"]
    y = right(case)
    y[490] = y[489]
    assert verdict_on(case, y).status == "fail"
    assert verdict_on(case, np.zeros_like(y)).status == "fail"


def test_stretches_of_steps_and_of_the_batch_join_up(monkeypatch):
    case = cell_case("LSTM", 9, hidden=3, batch=5, direction="bidirectional", outputs=["Y", "Y_h", "Y_c"])
    case = changed(case, sequence_lens=np.int32([9, 4, 0, 1, 8]))
    monkeypatch.setattr(recurrent, "_STRETCH_ELEMENTS", 12)
    assert verdict_on(case, *honest(case)).status == "pass"
    assert all(np.allclose(*pair, atol=1e-6) for pair in zip(exact(case), honest(case), strict=True))


@pytest.mark.parametrize("op", ["GRU", "LSTM"])
def test_a_cells_kernel_outlasts_the_loop_cap(op, on_kernels):
    steps, hidden = 300, 260
    assert len(list(turns.passes_over(steps, hidden))) > 1
    assert on_kernels(cell_case(op, steps, hidden), "baseline").status == "pass"
