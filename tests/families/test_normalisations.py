"""Softmaxes and normalisations: what their bounds catch, what they refuse, and every path through their kernels."""

import numpy as np
import pytest

from opverify import InvalidCase
from opverify.oracle.core.operator import resolve
from opverify.oracle.judging.diagnosis import diagnose
from tests.support import f32, node, noise, right, verdict_on

SKIP_LAYER, SKIP_RMS = "com.microsoft.SkipLayerNormalization", "com.microsoft.SkipSimplifiedLayerNormalization"
EMBED, GATED = "com.microsoft.EmbedLayerNormalization", "com.microsoft.GatedRMSNorm"
GROUP, SKIP_GROUP = "com.microsoft.GroupNorm", "com.microsoft.SkipGroupNorm"
BIAS_SOFTMAX = "com.microsoft.BiasSoftmax"


def with_outputs(case, count):
    return case.model_copy(update={"output_count": count})


def with_names(case, *names):
    return case.model_copy(update={"output_names": list(names)})


def halves(*shapes):
    return [noise(*shape, dtype="float16", seed=seed) for seed, shape in enumerate(shapes)]


def all_right(case):
    return [answer.rounded() for answer in resolve(case).answers()]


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


def test_layer_normalization_may_leave_out_its_mean():
    case = with_names(node("LayerNormalization", f32([[1, 5]]), f32([1, 1]), epsilon=0.0), "Y", "InvStdDev")
    assert [each.tolist() for each in all_right(case)] == [[[-1, 1]], [[0.5]]]


@pytest.mark.parametrize(
    ("op", "expected"),
    [(SKIP_LAYER, [[-1, 2], [4], [1 / 3], [1, 7]]), (SKIP_RMS, [[0.2, 2.8], [0], [0.2], [1, 7]])],
)
def test_the_bias_goes_into_the_sum_before_the_statistics(op, expected):
    no_beta = [None] if op == SKIP_LAYER else []
    case = node(op, f32([[1, 2]]), f32([[1, 1]]), f32([1, 2]), *no_beta, f32([-1, 4]), epsilon=0.0)
    for output, values in zip(all_right(with_outputs(case, 4)), expected, strict=True):
        np.testing.assert_allclose(output.ravel(), values, rtol=1e-7)


def rms_norm(total, gamma):
    total = total.astype(np.float32)
    return (total / np.sqrt(np.mean(total * total, -1, keepdims=True)) * gamma).astype(gamma.dtype)


def test_a_float16_sum_may_be_rounded_in_any_order_but_one_wrong_element_fails():
    x, skip, gamma, bias = halves((8, 4096), (8, 4096), (4096,), (4096,))
    case = with_names(node(SKIP_RMS, x, skip, gamma, bias), "output", "input_skip_bias_sum")
    for total in (x + skip + bias, x + (skip + bias), x + bias + skip):
        assert verdict_on(case, rms_norm(total, gamma), total).status == "pass"
    y = rms_norm(total, gamma)
    assert verdict_on(case, y * np.float16(1.01), total).status != "pass"
    y[3, gamma.argmax()] += 2
    assert verdict_on(case, y, total).status == "fail"


def test_a_float32_sum_may_not_pass_through_float16():
    x, skip, gamma = noise(8, 768), noise(8, 768, seed=1), noise(768, seed=2)
    assert verdict_on(node(SKIP_RMS, x, skip, gamma), rms_norm(x + skip, gamma)).status == "pass"
    assert verdict_on(node(SKIP_RMS, x, skip, gamma), rms_norm(np.float16(x + skip), gamma)).status == "fail"


def test_faults_in_the_addends_are_named():
    x, skip, gamma, bias = noise(2, 3, 8), noise(3, 8, seed=1), noise(8, seed=2), noise(8, seed=3)
    case = with_names(node(SKIP_RMS, x, skip, gamma, bias), "output", "input_skip_bias_sum")
    total, unshared = x + skip + bias, x + np.stack([skip, 0 * skip]) + bias
    for cause, outputs in {
        "sum_incomplete": [rms_norm(total, gamma), x + skip],
        "wrong_broadcast": [rms_norm(unshared, gamma), unshared],
        "skip_ignored": [rms_norm(x + bias, gamma), x + bias],
        "wrong_divisor": [rms_norm(total, gamma) * f32(7 / 8) ** 0.5, total],
    }.items():
        assert [each.cause for each in diagnose(resolve(case), outputs)] == [cause]


def embed(ids, mask=None, segment_ids=None, segments=None):
    return node(EMBED, np.int32(ids), segment_ids, noise(3, 4), noise(4, 4, seed=1), segments, *[noise(4)] * 2, mask)


def test_mask_index_is_the_first_zero_or_by_a_reading_a_count():
    case = embed([[0, 1, 2, 0]] * 2, np.int32([[1, 0, 1, 1], [1, 1, 1, 1]]))
    y, mask_index = all_right(case)
    assert mask_index.tolist() == [1, 4]
    assert verdict_on(case, y, np.int32([3, 4])).readings == ["mask_index_counts_ones"]
    assert verdict_on(case, y, np.int32([2, 4])).status == "fail"


def test_without_segment_ids_every_token_is_of_the_first_segment():
    implied, listed = (embed([[0, 1]], None, ids, noise(2, 4, seed=2)) for ids in (None, np.int32([[0, 0]])))
    assert np.array_equal(right(implied), right(listed))


