"""The one description of softmax attention that every operator of the family reduces to.

For each sequence `b` of the batch, in this order:

1. `projection` makes one tensor of queries, keys and values.
2. Each of the three gets its `bias`. Queries and new keys get their `norm`, and then `rotary`.
3. The keys are the `past[b]` cached ones, followed by the `new[b]` new ones. A key's index there is its position.
4. A score is `scale * dot(query, key)`, then `softcap * tanh(score / softcap)`, plus what `masking` adds.
5. The output is the values weighted by the softmax of the scores. A query that sees no key gives zeros.

Query head `h` uses key and value head `h // group`. Tensors are referred to by their names in the operator's schema.
"""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Self

import numpy as np

from opverify.types.dtypes import Array

PROJECTED = "projected"
"""The `source` of Heads that lie in the result of the projection."""
ROTARY_BASE = 10_000
"""Without tables, pair `i` of `width` channels is turned by `position * ROTARY_BASE ** (-2 * i / width)`."""


@dataclass(frozen=True)
class Heads:
    """Where the elements [batch, head, token, channel] lie in a flat tensor. Channels are adjacent."""

    source: str
    """The name of an input or an output, or PROJECTED."""
    shape: tuple[int, int, int, int]
    strides: tuple[int, int, int]
    """Of batch, head and token, in elements. The first is 0 where all sequences share one axis of tokens."""
    offset: int = 0

    @classmethod
    def head_major(cls, source: str, shape: tuple[int, int, int, int], offset: int = 0) -> "Heads":
        """In a tensor [batch, head, token, channel]."""
        _, heads, tokens, width = shape
        return cls(source, shape, (heads * tokens * width, tokens * width, width), offset)

    @classmethod
    def token_major(
        cls, source: str, shape: tuple[int, int, int, int], row: int | None = None, offset: int = 0
    ) -> "Heads":
        """In a tensor [batch, token, head * channel], or from `offset` on in longer rows of `row` elements."""
        _, heads, tokens, width = shape
        row = heads * width if row is None else row
        return cls(source, shape, (tokens * row, width, row), offset)

    @property
    def heads(self) -> int:
        return self.shape[1]

    @property
    def tokens(self) -> int:
        return self.shape[2]

    @property
    def width(self) -> int:
        return self.shape[3]


@dataclass(frozen=True)
class Quantisation:
    """How a cache holds `x`: as `x / scale`, rounded to nearest and clamped to the range of the cache's dtype."""

    scale: str
    """A float32 input with one element, or one for each [head, channel]."""
    is_per_channel: bool
    is_packed: bool = False
    """Each byte holds two numbers from -8 to 7, plus 8, the first in its low half. The cache's Heads count numbers."""


@dataclass(frozen=True)
class Norm:
    """`x / sqrt(mean(x * x) + epsilon) * weight`, over the channels of a head."""

    weight: str
    epsilon: float


@dataclass(frozen=True)
class Operand:
    """The queries, the keys or the values. Only the last two have caches, and only the first two a norm."""

    new: Heads
    bias: int | None = None
    """Where its biases, [head, channel], begin in the input "bias"."""
    norm: Norm | None = None
    past: Heads | None = None
    """Row `r` holds position `past_from[b] + r`. With `pages` its axes are [page, head, row, channel]."""
    present: Heads | None = None
    """An output. Row `r` gets position `present_from[b] + r`; rows after the last position are not judged."""
    quantisation: Quantisation | None = None
    """Of `past` and `present`. New tokens too are attended to as the cache holds them."""
    leading: int | None = None
    """Set if the values are the first so many channels of the cached keys. The other fields are then the keys'."""


@dataclass(frozen=True)
class Projection:
    """The product of `input` [tokens..., depth] and `weights` [depth, columns], which are names of inputs."""

    input: str
    weights: str
    is_quantised: bool = False
    """Both are integers, with the inputs input_zero_point, weight_zero_point, input_scale and weight_scale."""


@dataclass(frozen=True)
class Rotary:
    """Turns the channels from `start` to `start + width` of the queries and the new keys, in pairs."""

    width: int
    is_interleaved: bool
    """A pair is two neighbours. Otherwise it is one channel from each half."""
    positions: Array
    """[batch, token]: the row of the tables for each new token, counted from the sequence's first. All are valid."""
    has_tables: bool = True
    """The inputs cos_cache and sin_cache, [position, width / 2]. Without them, see ROTARY_BASE."""
    start: int = 0


