"""Queries, keys and values as attention uses them: projected, normalised and turned, or read from a cache."""

from dataclasses import dataclass, replace
from operator import itemgetter

import numpy as np

from opverify.caching import cached_property
from opverify.oracle.bounds import functions
from opverify.oracle.bounds.estimate import Estimate, finite_or_zero, joined
from opverify.oracle.bounds.precision import Precision
from opverify.oracle.bounds.sums import worst_share
from opverify.oracle.compute.chunks import as_slice, runs, split
from opverify.oracle.core.node import Node
from opverify.oracle.core.readings import Reading
from opverify.oracle.ops.attention.cache_codes import CodeFormat, Codes
from opverify.oracle.ops.attention.description import ROTARY_BASE, Attention, Heads, Norm, Operand, Projection, Rotary
from opverify.oracle.ops.attention.dot_products import Vectors, dot_products
from opverify.oracle.ops.rotary.rotation import Rotation
from opverify.types.dtypes import Array

NEW_TOKENS_UNQUANTISED = Reading(
    "new_tokens_unquantised",
    "new keys and values are attended to as they are given, not as a quantised cache holds them",
)
_FLOAT16_MAGNITUDE = 0x7FFF
_PROJECTED_ELEMENTS = 1 << 19
"""Of the input, and of the weights, that are widened at a time."""


def view_of(flat: Array, heads: Heads) -> Array:
    """The elements of a flat array as [batch, head, token, channel], without a copy."""
    strides = [flat.itemsize * stride for stride in (*heads.strides, 1)]
    return np.lib.stride_tricks.as_strided(flat[heads.offset :], heads.shape, strides)


