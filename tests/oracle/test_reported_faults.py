"""Faults modelled on public bug reports: the right output passes, and the reported one fails with its cause."""

import json

import numpy as np
import pytest

from benchmarks.planted.products.conv import raw_workgroup_ids
from opverify import Case
from opverify.types.candidate import OutputsSpec
from opverify.types.request import Submission
from tests.support import SHARED, f32, needs_shared, node, noise, right

CAUSES = {
    "gqa_prefill_past_16_keys": {"terms_dropped"},
    "matmulnbits_fp16_partial_sum": {"overflow"},
    "skip_layernorm_shared_skip": {"wrong_broadcast"},
    "gather_2bit_one_block_per_row": {"row_padding"},
    "dequantize_rank1_blocks_int4": {"wrong_broadcast"},
    "dequantize_uint8_below_zero_point": {"unsigned_wrap"},
    "matmul_fp16_partial_row_tile": {"partial_tile"},
    "layernorm_large_mean": {"one_pass_variance"},
    "softmax_fp16_row_of_6000": {"stalled_total"},
    "conv_past_65535_row_tiles": {"dispatch_limit"},
}


def assert_told_apart(engine, case, good, bad, causes):
    def verdict(outputs):
        return engine.verify(case, OutputsSpec(outputs=outputs)).verdict

    assert verdict(good).status == "pass"
    failure = verdict(bad)
    assert failure.status == "fail"
    assert causes <= {finding.cause for finding in failure.diagnosis}


def reports():
    faults = json.loads((SHARED / "reported-faults.json").read_text())["faults"]
    return {each["case"]["name"]: each for each in faults}


@needs_shared
def test_every_report_has_its_causes():
    assert reports().keys() == CAUSES.keys()


@needs_shared
@pytest.mark.parametrize("name", CAUSES)
def test_a_reported_fault(name, engine):
    report = reports()[name]
    case = Case.model_validate(report["case"])
    good = case.expected or [right(case)]
    assert_told_apart(engine, case, good, report["wrong"] or [raw_workgroup_ids(right(case).copy())], CAUSES[name])
    assert engine.evaluate(Submission(case=case)).verdict.status == "pass"


def unsigned_difference():
    x = np.array([0, 9, 250, 31, 32], np.uint8)
    return node("DequantizeLinear", x, f32(0.5), np.uint8(32)), f32(x - np.uint32(32)) / 2


def another_tiles_rows():
    a, b = noise(21, 48, dtype="float16"), noise(48, 8, dtype="float16", seed=1)
    return node("MatMul", a, b), right(node("MatMul", np.concatenate([a[:16], np.roll(a[:5], 16, 1)]), b))


def one_pass_variance():
    x = 500 + noise(3, 32) / 50
    mean = x.mean(1, keepdims=True)
    variance = np.abs((x * x).mean(1, keepdims=True) - mean * mean)
    return node("LayerNormalization", x, np.ones(32, np.float32)), (x - mean) / np.sqrt(variance + f32(1e-5))


def stalled_denominator():
    x = np.full((2, 9000), -3, np.float16)
    return node("Softmax", x), np.full(x.shape, 1 / 2048, np.float16)


def folded_dispatch():
    case = node("Conv", noise(1, 1, 1500, 1400), noise(1, 1, 1, 1))
    return case, raw_workgroup_ids(right(case))


def blocks_taken_as_an_axis():
    x, scales = noise(14, dtype="int8"), f32([0.5, 2, 3, -1])
    return node("DequantizeLinear", x, scales, axis=0, block_size=4), x * np.pad(scales, (0, 10))


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (unsigned_difference, "unsigned_wrap"),
        (another_tiles_rows, "partial_tile"),
        (one_pass_variance, "one_pass_variance"),
        (stalled_denominator, "stalled_total"),
        (folded_dispatch, "dispatch_limit"),
        (blocks_taken_as_an_axis, "wrong_broadcast"),
    ],
)
def test_a_fault_of_the_same_kind(make, cause, engine):
    case, bad = make()
    assert_told_apart(engine, case, [right(case)], [bad], {cause})
