"""MatMul, Gemm, Einsum, Conv and ConvTranspose: what the bound catches, and every path of the kernels."""

import numpy as np
import pytest

from opverify import InvalidCase
from opverify.gpu.codegen.registry import build_program
from opverify.gpu.kernels.products import matrix as products
from opverify.gpu.kernels.products import unfold
from opverify.oracle.core.operator import resolve
from opverify.types.device import Device
from tests.support import f32, i64, node, noise, right, verdict_on


def alike(*shape, seed=0):
    """Of like size and sign."""
    return np.random.default_rng(seed).uniform(0.8, 1.2, shape).astype(np.float32)


def in_order(a, b):
    """The least accurate honest float32 product: one term after the other."""
    return np.cumsum(a[:, :, None] * b, axis=1, dtype=np.float32)[:, -1]


def by_taps(x, w, pad, mode="constant"):
    """A float32 convolution with unit strides."""
    padded = np.pad(x, [(0, 0), (0, 0), (pad, pad), (pad, pad)], mode)
    windows = np.lib.stride_tricks.sliding_window_view(padded, w.shape[2:], (2, 3))
    return np.einsum("nchwij,mcij->nmhw", windows, w, optimize=True)


@pytest.mark.parametrize("terms", [3, 64, 4096])
def test_honest_sums_pass_and_one_dropped_term_fails_everywhere(terms):
    a, b = alike(6, terms), alike(terms, 7, seed=1)
    for case in node("MatMul", a, b), node("Gemm", a, b.T, transB=1), node("Einsum", a, b, equation="ik,kj"):
        assert verdict_on(case, in_order(a, b)).status == "pass"
        assert verdict_on(case, a @ b).status == "pass"
        dropped = verdict_on(case, in_order(a[:, :-1], b[:-1]))
        assert (dropped.status, dropped.outputs[0].diff.mismatches) == ("fail", 42)


@pytest.mark.parametrize("value", [0.1, 1 / 3, 0.7, 1.0001])
def test_a_long_sum_of_equal_terms_passes(value):
    a, b = np.full((1, 4096), value, np.float32), np.ones((4096, 1), np.float32)
    assert verdict_on(node("MatMul", a, b), in_order(a, b)).status == "pass"


def test_float32_factors_may_not_be_rounded_to_float16():
    a, b = noise(32, 256), noise(256, 32, seed=1)
    assert verdict_on(node("MatMul", a, b), f32(a.astype(np.float16)) @ f32(b.astype(np.float16))).status == "fail"


def test_faults_in_a_resnet_convolution_are_caught():
    x, w = alike(1, 448, 7, 7), alike(16, 448, 3, 3, seed=1)
    case, short = node("Conv", x, w, pads=[1] * 4), w.copy()
    short[:, -1, 1, 1] = 0
    assert verdict_on(case, by_taps(x, w, 1)).status == "pass"
    assert verdict_on(case, by_taps(x, short, 1)).outputs[0].diff.mismatches == 16 * 49
    assert verdict_on(case, by_taps(x, w[..., ::-1], 1)).status == "fail"
    assert verdict_on(case, by_taps(x, w, 1, "edge")).status == "fail"


def test_conv_transpose_is_a_convolution_of_the_spread_input():
    x, w = noise(2, 64, 9, 9), noise(64, 5, 4, 4, seed=1)
    spread = np.zeros((2, 64, 17, 17), np.float32)
    spread[..., ::2, ::2] = x
    case = node("ConvTranspose", x, w, strides=[2, 2], pads=[1] * 4)
    assert verdict_on(case, by_taps(spread, w.swapaxes(0, 1)[..., ::-1, ::-1], 2)).status == "pass"
    assert verdict_on(case, by_taps(spread, w.swapaxes(0, 1), 2)).status == "fail"


def test_large_convolutions_are_computed_in_pieces():
    x, w = noise(2, 16, 150, 140), noise(3, 16, 3, 3, seed=1)
    assert verdict_on(node("Conv", x, w, pads=[1] * 4), by_taps(x, w, 1)).status == "pass"


def test_infinities_add_up_as_in_ieee():
    a, b = f32([[np.inf, 1], [np.inf, -np.inf], [2, 3]]), f32([[1, 0, -1], [1, 1, 1]])
    np.testing.assert_array_equal(
        right(node("MatMul", a, b)), [[np.inf, np.nan, -np.inf], [np.nan, np.nan, -np.inf], [5, 3, 1]]
    )


def test_an_infinite_weight_meets_the_padding_unless_it_is_skipped():
    case = node("Conv", f32([[[1, 2]]]), f32([[[np.inf, 1]]]), pads=[1, 0])
    assert verdict_on(case, f32([[[np.nan, np.inf]]])).status == "pass"
    assert verdict_on(case, f32([[[1, np.inf]]])).readings == ["padding_skipped"]
    assert verdict_on(case, f32([[[0, np.inf]]])).status == "fail"


