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


def rows() -> Iterator[Case]:
    yield from _cell_rows()
