"""Control flow, sequences, random operators, and the inputs of decoders."""

from contextlib import closing

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.node_tests import all_node_tests
from opverify.errors import InvalidCase, LimitExceeded
from opverify.oracle.core.limits import DEFAULT_LIMITS
from opverify.service.model import control_flow
from opverify.service.model.exact import Oracle
from opverify.service.model.graphs import all_nodes
from opverify.service.model.pinning import pinned
from opverify.service.model.scenario import Scenario
from opverify.service.model.sequences import SEQUENCE_OPERATORS
from opverify.service.model.stored import Model
from opverify.service.model.values import rounded
from opverify.service.model.walk import Walk
from tests.model.support import Runtime, check, saved
from tests.support import f32, i64, noise

BRANCHES = """g (float[100] x, bool flag) => (float[100] y) {
    y = If(flag) <then_branch = a () => (float[100] out) { out = Relu(x) },
                  else_branch = b () => (float[100] out) { out = Abs(x) }>
}"""
LOOP = """g (float[100] x) => (float[100] y, float[3, 100] all) {
    y, all = Loop(turns, "", x) <body = b (int64 turn, bool go, float[100] state) => (bool on, float[100] next, float[100] seen) {
        on = Identity(go)
        next = Add(state, x)
        seen = Neg(next)
    }>
}"""  # noqa: E501
DECODER = """g (int64[batch, sequence] input_ids, int64[batch, total_sequence] attention_mask,
                int64[batch, sequence] position_ids, float[batch, 2, past_sequence, 4] "past_key_values.0.key")
    => (float[batch, 2, sequence, total_sequence] logits, float[batch, 2, total_sequence, 4] "present.0.key") {
    words = Gather(table, input_ids)
    heads = Reshape(words, split)
    key = Transpose<perm=[0, 2, 1, 3]>(heads)
    "present.0.key" = Concat<axis=2>("past_key_values.0.key", key)
    keys = Transpose<perm=[0, 1, 3, 2]>("present.0.key")
    logits = MatMul(key, keys)
}"""


@pytest.fixture(scope="module")
def oracle():
    with closing(Oracle(60)) as made:
        yield made


@pytest.fixture(scope="module")
def decoder(tmp_path_factory):
    weights = {"table": noise(50, 8), "split": i64([0, 0, 2, 4])}
    return saved(tmp_path_factory.mktemp("decoder"), DECODER, weights=weights)


def opened(file):
    return Model(onnx.load(file), file.parent, DEFAULT_LIMITS)


def assert_same(actual, expected):
    if isinstance(expected, list):
        assert len(actual) == len(expected)
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair)
    else:
        assert actual.dtype == expected.dtype
        np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-6, strict=True)


def test_onnxs_node_tests_of_control_flow_and_sequences(oracle, tmp_path):
    steering, tried = {*control_flow.CONTROL_FLOW, *SEQUENCE_OPERATORS}, set()
    for test in all_node_tests():
        ops = {node.op_type for _, node in all_nodes(test.model.graph)} & steering
        # Scan had a batch axis at opset 8, which the check refuses.
        if ops and "_expanded" not in test.name and test.name != "test_scan_sum":
            ((inputs, expected),) = test.data_sets
            arrays = [np.asarray(each) if isinstance(each, np.generic) else each for each in [*inputs, *expected]]
            feeds = dict(zip((each.name for each in test.model.graph.input), arrays, strict=False))
            outputs = Walk(Model(test.model, tmp_path, DEFAULT_LIMITS)).run(feeds, oracle.exact).values
            assert_same(rounded(list(outputs.values())), arrays[len(inputs) :])
            tried |= ops
    assert tried >= {"If", "Loop", "Scan", "SplitToSequence", "SequenceMap"}


@pytest.mark.parametrize("op", ["Relu", "Abs"])
def test_a_fault_in_either_branch_is_found(tmp_path, op):
    outcome = check(saved(tmp_path, BRANCHES), on=Runtime(**{op: lambda right, x: x}))
    assert (outcome.verdict[:2], outcome.report["node"]["op"]) == ((1, "wrong_kernel"), op)
    assert outcome.report["counts"]["checked"] == 2


def test_a_fault_on_one_turn_of_a_loop_is_found(tmp_path):
    model = saved(tmp_path, LOOP, weights={"turns": i64(3)})
    assert check(model, on=Runtime()).verdict == (0, "healthy", None)
    faulty = Runtime(**{"next (turn 2)": lambda right, *inputs: right * np.float32(1.01)})
    assert check(model, on=faulty).verdict == (1, "wrong_kernel", "next (turn 2)")


def test_an_endless_loop_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(control_flow, "MOST_TURNS", 20)
    with pytest.raises(LimitExceeded, match="20 turns"):
        check(saved(tmp_path, LOOP, weights={"turns": i64(2**62)}), on=Runtime())


