"""The exact twin of an attention case, in which one key more or less shows among thousands.

All scores are 0, so the output is a plain mean. The value at position `p` has a single channel that is not zero,
`p % width`, and each channel's terms cancel in pairs. So a mean is one term at the most, whatever its length.
"""

import numpy as np

from opverify.oracle.core.node import Node
from opverify.oracle.judging.twins import Twins, weighted_mean_twins
from opverify.oracle.ops.attention.description import Attention, Heads
from opverify.oracle.ops.attention.operands import view_of
from opverify.types.dtypes import Array

_CONSTANTS = {"bias": 0, "head_sink": 0, "cos_cache": 1, "sin_cache": 0, "q_norm_weight": 0, "k_norm_weight": 1}
"""These leave the scores at 0 and the values as they are."""


def attention_twins(node: Node, attention: Attention) -> Twins | None:
    """There is none where the values are computed, and so cannot be chosen freely."""
    key, value, sequences = attention.key, attention.value, attention.sequences
    if attention.projection or key.quantisation or value.quantisation or value.norm:
        return None

    def inputs(term: int) -> dict[int, Array]:
        constants = {name: number for name, number in _CONSTANTS.items() if node.optional(name) is not None}
        if attention.masking.bias is not None:
            constants[attention.masking.bias.source] = 0
        constants |= {
            heads.source: 0 for heads in (attention.query.new, key.new, key.past, value.new, value.past) if heads
        }
        arrays = {name: np.full(node.input(name).shape, number, np.int8) for name, number in constants.items()}

        def view(heads: Heads) -> Array:
            return view_of(arrays[heads.source].ravel(), heads)

        # A norm of zeros would divide by its epsilon, which 16 bits may flush.
        for heads in (attention.query.new if attention.query.norm else None, key.new, key.past):
            if heads is not None and (value.leading is None or heads is attention.query.new):
                view(heads)[...] = 1
        for sequence in range(attention.batch):
            past, first = sequences.past[sequence], sequences.past_from[sequence]
            tokens, cached = np.arange(sequences.new[sequence]), np.arange(first, past)
            places = [
                (value.new, np.full_like(tokens, sequence), sequences.first_token[sequence] + tokens, past + tokens)
            ]
            if value.past is not None and attention.pages is not None:
                pages, rows = np.divmod(cached, attention.pages.size)
                places.append((value.past, node.input("block_table").numpy()[sequence, pages], rows, cached))
            elif value.past is not None:
                places.append((value.past, np.full_like(cached, sequence), cached - first, cached))
            for heads, outer, rows, positions in places:
                turns, channels = np.divmod(positions, attention.output.width)
                view(heads)[outer, :, rows, channels] = (term * _signs(turns, channels))[:, None]
        return {position: array for name, array in arrays.items() if (position := node.position(name)) is not None}

    return weighted_mean_twins(node, int(attention.most_keys.max(initial=0)), inputs)


def _signs(turns: Array, channels: Array) -> Array:
    """Turns 0 and 1 cancel, then 2 and 3, and so on. Odd channels pair 1 with 2, so no run of keys cancels in all.

    Which of a pair is positive follows the bits of its number, so that no stride of keys cancels either.
    """
    pairs, member = np.divmod(turns + channels % 2, 2)
    return np.where((np.bitwise_count(pairs * (2 * channels + 1)) + member) % 2, -1, 1)
