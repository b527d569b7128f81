"""Softmaxes and normalisations: what their bounds catch, what they refuse, and every path through their kernels."""

import numpy as np
import pytest

from opverify import InvalidCase
from opverify.oracle.core.operator import resolve
from tests.support import f32, node, noise, right, verdict_on


def with_outputs(case, count):
    return case.model_copy(update={"output_count": count})


def softmax(x, terms=slice(None), dtype=np.float32):
    powers = np.exp(x - x.max(1, keepdims=True)).astype(dtype).astype(np.float32)
    return powers / np.cumsum(powers[:, terms], 1, np.float32)[:, -1:]


@pytest.mark.parametrize("length", [5, 4096])
def test_softmax_bound(length):
    x = noise(16, length) / 4
    for op, last_step in (("Softmax", np.asarray), ("LogSoftmax", np.log)):
        assert verdict_on(node(op, x), last_step(softmax(x))).status == "pass"
        assert verdict_on(node(op, x), last_step(softmax(x, terms=slice(1, None)))).status == "fail"
        assert verdict_on(node(op, x), last_step(softmax(x, dtype=np.float16))).status == "fail"


def test_small_probabilities_are_held_to_their_own_size():
    x = f32([[0, -40]])
    assert verdict_on(node("Softmax", x), f32([[1, 0]])).status == "fail"


def test_a_masked_row_is_nan_or_by_a_reading_zero():
    case = node("Softmax", f32([[-np.inf, -np.inf]]))
    assert np.isnan(right(case)).all()
    assert verdict_on(case, f32([[0, 0]])).readings == ["masked_row_is_zero"]
    assert verdict_on(case, f32([[0.5, 0.5]])).status == "fail"


def layer_norm(x, scale, bias, ddof=0, epsilon=1e-5, terms=slice(None)):
    return (x - x[:, terms].mean(1, keepdims=True)) / np.sqrt(
        x.var(1, ddof=ddof, keepdims=True) + epsilon
    ) * scale + bias


@pytest.mark.parametrize("length", [6, 768])
@pytest.mark.parametrize("fault", [{"ddof": 1}, {"epsilon": 0}, {"terms": slice(-1)}], ids=str)
def test_layer_normalization_bound(length, fault):
    inputs = noise(16, length) / 16, noise(length, seed=1), noise(length, seed=2)
    case = node("LayerNormalization", *inputs)
    assert verdict_on(case, layer_norm(*inputs)).status == "pass"
    assert verdict_on(case, layer_norm(*inputs, **fault)).status == "fail"


@pytest.mark.parametrize("op", ["LayerNormalization", "InstanceNormalization"])
def test_no_reading_excuses_a_wrong_float16_normalisation(op):
    ones = np.ones(1, np.float16)
    case = node(op, noise(4, 1, 4096, dtype="float16"), ones, ones - 1)
    assert verdict_on(case, right(case) * np.float16(1.5)).status == "fail"


def test_a_variance_that_cancels_takes_a_reading():
    x = noise(8, 16) + 1000
    mean = x.mean(1, keepdims=True)
    y = (x - mean) / np.sqrt((x * x).mean(1, keepdims=True) - mean * mean + 1e-5)
    assert "one_pass_variance" in verdict_on(node("LayerNormalization", x, np.ones(16, np.float32)), y).readings


def test_batch_normalization_may_fold_its_statistics_but_needs_its_epsilon():
    x, scale, bias, mean = noise(8, 64) + 50, noise(64, seed=1), noise(64, seed=2), noise(64, seed=3) + 50
    variance = np.abs(noise(64, seed=4))
    case = node("BatchNormalization", x, scale, bias, mean, variance)
    for epsilon, status in ((1e-5, "pass"), (0, "fail")):
        gain = scale / np.sqrt(variance + epsilon)
        assert verdict_on(case, x * gain + (bias - mean * gain)).status == status


def test_an_even_lrn_window_leans_forward():
    x = f32([1, 2, 3]).reshape(1, 3, 1)
    case = node("LRN", x, size=2, alpha=2.0, beta=1.0, bias=0.0)
    assert verdict_on(case, x / f32([5, 13, 9]).reshape(x.shape)).status == "pass"
    assert verdict_on(case, x / f32([1, 5, 13]).reshape(x.shape)).status == "fail"


THREE = [noise(3, seed=seed) ** 2 for seed in range(4)]


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (node("Softmax", noise(3), opset=11), "axis 1 is out of range"),
        (node("LayerNormalization", noise(2, 4), noise(3)), "does not broadcast"),
        (node("LayerNormalization", noise(3), noise(3), stash_type=10), "must be 1 or 16"),
        (node("RMSNormalization", noise(3), noise(3), stash_type=7), "int64 is not allowed"),
        (node("GroupNormalization", noise(1, 3, 2), *THREE[:2], num_groups=2), "does not divide"),
        (node("GroupNormalization", noise(1, 3, 2), *THREE[:2], num_groups=0), "does not divide"),
        (node("InstanceNormalization", noise(1, 4, 2), *THREE[:2]), r"must have shape \[4\]"),
        (with_outputs(node("BatchNormalization", noise(2, 3), *THREE), 3), "has 1, not 3"),
        (node("LpNormalization", noise(3), p=3), "must be 1 or 2"),
        (node("MeanVarianceNormalization", noise(2, 3)), "axis 2 is out of range"),
        (node("LRN", noise(1, 3, 2), size=0), "at least 1"),
    ],
)
def test_invalid_cases_name_their_cause(case, message):
    with pytest.raises(InvalidCase, match=message):
        resolve(case)


PATHS = {
    "the longest fused row": node("Softmax", noise(3, 16384)),
    "a row too long to fuse": node("LogSoftmax", noise(2, 50257)),
    "fused columns": node("Softmax", noise(2, 21, 33, dtype="float16"), axis=1),
    "columns too long to fuse": node("Hardmax", noise(2, 200, 12), axis=1),
    "a long Hardmax row": node("Hardmax", noise(2, 20000)),
    "fused with vectors of scales": node("LayerNormalization", noise(5, 768), noise(768), noise(5, 1)),
    "another dtype out": node("RMSNormalization", noise(5, 64, dtype="float16"), noise(64)),
    "saved in bfloat16": with_outputs(node("LayerNormalization", noise(5, 8), noise(8), stash_type=16), 3),
    "statistics of nothing": with_outputs(node("LayerNormalization", noise(2, 0), noise(0)), 3),
    "large groups": node("GroupNormalization", noise(1, 6, 90, 90) + 30, noise(6), noise(6, seed=1), num_groups=2),
    "odd planes": node("BatchNormalization", noise(5, 3, 7, 7), *THREE),
    "training before opset 14": with_outputs(node("BatchNormalization", noise(40, 3, 9), *THREE, opset=9), 3),
    "one channel": node("BatchNormalization", noise(9), *(each[:1] for each in THREE)),
    "a negative LRN base": node("LRN", noise(1, 4, 3) / 8, size=3, bias=-1.0, beta=3.0),
}


@pytest.mark.parametrize("workgroup_size", [None, 24])
@pytest.mark.parametrize("path", PATHS)
def test_kernel_paths(path, workgroup_size, on_kernels):
    verdict = on_kernels(PATHS[path].model_copy(update={"workgroup_size": workgroup_size}), "baseline")
    assert verdict.status == "pass", verdict.message
