"""The paths that only large tensors take, forced on small ones by shrinking the chunks."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from threadpoolctl import threadpool_info

from benchmarks.operators import operator_rows
from opverify import load_cases
from opverify.oracle.compute import arrays, blas, chunks
from opverify.oracle.core.operator import operators, resolve
from opverify.oracle.core.type_codes import TYPE_CODES
from opverify.oracle.judging.judge import audit
from opverify.oracle.ops.normalisations import softmax
from opverify.oracle.ops.products import conv
from opverify.oracle.ops.products.contraction import matrix_stacks
from opverify.oracle.ops.reductions.folds import prefixes
from opverify.oracle.ops.reductions.folds.compiled_sums import paired_sums, running_sums
from opverify.types.dtypes import NUMPY_DTYPES, STANDARD_DTYPES, is_float, round_floats
from tests.support import EFFORT, cases, i64, node, noise, right, verdict_on

SHAPES = st.lists(st.integers(1, 7), min_size=1, max_size=4).map(tuple)


@contextmanager
def chunks_of(size):
    with pytest.MonkeyPatch.context() as patch:
        for name in ("_SMALLEST_CHUNK", "_LARGEST_CHUNK"):
            patch.setattr(chunks, name, size)
        for name in ("_SMALLEST_PIECE", "_LARGEST_PIECE"):
            patch.setattr(conv, name, size)
        patch.setattr(chunks, "_COARSENESS", 2)
        patch.setattr(arrays, "_WORTH_A_DETOUR", 1)
        patch.setattr(prefixes, "_SEGMENT", 7)
        patch.setattr(matrix_stacks, "_THIN", 4)
        patch.setattr(softmax, "_LONG_COLUMN", 4)
        yield


def assert_same(first, second):
    assert (first.dtype, first.shape) == (second.dtype, second.shape)
    assert ((first == second) | ((first != first) & (second != second))).all()


def from_blocks(answer):
    """The values and the bounds, as judging sees them."""
    values = np.empty(answer.type.shape, float if is_float(answer.type.dtype) else answer.type.dtype)
    bounds = np.zeros(answer.type.shape)

    def fill(chunk):
        block = answer.block(chunk, True)
        values[chunk], bounds[chunk] = block.values, 0 if block.bound is None else block.bound
        if block.span is not None:
            bounds[chunk] = block.span[1].astype(float) - block.span[0]

    list(answer.each_chunk(fill, True))
    return values, bounds


def assert_rounded_is_what_is_judged(case):
    for answer in resolve(case).answers():
        values, dtype = from_blocks(answer)[0], answer.type.dtype
        assert_same(answer.rounded(), round_floats(values, dtype) if is_float(dtype) else values)
        assert answer.rounded().flags.c_contiguous


@pytest.mark.parametrize("op", list(operators()))
def test_small_chunks_change_neither_values_nor_bounds(op):
    @settings(max_examples=15 * EFFORT)
    @given(cases(op), st.sampled_from([5, 24]))
    def check(case, size):
        assert_rounded_is_what_is_judged(case)
        whole = [from_blocks(answer) for answer in resolve(case).answers()]
        outputs = [answer.rounded() for answer in resolve(case).answers()]
        # A few hundred chunks show as much as thousands do.
        with chunks_of(max(size, outputs[0].size // 300)):
            assert_rounded_is_what_is_judged(case)
            assert verdict_on(case, *outputs).ok
            for answer, (values, bounds) in zip(resolve(case).answers(), whole, strict=True):
                cut_values, cut_bounds = from_blocks(answer)
                if answer.type.dtype != "float64":
                    np.testing.assert_allclose(cut_bounds, bounds, rtol=1e-6)
                with np.errstate(all="ignore"):
                    is_near = np.abs(cut_values.astype(float) - values) <= np.nan_to_num(bounds, posinf=np.inf)
                assert_same(np.where(is_near & (bounds > 0), values, cut_values), values)

    check()


def test_pinned_values_hold_in_small_chunks():
    pinned = [case for case in load_cases() if case.expected and resolve(case).nbytes < 20_000]
    assert len(pinned) > 50
    with chunks_of(16):
        assert [case.name for case in pinned if audit(resolve(case))] == []


@pytest.mark.parametrize(
    "case",
    [
        node("CumSum", noise(5, 6, 7), i64(0)),
        node("CumSum", noise(90), i64(0)),
        node("Softmax", noise(5, 3, 7), axis=1),
        node("ReduceSum", noise(5, 6, 7), i64([1]), keepdims=0),
        node("Concat", noise(9, 2), noise(9, 5), axis=1),
        node("MatMul", noise(6, 3, 4), noise(6, 4, 5)),
    ],
    ids=lambda case: case.op,
)
def test_a_wrong_element_is_found_wherever_it_is(case):
    output = right(case)
    with chunks_of(16):
        for index in np.ndindex(output.shape):
            wrong = output.copy()
            wrong[index] += 0.01
            diff = verdict_on(case, wrong).outputs[0].diff
            assert (diff.mismatches, diff.worst[0].index) == (1, list(index))


@given(SHAPES, st.sets(st.integers(0, 3)), st.integers(1, 60))
def test_chunks_cover_each_element_once_and_leave_axes_uncut(shape, axes, size):
    uncut, visits = [axis for axis in axes if axis < len(shape)], np.zeros(shape, int)
    with chunks_of(size):
        listed = list(chunks.each_chunk(shape, lambda chunk: chunk, uncut=uncut))
        assert listed == list(chunks.split(shape, uncut=uncut))
    for chunk in listed:
        visits[chunk] += 1
        assert all(chunk[axis] == slice(0, shape[axis]) for axis in uncut)
    assert (visits == 1).all()


def test_a_rounded_output_shares_no_memory_with_an_input():
    x = noise(4, 6)
    output = resolve(node("Reshape", x, i64([-1]))).answers()[0].rounded()
    assert not np.shares_memory(output, x)


@pytest.mark.parametrize("source", STANDARD_DTYPES)
def test_casts_at_the_ends_of_each_range(source):
    edges = [
        sign * 2.0**power + step
        for power in (0, 7, 8, 15, 16, 31, 32, 63, 64)
        for sign in (1, -1)
        for step in (-1, -0.5, 0)
    ]
    with np.errstate(all="ignore"):
        x = np.array([*edges, np.nan]).astype(NUMPY_DTYPES[source])
    for code in TYPE_CODES.values():
        case = node("Cast", x, to=code)
        whole = right(case)
        # Alone in its chunk, each element decides whether the plain conversion serves.
        with chunks_of(1):
            assert_same(right(case), whole)
            assert_rounded_is_what_is_judged(case)


@given(SHAPES, st.sets(st.integers(0, 3)))
def test_paired_sums_are_the_sums_of_integers(shape, axes):
    x, axes = noise(*shape, dtype="int16"), tuple(axis for axis in axes if axis < len(shape))
    expected = [each.sum(axes, keepdims=True) for each in (x.astype(int), x.astype(int) ** 2)]
    assert paired_sums(x.astype(np.float32), axes).tolist() == np.array(expected).tolist()


@given(SHAPES, st.integers(0, 3), st.booleans(), st.booleans())
def test_running_sums_are_those_of_integers(shape, axis, exclusive, reverse):
    x, axis = noise(*shape, dtype="int16").astype(int), axis % len(shape)
    flipped = (axis,) * reverse
    expected = [np.flip(np.flip(each, flipped).cumsum(axis), flipped) - each * exclusive for each in (x, x**2)]
    assert running_sums(x.astype(np.float32), axis, exclusive, reverse).tolist() == np.array(expected).tolist()


@pytest.mark.parametrize("size", [2, 16])
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(
    "lengths", [(1, 1, 30, 9), (1, 2, 99, 2), (1, 3, 7, 40), (1, 40, 7, 3), (1, 9, 8, 7), (9, 5, 3, 6), (2, 30, 4, 3)]
)
def test_each_way_to_multiply_is_the_sum_of_products(lengths, transposed, size):
    count, rows, terms, columns = lengths
    left, right_ = noise(count, rows, terms, dtype="int8"), noise(count, terms, columns, dtype="int8", seed=1)
    expected = (np.abs(left[..., None].astype(int)) * np.abs(right_[:, None].astype(int))).sum(2)
    if transposed:
        left, right_ = (each.mT.copy().mT for each in (left, right_))
    with chunks_of(size):
        assert matrix_stacks.multiply(left, right_, lambda x: np.abs(x.astype(float))).tolist() == expected.tolist()


def test_blas_gets_its_threads_back_when_overlapping_work_ends_or_fails():
    def threads():
        return max(each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas")

    before, pieces = threads(), [(slice(n, n + 1),) for n in range(9)]
    first, second = (blas.each_product(pieces, lambda chunk: threads()) for _ in range(2))
    assert {next(first), next(second), *first, *second} == {1}
    with pytest.raises(ZeroDivisionError):
        list(blas.each_product(pieces, lambda chunk: 1 / 0))
    assert threads() == before
    with ThreadPoolExecutor(1) as other_thread:
        assert set(other_thread.submit(list, blas.each_product(pieces, lambda chunk: threads())).result()) == {1}
    assert threads() == before


@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize("k", [1, 4, 19, 20])
def test_top_k_keeps_ties_in_order_and_nan_on_top(k, largest):
    x = np.random.default_rng(0).choice(np.float32([-np.inf, -1, -0.0, 0, 2, 3, 5, np.inf, np.nan]), (40, 20))
    ranks = np.nan_to_num(x, nan=99, posinf=98, neginf=-98) * (-1 if largest else 1)
    expected = [sorted(range(20), key=row.__getitem__)[:k] for row in ranks]
    with chunks_of(50):
        assert resolve(node("TopK", x, i64([k]), largest=largest)).answers()[1].rounded().tolist() == expected


def test_top_k_in_any_order_may_not_repeat_an_element_in_another_chunk():
    x = np.arange(40, dtype=np.float32)
    case, shuffled = node("TopK", x, i64([30]), sorted=0), np.arange(10, 40)
    repeated = np.r_[shuffled[:-1], shuffled[0]]
    with chunks_of(5):
        assert verdict_on(case, x[shuffled], shuffled).status == "ambiguous"
        assert verdict_on(case, x[repeated], repeated).status == "fail"


def test_the_benchmark_has_a_valid_row_for_every_operator():
    assert [resolve(case).node.op for case in operator_rows()] == list(operators())
