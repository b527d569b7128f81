"""What is worked out in pieces, and not all kept, has the values and the bounds of the whole."""

import random

import numpy as np
import pytest

from opverify.oracle.compute import shelf
from opverify.oracle.compute.shelf import Need, Shelf
from opverify.oracle.compute.stream import Stream
from opverify.oracle.core.operator import operators, resolve
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.judging.reading_search import explaining
from tests.oracle.test_large_paths import from_blocks
from tests.support import node, noise

TINY = {
    "compute.chunks._LARGEST_CHUNK": 40,
    "compute.shelf._MOST_BYTES": 2000,
    "ops.attention.head._STRETCH_ELEMENTS": 40,
    "ops.attention.operands._PROJECTED_ELEMENTS": 60,
    "ops.recurrences.cells.matrix._STRIP_ELEMENTS": 30,
    "ops.recurrences.cells.outputs._SEGMENT_ELEMENTS": 10,
    "ops.recurrences.linear.strips._STRIP_ELEMENTS": 25,
}
OF_ONNX = ["Attention", "BatchNormalization", "DFT", "GRU", "GroupNormalization", "LSTM", "NonMaxSuppression", "Unique"]
OF_MICROSOFT = ["Attention", "BiasSoftmax", "DynamicQuantizeLSTM", "EngramGate", "GatedDeltaNet", "GatedRMSNorm"]
OF_MICROSOFT += ["GroupQueryAttention", "LinearAttention", "MatMulNBitsMlp", "SkipGroupNorm", "SkipLayerNormalization"]


@pytest.mark.parametrize("op", OF_ONNX + [f"com.microsoft.{name}" for name in OF_MICROSOFT])
def test_pieces_give_the_same_values_and_bounds(op, monkeypatch):
    # The pushes that bound a recurrence's errors are drawn for a stretch at a time.
    monkeypatch.setattr("opverify.oracle.ops.recurrences.recurrent._STRETCH_ELEMENTS", 20)
    source = random.Random(op)
    generators = [CaseGenerator(op, source.randint) for _ in range(6)]
    for generator in generators:
        generator.prefers_noise = True
    cases = [operators()[op].draw(generator) for generator in generators]

    def results():
        return [from_blocks(answer) for case in cases for answer in resolve(case).answers()]

    whole = results()
    for name, size in TINY.items():
        monkeypatch.setattr(f"opverify.oracle.{name}", size)
    for (values, bounds), (whole_values, whole_bounds) in zip(results(), whole, strict=True):
        largest = np.abs(whole_values[np.isfinite(whole_values)].astype(float)).max(initial=0)
        np.testing.assert_allclose(values.astype(float), whole_values.astype(float), rtol=0, atol=1e-11 * largest)
        # Some bounds are the root of a difference that may cancel.
        np.testing.assert_allclose(bounds, whole_bounds, rtol=0.02, atol=1e-30)


def test_a_shelf_takes_room_only_from_others_that_are_not_needed_more(monkeypatch):
    monkeypatch.setattr(shelf, "_MOST_BYTES", 3 * 80)
    now, later, perhaps = Shelf(Need.NOW), Shelf(Need.LATER), Shelf(Need.PERHAPS)

    def held(one):
        return [key for key in range(4) if one.find(key) is not None]

    for key in range(4):
        now.offer(key, np.zeros(10))
    assert held(now) == [0, 1, 2]
    del now
    for key in range(3):
        later.offer(key, np.zeros(10))
    perhaps.offer(0, np.zeros(10))
    assert (held(later), held(perhaps)) == ([0, 1, 2], [])
    now = Shelf(Need.NOW)
    now.offer(0, np.zeros(10))
    assert (held(now), held(later)) == ([0], [0, 1])


def test_a_stream_runs_once_for_each_pass_in_order(monkeypatch):
    monkeypatch.setattr(shelf, "_MOST_BYTES", 0)
    started = []

    def run(lane):
        started.append(lane)
        return ({key: np.array([lane, key])} for key in range(3))

    stream = Stream(run, lambda key: key == 2, Need.LATER)
    asked = [(0, 0), (0, 0), (0, 2), (1, 1), (0, 2), (1, 0)]
    assert [tuple(stream.piece(*each)) for each in asked] == asked
    assert started == [0, 1, 1]


def test_readings_that_fit_only_a_sample_are_not_taken():
    case = node("MatMul", noise(4, 64, dtype="float16"), noise(64, 4, dtype="float16"))
    operator = resolve(case)
    from_blocks(operator.answers()[0])
    needed = frozenset(sorted(operator.node.open_questions)[-2:])
    assert len(needed) == 2
    assert explaining(operator, lambda other: needed <= other.node.readings, may_fit=lambda other: True) == needed
    assert not explaining(operator, lambda other: False, may_fit=lambda other: True)
