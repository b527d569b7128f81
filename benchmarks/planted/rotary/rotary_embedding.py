"""Both RotaryEmbeddings, and their faults."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.planted.numpy_kernel import F16, F32, Kernel, Step, mistake, plant, unchanged
from opverify.types.dtypes import Array


@dataclass(frozen=True, kw_only=True)
class Rotary(Kernel):
    is_interleaved: Callable[[bool], bool] = bool
    partner_distance: Callable[[int, int], int] = lambda pairs, head_size: pairs
    position: Step = unchanged
    from_start: Callable[[Array, int], Array] = lambda start, sequence: start + np.arange(sequence)
    sine_signs: tuple[int, int] = (-1, 1)
    rest: Step = unchanged
    """What the output holds before the pairs are written."""
    heeds_rank: bool = True

    def RotaryEmbedding(self, x: Array, *others: Any, **given: Any) -> Array:
        batch, sequence = len(x), x.shape[-2]
        if others[0].dtype == np.int64:
            positions, cos, sin = others
            if positions.ndim < 2:
                positions = self.from_start(positions, sequence)
        else:
            cos, sin, *listed = others
            positions = listed[0] if listed else np.arange(batch * sequence).reshape(batch, sequence)
        pairs, positions = cos.shape[-1], self.position(np.broadcast_to(positions, (batch, sequence)))
        cos, sin = (each.reshape(-1, pairs).take(positions, 0, mode="clip") for each in (cos, sin))
        heads = x.shape[1] if x.ndim == 4 else given.get("num_heads") or x.shape[2] // (2 * pairs)
        head_axis = 1 if x.ndim == 4 and self.heeds_rank else 2
        by_head = x if head_axis == 1 else x.reshape(batch, sequence, heads, -1)
        cos, sin = np.expand_dims(cos, head_axis), np.expand_dims(sin, head_axis)

        is_interleaved = self.is_interleaved(bool(given.get("interleaved")))
        first = np.arange(pairs) * (2 if is_interleaved else 1)
        second = first + (1 if is_interleaved else self.partner_distance(pairs, by_head.shape[-1]))
        y = self.rest(by_head).copy()
        y[..., first] = by_head[..., first] * cos + self.sine_signs[0] * by_head[..., second] * sin
        y[..., second] = by_head[..., second] * cos + self.sine_signs[1] * by_head[..., first] * sin
        return y.reshape(x.shape)


_KERNEL = Rotary()
_HALVES = mistake("pairs always lie in halves", "interleaved_ignored", is_interleaved=lambda given: False)
_NEIGHBOURS = mistake("pairs are always neighbours", "wrong_interleaved", is_interleaved=lambda given: True)
_FROM_ONE = mistake("positions count from 1", "wrong_position", position=lambda positions: positions + 1)
_BACKWARDS = mistake("the rotation goes backwards", "wrong_sine_sign", sine_signs=(1, -1))
_NO_MINUS = mistake("the minus sign is missing", "wrong_sine_sign", sine_signs=(1, 1))
_HALF_A_HEAD = mistake(
    "partners lie half a head apart", "wrong_rotary_dim", partner_distance=lambda pairs, head_size: head_size // 2
)
_REST_UNWRITTEN = mistake("what is not turned is not copied", "rest_not_copied", rest=np.zeros_like)

FAULTS = [
    *plant(
        "RotaryEmbedding",
        F32,
        _KERNEL,
        _HALVES,
        _BACKWARDS,
        _HALF_A_HEAD,
        mistake("rank 4 is read with the tokens first", "operand_transposed", heeds_rank=False),
        mistake("the positions lack their batch's offset", "first_batch_reused", position=lambda given: given[:1]),
    ),
    *plant("RotaryEmbedding", F16, _KERNEL, _FROM_ONE, _REST_UNWRITTEN),
    *plant(
        "com.microsoft.RotaryEmbedding",
        F16,
        _KERNEL,
        _NEIGHBOURS,
        _NO_MINUS,
        _HALF_A_HEAD,
        mistake("the start is ignored", "wrong_position", from_start=lambda start, sequence: np.arange(sequence)),
        mistake("every token takes the start", "wrong_position", from_start=lambda start, sequence: start),
    ),
]
