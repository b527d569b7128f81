"""The recurrences of speech models, and of language models with linear attention."""

from collections.abc import Iterator
from typing import Any

from benchmarks.rows import case, noise
from opverify.types.case import Case


def _cell_rows() -> Iterator[Case]:
    """As in the Kokoro speech model."""
    steps, features, hidden = 300, 640, 256
    x = noise([steps, 1, features])
    shared: dict[str, Any] = {"hidden_size": hidden, "direction": "bidirectional"}
    small = {"low": -0.07, "high": 0.07}
    for op, gates in (("RNN", 1), ("GRU", 3), ("LSTM", 4)):
        w, r = (noise([2, gates * hidden, length], "float32", length, **small) for length in (features, hidden))
        yield case(f"{op.lower()}_speech", op, [x, w, r, noise([2, 2 * gates * hidden], seed=2)], **shared)
    w, r = (noise([2, length, 4 * hidden], "uint8", length) for length in (features, hidden))
    levels = [noise([2], low=4e-4, high=6e-4), {"dtype": "uint8", "shape": [2], "values": [128, 127]}]
    inputs = [x, w, r, noise([2, 8 * hidden], seed=2), None, None, None, None, *levels, *levels]
    yield case("quantised_lstm_speech", "com.microsoft.DynamicQuantizeLSTM", inputs, opset=1, **shared)


def _linear_rows() -> Iterator[Case]:
    """As in a gated delta layer of Qwen3.5, on a prompt."""
    tokens, key_heads, heads, width = 512, 16, 32, 128
    q, k = (noise([1, tokens, key_heads * width], seed=seed, low=-0.15, high=0.15) for seed in (1, 2))
    decay, beta = noise([1, tokens, heads], low=-0.5, high=0), noise([1, tokens, heads], seed=2, low=0, high=1)
    inputs = [q, k, noise([1, tokens, heads * width]), noise([1, heads, width, width]), decay, beta]
    counts: dict[str, Any] = {"q_num_heads": key_heads, "kv_num_heads": key_heads, "v_num_heads": heads}
    yield case("linear_attention_prompt", "LinearAttention", inputs, opset=29, **counts)
    op = "com.microsoft.LinearAttention"
    yield case("contrib_linear_attention_prompt", op, inputs, opset=1, q_num_heads=key_heads, kv_num_heads=heads)
    packed = noise([1, tokens, (2 * key_heads + heads) * width])
    fused = [packed, None, None, None, decay, beta, inputs[3], noise([heads]), noise([heads], seed=2)]
    options: dict[str, Any] = {"qk_l2_norm": 1, "gate_activation": "softplus", "beta_activation": "sigmoid"}
    yield case("gated_delta_net_prompt", "com.microsoft.GatedDeltaNet", fused, opset=1, **options)
    gates = [
        noise([16, 4096, heads]),
        noise([heads]),
        noise([heads], low=-16, high=0),
        noise([16, 4096, heads], seed=2),
    ]
    yield case("linear_attention_gate", "com.microsoft.LinearAttentionGate", gates, opset=1)


def _convolution_rows() -> Iterator[Case]:
    """The one before that layer."""
    tokens, channels = 1024, 8192
    weight = noise([channels, 1, 4], seed=2)
    inputs = [noise([1, channels, tokens]), weight, None, noise([1, channels, 3])]
    yield case("causal_conv_prompt", "CausalConvWithState", inputs, opset=27, activation="silu")
    yield case("contrib_causal_conv_prompt", "com.microsoft.CausalConvWithState", inputs, opset=1, activation="silu")
    offsets = {"dtype": "int32", "shape": [4], "values": [0, 700, 701, tokens]}
    inputs = [noise([tokens, channels]), weight, offsets, None, noise([3, channels, 3])]
    yield case("varlen_causal_conv", "com.microsoft.VarlenCausalConvWithState", inputs, opset=1, activation="silu")


def rows() -> Iterator[Case]:
    yield from _cell_rows()
    yield from _linear_rows()
    yield from _convolution_rows()