RANDOM = """g (float[4, 2000] x) => (float[4, 2000] y, float[4, 2000] u, float[4, 2000] b, int32[1, 4000] m, float[50] n) {
    noise = RandomNormalLike<mean=3.0, scale=2.0>(x)
    y = Identity(noise)
    u = RandomUniformLike<low=2.0, high=4.0>(x)
    quarter = Mul(u, eighth)
    b = Bernoulli(quarter)
    m = Multinomial<sample_size=4000>(odds)
    n = RandomNormal<shape=[50]>()
}"""  # noqa: E501


def test_random_operators_give_both_sides_the_same_numbers_of_the_right_kind(tmp_path, oracle):
    file = saved(tmp_path, RANDOM, weights={"eighth": f32(0.125), "odds": np.log(f32([[0.2, 0.8]]))})
    outcome = check(file, "--with", "onnxruntime:cpu")
    assert outcome.verdict == (0, "healthy", None)
    assert outcome.report["graph_outputs"][0]["relative_error"] < 1e-6
    drawn = Walk(pinned(opened(file), 0)).run({"x": noise(4, 2000)}, oracle.ideal).values
    assert [drawn["y"].mean(), drawn["y"].std(), drawn["u"].mean()] == pytest.approx([3, 2, 3], abs=0.1)
    assert [drawn["b"].mean(), drawn["m"].mean()] == pytest.approx([0.375, 0.8], abs=0.03)


@pytest.mark.parametrize(
    ("dims", "weights", "lengths"),
    [
        ("batch, feature_size, sequence_length", [(2, 128, 3), (2998,)], [1, 128, 3000]),
        ("batch, 1, sequence_length", [(2, 1, 4000), (1,)], [1, 16000]),
        ("batch, num_channels, height, width", [(2, 4, 1, 1), (384, 384)], [1, 4, 384, 384]),
        ("?, ?, ?, ?", [(2, 1, 1, 1), (256, 256)], [1, 1, 256, 256]),
    ],
    ids=["a spectrogram", "raw audio", "an image", "unnamed"],
)
def test_lengths_are_found_that_the_first_layers_take(tmp_path, dims, weights, lengths):
    # Converters put the nodes of all weights first.
    casts = " ".join(f"cast{number} = Cast<to=10>(w)" for number in range(20))
    layers = "a = Conv(x, w) b = Add(a, positions) y = ReduceMax<keepdims=0>(b)"
    text = f"g (float[{dims}] x) => (float y) {{ {casts} {layers} }}"
    model = saved(tmp_path, text, weights={"w": noise(*weights[0]), "positions": noise(*weights[1])})
    outcome = check(model, on=Runtime())
    assert (outcome.verdict, list(outcome.report["lengths"].values())) == ((0, "healthy", None), lengths)


@pytest.mark.parametrize(("layers", "dims"), [(0, ["--dim", "height=224"]), (20, [])], ids=["set", "refused late"])
def test_other_lengths_are_not_tried(tmp_path, layers, dims):
    body = " ".join(f"x{layer + 1} = Neg(x{layer})" for layer in range(layers))
    text = f"g (float[1, 1, height, 1] x0) => (float[1, 1, height, 1] y) {{ {body} y = Add(x{layers}, positions) }}"
    with pytest.raises(InvalidCase, match="they were height=224"):
        check(saved(tmp_path, text, weights={"positions": noise(256, 1)}), *dims, on=Runtime())


@settings(max_examples=25)
@given(batch=st.integers(1, 3), sequence=st.integers(1, 9), past=st.integers(0, 5), seed=st.integers(0, 99))
def test_a_decoders_inputs_are_coherent(decoder, batch, sequence, past, seed):
    lengths = {"batch": batch, "sequence": sequence, "past_sequence": past}
    prompt, step = Scenario(opened(decoder), None, lengths, seed).passes
    assert prompt.inputs["past_key_values.0.key"].shape == (batch, 2, past, 4)
    assert step.caches == {"past_key_values.0.key": "present.0.key"}
    for inputs, before, new in ((prompt.inputs, past, sequence), (step.inputs, past + sequence, 1)):
        assert inputs["input_ids"].shape == (batch, new)
        assert 0 <= inputs["input_ids"].min() <= inputs["input_ids"].max() < 50
        assert inputs["attention_mask"].tolist() == [[1] * (before + new)] * batch
        assert inputs["position_ids"].tolist() == [list(range(before, before + new))] * batch


def test_a_fault_that_only_a_cache_shows_is_found_on_the_step(decoder):
    outcome = check(decoder, on=Runtime())
    assert outcome.verdict == (0, "healthy", None)
    assert sorted(each["top_tokens"] for each in outcome.report["outputs"]) == [[2, 2], [16, 16]]
    new_first = Runtime(Concat=lambda right, past, new: np.concatenate([new, past], 2))
    assert check(decoder, on=new_first).verdict == (1, "wrong_kernel", "present.0.key (step)")