def test_integers_are_exact_and_wrap(on_kernels):
    case = node("Gemm", i64([[2**62 + 1, 3]]), i64([[5], [-7]]), i64([1]), alpha=-1.0, beta=3.0)
    assert right(case).tolist() == [[-(2**62 + 5 - 21) + 3]]
    assert on_kernels(case).status == "pass"
    halved = node("Gemm", i64([[-3]]), i64([[1]]), alpha=0.5)
    assert (right(halved).tolist(), on_kernels(halved).status) == ([[-1]], "unsupported")


def test_float64_products_are_rounded_as_in_ieee(on_kernels):
    random = np.random.default_rng(0)
    a, b = random.integers(0, 2**64, (2, 20000), np.uint64).view(np.float64)
    edges = np.array([0, 5e-324, 3e-310, 0.5, 1, 1.5, 1 + 2**-52, 1.7e308, np.inf, np.nan])
    a[:100], b[:100] = np.repeat(edges, 10), -np.tile(edges, 10)
    case = node("Einsum", a, b, equation="i,i->i").model_copy(update={"atol": 0.0})
    assert on_kernels(case).status == "pass"


@pytest.mark.parametrize(
    ("case", "field"),
    [
        (node("MatMul", f32(1), noise(2)), "inputs[0]"),
        (node("MatMul", noise(2, 1), noise(3, 2)), "inputs[1]"),
        (node("MatMul", noise(2, 1, 1), noise(3, 1, 1)), "inputs[1]"),
        (node("Gemm", noise(2, 2, 2), noise(2, 2), opset=13), "inputs[0]"),
        (node("Gemm", noise(1, 2), noise(2, 2), noise(2, 2)), "inputs[2]"),
        (node("Gemm", noise(1, 2), noise(2, 2), noise(1, 1, 2)), "inputs[2]"),
        (node("Einsum", noise(2), equation="i,j"), "attributes.equation"),
        (node("Einsum", noise(2), equation="i->j"), "attributes.equation"),
        (node("Einsum", noise(2), equation="i->ii"), "attributes.equation"),
        (node("Einsum", noise(2), equation="..i"), "attributes.equation"),
        (node("Einsum", noise(2), equation="ij..."), "inputs[0]"),
        (node("Einsum", noise(2, 1), equation="ii"), "inputs[0]"),
        (node("Conv", noise(1, 2), noise(1, 2)), "inputs[0]"),
        (node("Conv", noise(1, 2, 3), noise(1, 3, 1)), "inputs[1]"),
        (node("Conv", noise(1, 1, 3), noise(1, 1, 9)), "inputs[0]"),
        (node("Conv", noise(1, 1, 3), noise(1, 1, 1), noise(2)), "inputs[2]"),
        (node("Conv", noise(1, 1, 3), noise(1, 1, 1), group=0), "attributes.group"),
        (node("Conv", noise(1, 1, 3), noise(1, 1, 1), strides=[0]), "attributes.strides"),
        (node("Conv", noise(1, 1, 3), noise(1, 1, 1), kernel_shape=[2]), "attributes.kernel_shape"),
        (node("Conv", noise(1, 1, 3), noise(1, 1, 1), pads=[1, 1], auto_pad="VALID"), "attributes.pads"),
        (node("Conv", noise(1, 1, 3), noise(1, 1, 1), pads=[2**62, 0], strides=[2**62]), "attributes"),
        (node("ConvTranspose", noise(1, 1, 3), noise(1, 1, 1), output_padding=[1]), "attributes.output_padding"),
        (node("ConvTranspose", noise(1, 1, 3), noise(1, 1, 1), pads=[2, 2]), "attributes.pads"),
    ],
)
def test_invalid_cases_name_their_field(case, field):
    with pytest.raises(InvalidCase) as raised:
        resolve(case)
    assert raised.value.field == field


@pytest.mark.parametrize("tile", products.TILES, ids=str)
def test_every_tile_with_ragged_edges_and_a_split_sum(tile, on_kernels, monkeypatch):
    monkeypatch.setattr(products, "choose_tile", lambda *extents: (tile, 3))
    conv = node("Conv", noise(2, 6, 9, 8), noise(134, 3, 3, 2), noise(134), group=2, pads=[1, 0, 1, 1])
    for case in conv, node("Gemm", noise(37, 132), noise(140, 37), noise(140), transA=1, transB=1, alpha=0.5):
        assert on_kernels(case, "baseline").status == "pass"


@pytest.mark.parametrize(
    "case",
    [
        node("MatMul", noise(70, 1000, dtype="float16"), noise(1000, 132, dtype="float16", seed=1)),
        node("Conv", noise(1, 90, 7, 7, dtype="float16"), noise(40, 90, 3, 3, dtype="float16", seed=1), pads=[1] * 4),
    ],
)
def test_a_gpu_is_kept_busy_with_parts_of_the_sum(case, passes_on_kernels):
    assert passes_on_kernels(case) == ["matrix"]
    assert passes_on_kernels(case, "baseline", as_gpu=True) == ["matrix", "dot"]


