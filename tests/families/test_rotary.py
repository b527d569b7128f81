"""Rotary embeddings: values worked out by hand, what they refuse, and the faults that the diagnosis names."""

import numpy as np
import pytest

from opverify.oracle.compute import chunks
from opverify.oracle.core.operator import resolve
from opverify.oracle.judging.diagnosis import diagnose
from tests.support import assert_refused, f32, i64, node, noise, right, verdict_on

CONTRIB, MULTIMODAL = "com.microsoft.RotaryEmbedding", "com.microsoft.MRotaryEmbedding"
# Position 0 turns nothing, position 1 a quarter, and position 2 a half.
COS, SIN = f32([[1, 1], [0, 0], [-1, -1]]), f32([[0, 0], [1, 1], [0, 0]])
HEAD = f32([[[1, 2, 3, 4]]])


@pytest.mark.parametrize(("interleaved", "expected"), [(0, [-3, -4, 1, 2, 5]), (1, [-2, 1, -4, 3, 5])])
def test_a_quarter_turn_leaves_the_rest_of_an_odd_head(interleaved, expected, on_kernels):
    attributes = {"num_heads": 1, "rotary_embedding_dim": 4, "interleaved": interleaved}
    case = node("RotaryEmbedding", f32([[[1, 2, 3, 4, 5]]]), COS, SIN, i64([[1]]), **attributes)
    assert right(case).ravel().tolist() == expected
    assert on_kernels(case).status == "pass"


def test_a_lone_position_is_where_every_sequence_starts():
    case = node(CONTRIB, np.tile(HEAD, (2, 2, 1)), i64([1]), COS, SIN, scale=2.0)
    assert right(case).tolist() == [[[-3, -4, 1, 2], [-1, -2, -3, -4]]] * 2


@pytest.mark.parametrize(("layout", "streams"), [(0, [0, 1, 1, 2, 2, 2]), (1, [0, 1, 2, 0, 1, 2])])
def test_each_pair_takes_the_position_of_its_stream(layout, streams):
    cos = np.repeat(f32([[0], [1], [2]]), 6, 1)
    attributes = {"num_heads": 1, "mrope_section": [1, 2, 3], "mrope_layout": layout, "scale": 2.0}
    case = node(MULTIMODAL, np.ones((1, 1, 12), np.float32), i64([[[0]], [[1]], [[2]]]), cos, 0 * cos, **attributes)
    assert (right(case).ravel() / 2).tolist() == streams * 2


@pytest.mark.parametrize(
    ("case", "field", "cause"),
    [
        (node("RotaryEmbedding", HEAD, COS, SIN, i64([[1]])), "attributes.num_heads", "must be given"),
        (node("RotaryEmbedding", HEAD, COS, SIN, i64([[1]]), num_heads=3), "attributes.num_heads", "does not divide"),
        (node("RotaryEmbedding", HEAD, COS, SIN, i64([[1]]), num_heads=4), "inputs[0]", "odd size 1"),
        (node("RotaryEmbedding", HEAD, COS, SIN, i64([1]), num_heads=1), "inputs[3]", "shape [1, 1]"),
        (node("RotaryEmbedding", HEAD, COS, SIN, num_heads=1), "inputs[1]", "without position_ids"),
        (node(CONTRIB, HEAD[0], i64([1]), COS, SIN), "inputs[0]", "rank 3 or 4"),
        (node(CONTRIB, HEAD, i64([[-1]]), COS, SIN), "inputs[1]", "position -1"),
        (node(CONTRIB, np.tile(HEAD, (1, 2, 1)), i64([2]), COS, SIN), "inputs[1]", "position 3"),
        (node(CONTRIB, HEAD, i64([1]), COS, SIN[:2]), "inputs[3]", "cos_cache's shape"),
        (node(CONTRIB, HEAD[..., :3], i64([1]), COS, SIN), "inputs[2]", "do not divide"),
        (node(CONTRIB, HEAD, i64([1]), COS, SIN, num_heads=1, rotary_embedding_dim=2), "inputs[2]", "rows of 1"),
        (
            node(CONTRIB, HEAD, i64([1]), COS, SIN, num_heads=1, rotary_embedding_dim=3),
            "attributes.rotary_embedding_dim",
            "even",
        ),
        (
            node(MULTIMODAL, HEAD, i64([[[0]]] * 3), COS, SIN, num_heads=1, mrope_section=[1, 1, 1]),
            "attributes.mrope_section",
            "add up to the 2 pairs",
        ),
    ],
)
def test_refusals(case, field, cause):
    assert_refused(case, field, cause)


def rotary_case(dtype="float32", head_size=24, dim=16, **changes):
    angles = 3 * noise(12, dim // 2, seed=1)
    inputs = {
        "x": noise(2, 5, 3 * head_size, dtype=dtype),
        "positions": i64([[3, 9, 4, 1, 10], [2, 2, 7, 8, 5]]),
        "cos": np.cos(angles).astype(dtype),
        "sin": np.sin(angles).astype(dtype),
    }
    inputs |= {name: changes.pop(name)(inputs[name]) for name in inputs.keys() & changes.keys()}
    return node(CONTRIB, *inputs.values(), num_heads=3, rotary_embedding_dim=dim, **changes)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize(
    ("cause", "fault"),
    [
        ("wrong_interleaved", {"interleaved": 1}),
        ("wrong_sine_sign", {"sin": np.negative}),
        ("wrong_position", {"positions": lambda positions: positions + 1}),
        ("wrong_position", {"positions": lambda positions: i64([0])}),
        ("first_batch_reused", {"positions": lambda positions: positions[[0, 0]]}),
        ("rest_not_copied", {"x": lambda x: x * (np.arange(72) % 24 < 16)}),
    ],
)
def test_faults_are_named(cause, fault, dtype):
    findings = diagnose(resolve(rotary_case(dtype)), [right(rotary_case(dtype, **fault))])
    assert [each.cause for each in findings] == [cause]


def test_an_element_that_is_not_turned_has_no_tolerance():
    case = rotary_case()
    output = right(case)
    output[0, 0, 23] = np.nextafter(output[0, 0, 23], np.float32(9))
    assert verdict_on(case, output).status == "fail"


@pytest.mark.parametrize("chunk", [7, 30])
def test_chunks_may_cut_through_heads(chunk, monkeypatch):
    case = rotary_case()
    whole = right(case)
    monkeypatch.setattr(chunks, "_LARGEST_CHUNK", chunk)
    assert np.array_equal(right(case), whole)


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("dim", [16, 8, 4, 6])
def test_kernels_at_every_vector_width(dim, interleaved, on_kernels):
    assert on_kernels(rotary_case("float16", dim=dim, interleaved=interleaved)).status == "pass"
