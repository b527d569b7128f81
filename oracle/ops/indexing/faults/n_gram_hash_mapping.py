"""How NGramHashMapping goes wrong."""

from collections.abc import Iterator

import numpy as np

from opverify.oracle.judging.diagnosis.trial import Suspect, Trial, suspects_of
from opverify.oracle.ops.indexing.n_gram_hash_mapping import NGramHashMapping
from opverify.types.dtypes import Array


class _SignedRemainder(NGramHashMapping):
    def reduced(self, mixes: Array, sizes: Array) -> Array:
        return np.asarray(np.fmod(mixes, np.maximum(sizes, 1)))


class _UnsignedMix(NGramHashMapping):
    def reduced(self, mixes: Array, sizes: Array) -> Array:
        unsigned = f"u{self.dtype}"
        return np.asarray(mixes.astype(unsigned) % np.maximum(sizes, 1).astype(unsigned)).astype(self.dtype)


class _NarrowMix(NGramHashMapping):
    def mixes(self) -> Array:
        return super().mixes().astype(np.int32).astype(self.dtype)


@suspects_of(NGramHashMapping)
def n_gram_suspects(op: NGramHashMapping, trial: Trial) -> Iterator[Suspect]:
    yield trial.suspect("wrong_remainder", "a negative mix leaves a negative remainder", kind=_SignedRemainder)
    yield trial.suspect("wrong_remainder", "the mix is taken to be unsigned", kind=_UnsignedMix)
    if op.dtype == "int64":
        yield trial.suspect("products_in_32_bits", "the products wrap at 32 bits", kind=_NarrowMix)
    backwards = op.node.input("multipliers").numpy()[op.history :: -1]
    yield trial.suspect("multipliers_reversed", "the oldest token takes the first", {"multipliers": backwards})
    if past := op.node.optional("past_ids"):
        newest_first = past.numpy()[:, ::-1]
        yield trial.suspect("history_reversed", "past_ids is read newest first", {"past_ids": newest_first})
    yield trial.suspect("pad_id_ignored", "missing tokens are 0", pad_id=0)