@pytest.mark.parametrize(("is_inner", "unmasked"), [(1, [0, 0, 1, 1]), (0, [0, 1, 0, 1])])
def test_rows_of_the_bias_repeat_in_runs_or_in_turn(is_inner, unmasked):
    mask = f32([[0, -np.inf], [-np.inf, 0]])
    case = node(BIAS_SOFTMAX, noise(2, 2, 2), mask, axis=2, is_inner_broadcast=is_inner)
    assert right(case).reshape(4, 2).tolist() == np.eye(2)[unmasked].tolist()


def test_group_norm_is_group_normalization_with_the_channels_last():
    x, gamma, beta = noise(2, 6, 3, 5), noise(6, seed=1), noise(6, seed=2)
    onnx = right(node("GroupNormalization", x, gamma, beta, num_groups=2))
    contrib = right(node(GROUP, x.transpose(0, 2, 3, 1), gamma, beta, groups=2, activation=1))
    np.testing.assert_allclose(contrib.transpose(0, 3, 1, 2), onnx / (1 + np.exp(-onnx)), rtol=1e-5)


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
        (node("SimplifiedLayerNormalization", noise(3), noise(3), stash_type=10), "must be 1 or 11"),
        (node(SKIP_RMS, noise(3), noise(3), noise(3)), "rank 2 or 3"),
        (node(SKIP_RMS, noise(2, 2, 3), noise(2, 1, 3), noise(3)), "perhaps without its batch"),
        (node(SKIP_LAYER, noise(2, 3), noise(2, 3), noise(3), None, noise(2)), r"bias: must have shape \[3\]"),
        (node(GATED, noise(2, 4), noise(3), noise(2, 4)), "divides 4"),
        (node(GATED, noise(2, 3), noise(3), noise(3)), "gate: must have shape"),
        (node(GROUP, noise(1, 3, 2, 2), *THREE[:2], groups=3, activation=0), "does not divide the 2 channels"),
        (node(SKIP_GROUP, noise(1, 2, 2, 3), *THREE[:3], groups=3, activation=0), "skip: must have shape"),
        (node(BIAS_SOFTMAX, noise(3, 2), noise(2, 2), is_inner_broadcast=0), "divide the data's 3"),
        (embed([[0, 3]]), "input_ids: row 3 is outside"),
        (embed([[0] * 5]), "position_embedding: row 4 is outside"),
        (embed([[0]], segment_ids=np.int32([[0]])), "needs segment_embedding"),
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
    "fused pairs of columns": node("Softmax", noise(2, 21, 34, dtype="float16"), axis=1),
    "a fused sum": with_names(
        node(SKIP_LAYER, *halves((2, 3, 776), (3, 776), *[(776,)] * 3)), "output", "input_skip_bias_sum"
    ),
    "a sum too long to fuse": with_outputs(node(SKIP_RMS, *halves((2, 40001), (2, 40001), (40001,))), 4),
    "a mask too long to fuse": node(BIAS_SOFTMAX, noise(2, 20001), noise(20001, seed=1), is_inner_broadcast=0),
    "a gate too long to fuse": node(GATED, noise(40002), noise(20001, seed=1), noise(40002, seed=2)),
    "groups of channels last": node(SKIP_GROUP, *halves((2, 9, 9, 40), (40,), (40,), (2, 40)), groups=4, activation=1),
    "no tokens, but a mask_index": embed(np.zeros((2, 0)), np.zeros((2, 0), np.int32)),
    "a negative LRN base": node("LRN", noise(1, 4, 3) / 8, size=3, bias=-1.0, beta=3.0),
}


@pytest.mark.parametrize("workgroup_size", [None, 24])
@pytest.mark.parametrize("path", PATHS)
def test_kernel_paths(path, workgroup_size, on_kernels):
    verdict = on_kernels(PATHS[path].model_copy(update={"workgroup_size": workgroup_size}), "baseline")
    assert verdict.status == "pass", verdict.message


@pytest.mark.parametrize(
    ("length", "workgroup_size"), [(1, None), (3, None), (197, None), (4099, None), (197, 24), (5, 7)]
)
@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax"])
def test_float16_rows_that_share_a_word_stay_apart(op, length, workgroup_size, on_kernels):
    x = noise(11, length, dtype="float16") * np.arange(1, 12, dtype=np.float16)[:, None]
    x[1, 0], x[2, -1], x[5, 0] = np.nan, np.inf, -np.inf
    assert on_kernels(node(op, x).model_copy(update={"workgroup_size": workgroup_size})).status == "pass"


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax", "Hardmax"])
@pytest.mark.parametrize("shape", [(3, 50257), (3, 201, 3), (5, 203, 11)])
def test_a_vector_may_hold_elements_of_several_groups(shape, op, dtype, passes_on_kernels):
    x = noise(*shape, dtype=dtype)
    x[1] += 4
    x[2, 0] = 9
    assert passes_on_kernels(node(op, x, axis=1), "baseline")[-1] == "normalize_apply"


@pytest.mark.parametrize("length", [8, 40, 197, 1000, 32000])
def test_a_gpu_merges_teams_of_a_constant_size(length, passes_on_kernels):
    x, scale = halves((6, length), (length,))
    for case in node("Softmax", x), node("LayerNormalization", x + 3, scale):
        assert passes_on_kernels(case, as_gpu=True) == ["normalize_held"]
