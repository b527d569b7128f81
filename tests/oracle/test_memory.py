"""Judging and diagnosing take at most four times a case's bytes. Small cases stand for large ones here."""

import numpy as np
import pytest

from benchmarks.memory import ALLOWED, as_if_large, peaks, small_case
from opverify.errors import LimitExceeded
from opverify.oracle.core.limits import Limits
from opverify.oracle.core.operator import resolve
from opverify.oracle.ops.products import conv
from opverify.oracle.ops.reductions.folds.groups import AlongAxes
from tests.support import i64, node, noise, right


def halves(*shape, seed=0):
    return noise(*shape, dtype="float16", seed=seed)


def indices(limit, *shape, dtype="int32"):
    return np.random.default_rng(0).integers(0, limit, shape).astype(dtype)


CASES = {
    "a wide product": lambda: node("MatMul", halves(400, 2), halves(2, 400, seed=1)),
    "a convolution of many weights": lambda: node("Conv", halves(1, 24, 3, 3), halves(1024, 24, 3, 3, seed=1)),
    "an integer product of many weights": lambda: node(
        "MatMulInteger", noise(1, 256, dtype="uint8"), noise(256, 2048, dtype="uint8"), np.uint8(3), np.uint8(120)
    ),
    "a narrow quantised product": lambda: node(
        "com.microsoft.MatMulNBits",
        halves(1100, 256),
        noise(4, 8, 16, dtype="uint8"),
        halves(4, 8, seed=1),
        K=256,
        N=4,
        bits=4,
        block_size=32,
    ),
    "added elements": lambda: node(
        "ScatterElements", halves(256, 256), indices(256, 256, 256), halves(256, 256, seed=1), reduction="add"
    ),
    "slices written twice": lambda: node(
        "ScatterND", halves(256, 256), indices(256, 512, 1, dtype="int64"), halves(512, 256, seed=1)
    ),
    "elements written twice": lambda: node(
        "MaxUnpool", halves(1, 1, 30_000), indices(9000, 1, 1, 30_000, dtype="int64"), kernel_shape=[2], strides=[2]
    ),
    "few classes": lambda: node("OneHot", indices(2, 100_000, dtype="int8"), np.int64(2), np.float16([0, 1])),
    "many small groups": lambda: node(
        "GroupNormalization", halves(1, 30_000, 2), *[halves(30_000)] * 2, num_groups=30_000
    ),
    "long rows of a sum": lambda: node(
        "com.microsoft.SkipLayerNormalization", halves(2, 30_000), halves(2, 30_000, seed=1), halves(30_000)
    ),
    "long rows with a mask": lambda: node(
        "com.microsoft.BiasSoftmax", halves(8, 30_000), halves(1, 30_000), is_inner_broadcast=0
    ),
    "few distinct values": lambda: node("Unique", halves(250_000)),
    "a drawn case": lambda: small_case("Abs"),
}


@pytest.mark.parametrize("name", CASES)
def test_memory_stays_within_four_times_the_case(name):
    case = CASES[name]()
    with as_if_large(case):
        found = peaks(case)
    assert max(found.values()) <= ALLOWED, found


def weights(columns, terms):
    return noise(columns, terms // 32, 16, dtype="uint8"), halves(columns, terms // 32, seed=1), None


# Diagnosing these takes seconds, so that is left to the benchmark.
COSTLY_CASES = {
    "one long head of keys": lambda: node(
        "Attention", halves(1, 2, 1, 32), halves(1, 1, 4000, 32), halves(1, 1, 4000, 32)
    ),
    "a long recurrence": lambda: node("RNN", halves(200, 64, 4), halves(1, 32, 4) / 4, halves(1, 32, 32) / 16),
    "a recurrence of many weights": lambda: node("RNN", halves(2, 1, 300), halves(1, 300, 300), halves(1, 300, 300)),
    "large linear states": lambda: node(
        "LinearAttention", *[halves(128, 1, 64)] * 3, q_num_heads=1, kv_num_heads=1, update_rule="linear"
    ),
    "long normalised rows of A": lambda: node(
        "com.microsoft.MatMulNBitsMlp",
        halves(100, 2048),
        None,
        halves(2048),
        *weights(4, 2048) * 2,
        K=2048,
        N=4,
        block_size=32,
        activation="silu",
    ),
}


@pytest.mark.parametrize("name", COSTLY_CASES)
def test_judging_stays_within_four_times_the_case(name):
    case = COSTLY_CASES[name]()
    with as_if_large(case):
        assert peaks(case, ["right"])["right"] <= ALLOWED


def test_the_partial_products_of_a_long_row_are_never_all_in_memory():
    case = node("ReduceProd", halves(2, 100_000), i64([1]))
    with as_if_large(case):
        assert peaks(case, ["right"])["right"] <= ALLOWED


@pytest.mark.parametrize("size", [800, 1 << 18])
def test_the_largest_partial_sum_is_carried_from_chunk_to_chunk(size, monkeypatch):
    monkeypatch.setattr("opverify.oracle.compute.chunks._LARGEST_CHUNK", size)
    # In the first row neighbours add up. In the second only every third term does.
    x = np.array([np.r_[-5, np.ones(2997), -5, 1], np.tile([2, -9, -9], 1000)])
    assert AlongAxes(x, [1]).largest_partial_sum(np.asarray).ravel().tolist() == [2997, 2000]


@pytest.mark.parametrize(("op", "filters"), [("Conv", (6, 2)), ("ConvTranspose", (4, 3))])
def test_weights_that_are_too_large_to_keep_give_the_same_sums(op, filters, monkeypatch):
    case = node(op, indices(9, 2, 4, 5, 5, dtype="float32"), indices(9, *filters, 3, 3, dtype="float32"), group=2)
    expected = right(case)
    monkeypatch.setattr(conv, "_LARGEST_PIECE", 1)
    monkeypatch.setattr(conv, "_BYTES_PER_KEPT_WEIGHT", 1000)
    monkeypatch.setattr("opverify.oracle.compute.chunks._LARGEST_CHUNK", 4)
    operator = resolve(case)
    assert np.array_equal(operator.answers()[0].rounded(), expected)
    assert ("weights", "values") not in operator.kept


@pytest.mark.parametrize(
    "case",
    [
        node("DFT", noise(1, 20_000, 1)),
        node("Attention", noise(1, 1, 1, 1), noise(1, 1, 20_000, 1), noise(1, 1, 20_000, 1)),
        node("Attention", *[noise(1, 1, 1, 500)] * 3),
        node(
            "com.microsoft.DynamicQuantizeLSTM",
            noise(1, 2000, 1),
            *[noise(1, 1, 4, dtype="uint8")] * 2,
            *[None] * 5,
            *[np.float32([1]), np.uint8([128])] * 2,
            hidden_size=1,
        ),
    ],
    ids=lambda case: case.op,
)
def test_a_small_case_with_a_large_piece_that_cannot_be_cut_is_refused(case):
    limits = Limits(max_case_bytes=1 << 20)
    assert resolve(case).nbytes < limits.max_case_bytes // 4
    with pytest.raises(LimitExceeded, match="cannot be cut"):
        resolve(case, limits)
