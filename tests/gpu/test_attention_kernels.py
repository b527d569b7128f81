"""Forces the paths of the attention kernels that only large tensors take, and tries the limits of devices."""

from unittest.mock import patch

import numpy as np
import pytest

from opverify import Unsupported
from opverify.gpu.codegen.registry import build_program
from opverify.gpu.kernels.attention import decode, tiles
from opverify.oracle.core.operator import resolve
from tests.support import node, noise


@pytest.fixture(scope="module")
def run(passes_on_kernels):
    """Without the family's prefix in the labels."""
    return lambda *given, **options: [
        label.removeprefix("attention_") for label in passes_on_kernels(*given, **options)
    ]


def grouped(width, tokens, pasts=(0,), capacity=None, heads=(4, 2), dtype="float16", **attributes):
    """GroupQueryAttention, with NaN in the rows of the caches that a sequence does not use."""
    batch, total = len(pasts), max(pasts) + tokens
    new = [noise(batch, tokens, each * width, dtype=dtype, seed=n) for n, each in enumerate((*heads, heads[1]))]
    caches = [noise(batch, heads[1], capacity or max(pasts), width, dtype=dtype, seed=seed) for seed in (3, 4)]
    for cache in caches:
        for rows, past in zip(cache, pasts, strict=True):
            rows[:, past:] = np.nan
    inputs = [*new, *(caches if any(pasts) else [None, None]), np.int32(pasts) + np.int32(tokens - 1), np.int32(total)]
    return node("com.microsoft.GroupQueryAttention", *inputs, num_heads=heads[0], kv_num_heads=heads[1], **attributes)


@pytest.mark.parametrize(
    ("width", "dtype", "device", "as_gpu"),
    [(64, "float16", "baseline", True), (88, "float32", "baseline", False), (256, "float16", None, False)],
)
def test_large_tiles_cover_whole_and_masked_blocks(run, width, dtype, device, as_gpu):
    case = grouped(width, tokens=70, pasts=(300,), dtype=dtype, local_window_size=290)
    with patch.object(tiles, "_BUSY_INVOCATIONS", 1):
        assert run(case, device, as_gpu)[-1] == "tiles"


def test_values_wider_than_a_tile_are_cut_into_slices(run):
    case = node("Attention", noise(1, 2, 5, 300), noise(1, 1, 70, 300, seed=1), noise(1, 1, 70, 530, seed=2), opset=23)
    assert "tiles" in run(case, "baseline")


@pytest.mark.parametrize(
    ("width", "device", "passes"),
    [(24, None, ["decode"]), (200, None, ["decode"]), (128, "baseline", ["join", "join", "decode"])],
)
def test_decoding_writes_the_caches_itself_where_it_can_bind_them(run, width, device, passes):
    case = grouped(width, tokens=1, pasts=(150, 64, 0), capacity=170, heads=(7, 1))
    with patch.object(decode, "_BUSY_WORKGROUPS", 12):
        assert run(case, device) == [*passes, "merge"]


@pytest.mark.parametrize(("width", "dtype"), [(96, "float16"), (16, "float32")])
def test_a_gpu_decodes_several_wide_rows_at_a_time(run, width, dtype):
    case = grouped(width, tokens=2, pasts=(300, 63, 0), capacity=310, heads=(3, 1), dtype=dtype, local_window_size=200)
    with patch.object(decode, "_BUSY_WORKGROUPS", 1):
        assert run(case, as_gpu=True) == ["decode", "merge"]


@pytest.mark.parametrize("queries", [1, 17], ids=["decode", "tiles"])
def test_keys_that_would_make_a_loop_too_long_are_cut_into_parts(run, queries):
    keys, values = (noise(1, 1, 70_000, 4, seed=seed) for seed in (1, 2))
    with patch.object(decode, "_BUSY_WORKGROUPS", 1), patch.object(tiles, "_BUSY_INVOCATIONS", 1):
        assert run(node("Attention", noise(1, 1, queries, 4), keys, values))[-1] == "merge"


@pytest.mark.parametrize("queries", [2, 20])
def test_probabilities_near_one_do_not_show_the_rounding_of_large_scores(run, queries):
    keys = 4 * noise(1, 1, 20, 64)
    case = node("Attention", keys[:, :, :queries], keys, keys, opset=23, qk_matmul_output_mode=3, scale=1.0)
    assert run(case.model_copy(update={"output_count": 4}))[-2:] == ["scores", "probabilities"]


@pytest.mark.parametrize("queries", [2, 20])
def test_a_query_that_sees_no_key_gives_zeros(run, queries):
    mask = noise(queries, 100) > 0
    mask[0] = False
    mask[1, :70] = False
    run(node("Attention", noise(1, 1, queries, 8), noise(1, 1, 100, 8, seed=1), noise(1, 1, 100, 8, seed=2), mask))


def test_float64_values_are_unsupported(engine):
    case = node("Attention", noise(1, 1, 2, 4), noise(1, 1, 3, 4), noise(1, 1, 3, 4, dtype="float64"), opset=23)
    with pytest.raises(Unsupported, match="does not take float64"):
        build_program(resolve(case), engine.gpus.pick(None))