@dataclass(frozen=True)
class Sequences:
    """What differs between the sequences of a batch. Each field is an int64 array [batch]."""

    first_token: Array
    """Added to the token index of the queries, the new keys and values, and the output. Not 0 in packed batches."""
    queries: Array
    """How many queries are real. The output's rows after them are padding, and are not judged."""
    past: Array
    new: Array
    query_position: Array
    """Of the first query, among the keys. It may be negative."""
    key_end: Array
    """Keys from this position on are hidden. It is at most `past + new`."""
    past_from: Array
    """Not 0 once a windowed cache has dropped keys. The window hides those."""
    present_from: Array

    @classmethod
    def of(
        cls, batch: int, queries: Array | int, new: Array | int, past: Array | int = 0, **others: Array | int
    ) -> Self:
        """Unless `others` say otherwise, the queries begin where the new keys do, and no key is hidden or dropped."""
        fields = {"first_token": 0, "query_position": past, "key_end": past + new, "past_from": 0, "present_from": 0}
        fields |= {"queries": queries, "past": past, "new": new, **others}
        return cls(**{name: np.broadcast_to(np.asarray(each, np.int64), batch) for name, each in fields.items()})


@dataclass(frozen=True)
class ScoreTable:
    """An input with an element for each [batch, head, query, key position]. Queries count from 0 in each sequence."""

    source: str
    strides: tuple[int, int, int, int]
    """In elements; 0 along an axis that is broadcast."""
    offset: int = 0


@dataclass(frozen=True)
class Sparsity:
    """Hides blocks of `block` by `block` positions. Head `h` has layout `h % layouts`.

    The inputs block_row_indices and block_col_indices list the blocks that are kept, as compressed sparse rows.
    """

    block: int
    layouts: int


@dataclass(frozen=True)
class Masking:
    """A hidden key has no weight, whatever its score. A filtered key has `filter_value` added to its score."""

    before: int | None = None
    """A query at position `p` sees the keys from `p - before` on. None: from the first."""
    after: int | None = None
    """It sees those up to `p + after`, so 0 makes attention causal. None: up to `key_end`."""
    bias: ScoreTable | None = None
    """Added to the scores. Minus infinity hides a key."""
    mask: ScoreTable | None = None
    """Of bool or int32. Keys are filtered where it is not above 0."""
    unpadded: Array | None = None
    """[batch, 2]: keys before the first position, and from the second on, are filtered."""
    filter_value: float = float("-inf")
    """Minus infinity hides the filtered keys."""
    sparsity: Sparsity | None = None


@dataclass(frozen=True)
class Pages:
    """The caches are pools of pages. New tokens are written first, and then all keys are read from the pools.

    Position `p` of sequence `b` is row `p % size` of page `block_table[b, p // size]`. A page of -1 hides its keys.
    `present` is all of `past` with the new tokens in it, and all of it is judged.
    """

    size: int
    slots: Array
    """[token]: `page * size + row`, where each new token is written; -1 if it is not. No slot occurs twice."""


class Stage(IntEnum):
    """How far the scores have come."""

    SCALED = 0
    CAPPED = 1
    MASKED = 2
    """Hidden keys have minus infinity."""
    PROBABILITIES = 3


@dataclass(frozen=True)
class ScoreOutput:
    """An output [batch, head, query, key position]. Columns from `past + new` on count as hidden."""

    name: str
    stage: Stage
    columns: int
    judges_hidden: bool = True
    """False where the operator leaves open what a hidden key's element holds."""


@dataclass(frozen=True)
class Attention:
    query: Operand
    key: Operand
    value: Operand
    output: Heads
    sequences: Sequences
    scale: float
    softcap: float = 0.0
    """0: none."""
    masking: Masking = field(default_factory=Masking)
    projection: Projection | None = None
    rotary: Rotary | None = None
    sinks: str | None = None
    """An input [head]: one more score in each softmax, which has no value."""
    has_zero_sink: bool = False
    """The same with a score of 0, where there are no `sinks`."""
    beams: int | None = None
    """Past position `p` of sequence `b` is read from sequence `b // beams * beams + cache_indirection[b, p]`.

    That input is taken as [batch, position]. `present` is not reordered.
    """
    pages: Pages | None = None
    scores: ScoreOutput | None = None
    softmax_dtype: str | None = None
    """Where the node names one, the scores and the probabilities may be rounded to it. A kernel need not do that."""
    defines_empty_rows: bool = False
    """Whether the operator's definition says that a query without keys gives zeros. If not, its row is not judged."""

    @property
    def batch(self) -> int:
        return self.query.new.shape[0]

    @property
    def most_keys(self) -> Array:
        """[batch]: no query of the sequence sees more keys than this."""
        keys, masking = self.sequences.key_end - self.sequences.past_from, self.masking
        if masking.before is None or masking.after is None:
            return np.asarray(keys)
        return np.asarray(np.minimum(keys, masking.before + masking.after + 1))

    @property
    def group(self) -> int:
        """How many query heads share one head of keys and values."""
        return self.query.new.heads // self.key.new.heads
