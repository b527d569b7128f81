"""NGramHashMapping, a token at a time in Python's integers."""

import numpy as np

from benchmarks.plain.call import Call, Implementation
from opverify.types.dtypes import Array


def _n_gram_hashes(call: Call) -> list[Array]:
    ids, multipliers, sizes = (each.tolist() for each in call.inputs[:3])
    past, offsets, eos, segments = (call.optional(position) for position in range(3, 7))
    longest, per_order = call.attributes["max_ngram_size"], call.attributes["n_head_per_ngram"]
    filler = call.attributes["pad_id"] if eos is None else eos.item()
    resets, half = eos is not None and call.attributes.get("reset_on_eos"), 1 << (8 * call.dtype.itemsize - 1)
    hashes = np.zeros((*call.x.shape, len(sizes)), call.dtype)
    present = np.zeros((len(ids), longest - 1), call.dtype)
    for row, sequence in enumerate(ids):
        history = [filler] * (longest - 1) if past is None else past[row].tolist()
        present[row] = (history + sequence)[1 - longest :]
        newest_first = history[::-1]
        for at, token in enumerate(sequence):
            if segments is not None and at and segments[row, at] != segments[row, at - 1]:
                newest_first = [filler] * (longest - 1)
            if resets and filler in newest_first:
                newest_first = newest_first[: newest_first.index(filler)] + [filler] * longest
            newest_first = [token, *newest_first[: longest - 1]]
            for head, size in enumerate(sizes):
                mix = 0
                for shift in range(head // per_order + 2):
                    mix ^= (newest_first[shift] * multipliers[shift] + half) % (2 * half) - half
                hashes[row, at, head] = mix % size if size > 0 else 0
    return [hashes if offsets is None else hashes + offsets, present]


IMPLEMENTATIONS: dict[str, Implementation] = {"com.microsoft.NGramHashMapping": _n_gram_hashes}
ANY_DTYPE = list(IMPLEMENTATIONS)