@pytest.mark.parametrize(
    ("x", "w", "attributes"),
    [
        ((2, 6, 9, 8), (10, 3, 3, 2), {"group": 2, "pads": [1, 0, 1, 1]}),
        ((4, 5, 7, 7), (9, 5, 3, 3), {"strides": [2, 1], "dilations": [1, 2]}),
        ((1, 2, 3, 3, 3, 3), (8, 2, 2, 2, 2, 2), {"pads": [1] * 8}),
    ],
)
def test_a_gpu_writes_the_windows_of_a_large_convolution_out(x, w, attributes, passes_on_kernels, monkeypatch):
    monkeypatch.setattr(unfold, "_FEWEST_FILTERS", 0)
    monkeypatch.setattr(unfold, "_LEAST_WORK", 0)
    x, w, bias = (noise(*shape, dtype="float16", seed=seed) for seed, shape in enumerate([x, w, w[:1]]))
    x.flat[0] = np.inf  # Padding reads this element, and must still give 0.
    assert passes_on_kernels(node("Conv", x, w, bias, **attributes), "baseline", as_gpu=True) == ["unfold", "matrix"]


@pytest.mark.parametrize(
    ("case", "passes"),
    [
        (node("MatMul", noise(3, 8, 9, dtype="float16"), noise(9, 12, dtype="float16")), {"matrix"}),
        (node("Einsum", noise(5, 2, 3, 4), noise(4, 6, 2), equation="iabk,kja->jbi"), {"matrix"}),
        (node("MatMul", alike(4, 600_000), alike(600_000, 4)), {"matrix", "dot"}),
        (node("MatMul", noise(3_000_000, dtype="int32"), noise(3_000_000, dtype="int32", seed=1)), {"dot"}),
        (node("Gemm", alike(1, 5000), alike(5000, 33), noise(33), beta=2.0), {"dot"}),
        (node("Gemm", noise(2, 0), noise(0, 3), noise(3)), {"dot"}),
        (node("Conv", noise(1, 2, 3, 3, 3, 3), noise(2, 2, 2, 2, 2, 2), pads=[1] * 8), {"matrix"}),
        (node("Conv", noise(1, 0, 3), noise(2, 0, 2), noise(2), pads=[1, 1]), {"dot"}),
        (node("Conv", noise(1, 8, 65, 64), noise(16, 1, 3, 3), noise(16), group=8, pads=[1] * 4), {"stencil"}),
        (node("Conv", noise(1, 1, 9100), noise(1, 1, 9000), noise(1)), {"window"}),
        (node("ConvTranspose", noise(2, 8, 5, 4), noise(8, 3, 3, 3), group=2, strides=[2, 3]), {"matrix", "window"}),
        (node("ConvTranspose", noise(1, 2, 5), noise(2, 2, 5), group=2, strides=[4], dilations=[6]), {"window"}),
    ],
)
def test_kernel_paths(case, passes, on_kernels):
    program = build_program(resolve(case), Device(id="baseline", name="baseline"))
    assert {each.label for each in program.passes} == passes
    assert on_kernels(case).status == "pass"


@pytest.mark.parametrize("device", [None, "baseline"])
@pytest.mark.parametrize(
    "case",
    [
        node("MatMul", noise(2, 3, 328, dtype="float16"), noise(2, 328, 72, dtype="float16", seed=1)),
        node("Gemm", noise(4, 9000), noise(13, 9000, seed=1), noise(4, 13), transB=1, alpha=0.5, beta=2.0),
        node("MatMul", noise(21, 64, dtype="float16"), noise(64, dtype="float16", seed=1)),
        node("Gemm", noise(4, 17_000, dtype="float16"), noise(17_000, 16, dtype="float16", seed=1), alpha=0.5),
        node("Einsum", noise(2, 3, 16), noise(16, 3, 20, seed=1), equation="ijk,kjl->il"),
    ],
)
def test_a_few_rows_take_the_thin_kernel(case, device, on_kernels):
    assert build_program(resolve(case), Device(id="baseline", name="baseline")).passes[0].label == "thin"
    assert on_kernels(case, device).status == "pass"


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("tile", products.TILES[:2], ids=str)
def test_tiles_load_several_terms_at_once(tile, dtype, on_kernels, monkeypatch):
    monkeypatch.setattr(products, "choose_tile", lambda *extents: (tile, 2))
    case = node("Gemm", noise(37, 44, dtype=dtype), noise(133, 44, dtype=dtype, seed=1), transB=1)
    assert on_kernels(case, "baseline").status == "pass"


@pytest.mark.parametrize("scales", [(1, 1), (1e-15, 1), (1e-25, 1e18), (6e4, 6e4), (1e15, 1e10), (0, 1)])
def test_a_large_product_has_the_bound_of_each_of_its_rows(scales):
    """The large one sums its squares in float32 where that is safe, and a single row never does."""
    left, matrix = noise(256, 1024), noise(1024, 512, seed=1)
    left[0] *= scales[0] / 8
    matrix[:, 0] *= scales[1] / 8

    def first_row_of_bound(rows):
        (answer,) = resolve(node("MatMul", rows, matrix)).answers()
        return answer.block((slice(0, len(rows)), slice(0, 512)), True).bound[0]

    np.testing.assert_allclose(first_row_of_bound(left), first_row_of_bound(left[:1]), rtol=1e-5)