def stored_layout(operand: Operand, cache: Heads) -> Heads:
    """One of the operand's caches, counted in the elements of its tensor."""
    if operand.quantisation is None or not operand.quantisation.is_packed:
        return cache
    batch, head, token = (stride // 2 for stride in cache.strides)
    return Heads(cache.source, (*cache.shape[:3], cache.width // 2), (batch, head, token), cache.offset // 2)


@dataclass(frozen=True)
class Origins:
    """Where each of some keys or values comes from. One that is neither past nor new does not exist."""

    is_past: Array
    is_new: Array
    sequence: Array
    """The sequence, or the page of a past one."""
    row: Array
    """The row of the cache, or the token within its sequence."""


class Operands:
    """Each method works on one head, and gives a matrix [token, channel]."""

    def __init__(self, node: Node, attention: Attention, dtype: str) -> None:
        self._node = node
        self._attention = attention
        self.dtype = dtype

    def origins(self, sequence: int, positions: Array) -> Origins:
        """Of the keys that a sequence attends to."""
        attention = self._attention
        if attention.pages is not None:
            size = attention.pages.size
            pages = self._array("block_table")[sequence, positions // size].astype(np.int64)
            return self.origins_of_slots(np.where(pages < 0, -1, pages * size + positions % size))
        own = self.own_origins(sequence, positions)
        if attention.beams is None:
            return own
        beams = self._array("cache_indirection").reshape(attention.batch, -1)[sequence]
        sources = own.sequence.copy()
        sources[own.is_past] = sequence - sequence % attention.beams + beams[positions[own.is_past]]
        return replace(own, sequence=sources)

    def own_origins(self, sequence: int, positions: Array) -> Origins:
        """Of the keys that a sequence's own cache holds after this step."""
        sequences = self._attention.sequences
        past, first = sequences.past[sequence], sequences.past_from[sequence]
        is_past = positions < past
        is_new = ~is_past & (positions < past + sequences.new[sequence])
        return Origins(is_past, is_new, np.full(positions.shape, sequence), positions - np.where(is_past, first, past))

    def origins_of_slots(self, slots: Array) -> Origins:
        """Of the rows of a pool of pages after this step. A slot of -1 has none."""
        assert self._attention.pages is not None
        tokens = np.where(slots < 0, -1, self._writers[slots])
        is_new, starts = tokens >= 0, self._attention.sequences.first_token
        owners = np.searchsorted(starts, tokens, side="right") - 1
        pages, rows = np.divmod(slots, self._attention.pages.size)
        sequences, rows = np.where(is_new, owners, pages), np.where(is_new, tokens - starts[owners], rows)
        return Origins(~is_new & (slots >= 0), is_new, sequences, rows)

    @cached_property
    def _writers(self) -> Array:
        """For each slot, the token that is written to it, or -1."""
        pages, pool = self._attention.pages, self._attention.key.past
        assert pages is not None and pool is not None
        writers = np.full(pool.shape[0] * pages.size, -1)
        (tokens,) = np.nonzero(pages.slots >= 0)
        writers[pages.slots[tokens]] = tokens
        return writers

    def largest_magnitudes(self, sequence: int, head: int) -> list[float]:
        """Of the queries, keys and values in all rows that a kernel may read for one head of keys, judged or not.

        Each is NaN if an element is. Those that are projected are only estimated, from above.
        """
        attention, magnitudes = self._attention, []
        owners = sequence if attention.pages is None and attention.beams is None else slice(None)
        for operand, group in ((attention.query, attention.group), (attention.key, 1), (attention.value, 1)):
            heads = slice(head * group, (head + 1) * group)
            if attention.projection is None:
                largest = _largest(view_of(self._array(operand.new.source).ravel(), operand.new)[sequence, heads])
            else:
                given, weights = self._array(attention.projection.input), self._array(attention.projection.weights)
                columns = weights[:, operand.new.offset + head * operand.new.width :][:, : operand.new.width]
                largest = _largest(given[sequence] if given.ndim == 3 else given) * _largest(columns) * len(weights)
            if operand.past is not None:
                past = view_of(self._array(operand.past.source).ravel(), stored_layout(operand, operand.past))
                largest = float(np.maximum(largest, _largest(past[owners, heads])))
            magnitudes.append(largest)
        return magnitudes

    def is_copied(self, operand: Operand) -> bool:
        """Whether new tokens are used just as they are given."""
        is_turned = self._attention.rotary is not None and operand is not self._attention.value
        return not (is_turned or self._attention.projection or operand.norm or operand.bias is not None)

    def copies(self, operand: Operand, head: int, origins: Origins) -> Array:
        """In their own dtype, for an operand that `is_copied` and is not quantised."""
        new = self._given(operand.new, head, origins.sequence[origins.is_new], origins.row[origins.is_new])
        return _merged(origins, self._past(operand, head, origins) if operand.past else new[:0], new)

    def held(self, operand: Operand, head: int, origins: Origins, precision: Precision) -> Estimate:
        """What a cache that is not quantised gets, before it is rounded to the dtype."""
        new = self._computed(operand, head, origins.sequence[origins.is_new], origins.row[origins.is_new], precision)
        return self._after_past(operand, head, origins, new)

    def attended(
        self, operand: Operand, head: int, origins: Origins, precision: Precision
    ) -> tuple[Estimate, Array | None]:
        """The keys or values that go into the products, and any errors of theirs that lean one way.

        Those come from open codes: a kernel gives every NaN the same one.
        """
        new = self.new(operand, head, origins.sequence[origins.is_new], origins.row[origins.is_new], precision)
        if operand.quantisation is None:
            return self._after_past(operand, head, origins, new), None
        codes = self.codes(operand, head, origins, precision)
        doubt = np.maximum(codes.highest - codes.value, codes.value - codes.lowest)
        held = self._stored(Estimate(precision, codes.value, doubt) * self._scale(operand, head, precision))
        if not new.value.size or not self._node.reads(NEW_TOKENS_UNQUANTISED):
            return held, finite_or_zero(np.where(codes.is_open, held.error, 0)) if codes.is_open.any() else None
        return _merged_estimates(origins, held.rearranged(itemgetter(origins.is_past)), new), None

    def new(self, operand: Operand, head: int, sequences: Array, tokens: Array, precision: Precision) -> Estimate:
        """New tokens. Unless they are copies, an implementation may keep them in the tensors' dtype."""
        x = self._computed(operand, head, sequences, tokens, precision)
        return x if self.is_copied(operand) else self._stored(x)

    def code_format(self, operand: Operand) -> CodeFormat:
        assert operand.past is not None and operand.quantisation is not None
        return CodeFormat(self._node.input(operand.past.source).dtype, operand.quantisation.is_packed)

    def codes(self, operand: Operand, head: int, origins: Origins, precision: Precision) -> Codes:
        """What a quantised cache gets. A tolerance cannot stand in for a code's range, so errors are always tracked."""
        precision, code_format = precision.tracking(True), self.code_format(operand)
        x = self.new(operand, head, origins.sequence[origins.is_new], origins.row[origins.is_new], precision)
        new = code_format.nearest(x / self._scale(operand, head, precision))
        past = code_format.read(self._past(operand, head, origins))
        value, lowest, highest = (_merged(origins, past, each) for each in (new.value, new.lowest, new.highest))
        return Codes(value, lowest, highest, _merged(origins, np.zeros(past.shape, bool), new.is_open))

    def _array(self, name: str) -> Array:
        return self._node.input(name).numpy()

    def _stored(self, x: Estimate) -> Estimate:
        return x.stored_as(self.dtype)

    def _scale(self, operand: Operand, head: int, precision: Precision) -> Estimate:
        assert operand.quantisation is not None
        scales = self._array(operand.quantisation.scale).ravel()
        if operand.quantisation.is_per_channel:
            scales = scales.reshape(operand.new.heads, -1)[head]
        return Estimate.read(precision, scales)

    def _given(self, heads: Heads, head: int, sequences: Array, tokens: Array) -> Array:
        view = view_of(self._array(heads.source).ravel(), heads)
        return np.asarray(view[sequences, head, self._attention.sequences.first_token[sequences] + tokens])

    def _past(self, operand: Operand, head: int, origins: Origins) -> Array:
        assert operand.past is not None
        view = view_of(self._array(operand.past.source).ravel(), stored_layout(operand, operand.past))
        return np.asarray(view[origins.sequence[origins.is_past], head, origins.row[origins.is_past]])

    def _after_past(self, operand: Operand, head: int, origins: Origins, new: Estimate) -> Estimate:
        if origins.is_new.all():
            return new
        past = self._past(operand, head, origins) if operand.past else new.value[:0]
        if operand.past and origins.is_past.all():
            return Estimate.read(new.precision, past)
        return _merged_estimates(origins, Estimate.read(new.precision, past), new)

    def _computed(self, operand: Operand, head: int, sequences: Array, tokens: Array, precision: Precision) -> Estimate:
        """Between two steps the result may be kept in the tensors' dtype, as separate operators would keep it."""
        attention, width = self._attention, operand.new.width
        is_computed = attention.projection is not None
        if is_computed:
            x = self._projected(operand.new, head, sequences, tokens, precision)
        else:
            x = Estimate.read(precision, self._given(operand.new, head, sequences, tokens))
        if operand.bias is not None:
            bias = Estimate.read(precision, self._array("bias")[operand.bias + head * width :][:width])
            x, is_computed = (self._stored(x) if is_computed else x) + bias, True
        if operand.norm is not None:
            x, is_computed = self._normalised(x, operand.norm), True
        if attention.rotary is not None and operand is not attention.value:
            positions = attention.rotary.positions[sequences, tokens]
            x = self._turned(self._stored(x) if is_computed else x, attention.rotary, positions)
        return x

    def _projected(self, heads: Heads, head: int, sequences: Array, tokens: Array, precision: Precision) -> Estimate:
        projection = self._attention.projection
        assert projection is not None
        given = self._array(projection.input)
        rows = self._attention.sequences.first_token[sequences] + tokens
        start, depth = heads.offset + head * heads.strides[1], given.shape[-1]
        columns = [as_slice(range(heads.width)[cut], -start) for cut in runs(heads.width, depth, _PROJECTED_ELEMENTS)]

        def of_rows(cut: slice) -> Estimate:
            x = given[rows[cut]] if given.ndim == 2 else given[sequences[cut], rows[cut]]
            return joined([self._product(projection, x, some, precision) for some in columns], axis=1)

        return joined([of_rows(cut) for cut in runs(len(rows), depth, _PROJECTED_ELEMENTS)])

    def _product(self, projection: Projection, x: Array, columns: slice, precision: Precision) -> Estimate:
        weights = self._array(projection.weights)[:, columns]
        if not projection.is_quantised:
            left, right = (Vectors.of(Estimate.read(precision, each)) for each in (x, weights.T))
            return dot_products(precision, left, right)

        def parameter(name: str) -> Array:
            tensor = self._node.optional(name)
            values = np.zeros(1) if tensor is None else tensor.numpy().ravel()
            return values[columns] if values.size > 1 else values

        x, weights = (
            x - parameter("input_zero_point").astype(float),
            weights - parameter("weight_zero_point").astype(float),
        )
        input_scale, weight_scale = (
            Estimate.read(precision, parameter(name)) for name in ("input_scale", "weight_scale")
        )
        # The integers' product is exact, until it is made a float.
        return Estimate.read(precision, (x @ weights).astype(np.int64)) * (input_scale * weight_scale)

    def _normalised(self, x: Estimate, norm: Norm) -> Estimate:
        precision, width = x.precision, x.value.shape[-1]
        squares = x * x
        total = Estimate(precision, squares.value.sum(-1, keepdims=True))
        total = total.off_by(
            lambda: np.sum(squares.error, -1, keepdims=True) + worst_share(precision, width) * total.value
        )
        total = total.overflowing_at(
            lambda: np.isfinite(total.value) & (total.value > precision.largest), precision.breakdown
        )
        inverse = functions.inverse_sqrt(total / float(width) + norm.epsilon, floor=0)
        return self._stored(x * inverse) * Estimate.read(precision, self._array(norm.weight))

    def _turned(self, x: Estimate, rotary: Rotary, positions: Array) -> Estimate:
        precision, pairs = x.precision, rotary.width // 2
        if rotary.has_tables:
            cos, sin = (Estimate.read(precision, self._array(name)[positions]) for name in ("cos_cache", "sin_cache"))
        else:
            # No implementation works out angles in 16 bits.
            wide = Precision.of(self._node, self.dtype, "float32").tracking(precision.tracks_errors)
            exponents = Estimate.constant(wide, -np.log(ROTARY_BASE) * np.arange(pairs) / pairs)
            angles = functions.exp(exponents) * positions[:, None].astype(float)
            cos, sin = (
                replace(self._stored(function(angles)), precision=precision)
                for function in (functions.cos, functions.sin)
            )
        # The rotation turns the first channels, so those that it should skip are moved behind the others.
        shifted = x.rearranged(lambda part: np.roll(part, -rotary.start, -1)) if rotary.start else x
        turned = Rotation(pairs, rotary.is_interleaved).apply(shifted, cos, sin)
        return turned.rearranged(lambda part: np.roll(part, rotary.start, -1)) if rotary.start else turned


def _largest(x: Array) -> float:
    def of_part(part: Array) -> float:
        # Arithmetic on float16 is slow, and magnitudes order like their bits, with NaN on top.
        if part.dtype == np.float16:
            return float((part.view(np.uint16) & _FLOAT16_MAGNITUDE).max().view(np.float16))
        return float(np.abs(part.astype(np.float32) if part.itemsize < 4 else part).max())

    return float(np.max([of_part(x[chunk]) for chunk in split(x.shape)], initial=0))


def _merged(origins: Origins, past: Array, new: Array) -> Array:
    """The rows of `past` and of `new` in their places, and zeros where there is neither."""
    rows = np.zeros((origins.row.size, new.shape[1]), new.dtype)
    rows[origins.is_past], rows[origins.is_new] = past, new
    return rows


def _merged_estimates(origins: Origins, past: Estimate, new: Estimate) -> Estimate:
    def merged(of_past: Array | float, of_new: Array | float) -> Array:
        return _merged(origins, np.broadcast_to(of_past, past.value.shape), np.broadcast_to(of_new, new.value.shape))

    error = 0.0 if past.is_exact and new.is_exact else merged(past.error, new.error)
    overflows = (past.overflows is not False or new.overflows is not False) and merged(past.overflows, new.overflows)
    return Estimate(new.precision, merged(past.value, new.value), error, overflows)
