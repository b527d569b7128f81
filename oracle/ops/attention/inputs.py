"""Reads and validates what several attention operators take in the same form."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from opverify.errors import NotCovered
from opverify.oracle.core.node import Node
from opverify.oracle.core.readings import Reading
from opverify.oracle.ops.attention.description import (
    Heads,
    Masking,
    Norm,
    Operand,
    Quantisation,
    Rotary,
    ScoreTable,
    Sequences,
)
from opverify.types.dtypes import Array, Shape

MASK_HIDES_KEYS = Reading("mask_hides_keys", "a masked key is left out, and does not get mask_filter_value added")
_MASK_FILTER_VALUE = -10000.0
_QUANTISATIONS = ("NONE", "PER_TENSOR", "PER_CHANNEL")
_CODE_DTYPES = ("int8", "uint8", "float8_e4m3fn")
Operands = tuple[Operand, Operand, Operand]
"""Queries, keys and values."""


def shaped(node: Node, name: str, *lengths: int | str) -> Shape:
    """The shape of an input, which must have these lengths. A name in place of a length allows any."""
    shape = node.input(name).shape
    pairs = zip(shape, lengths, strict=False)
    if len(shape) != len(lengths) or any(isinstance(wanted, int) and given != wanted for given, wanted in pairs):
        node.refuse(name, f"must have the shape [{', '.join(map(str, lengths))}], not {list(shape)}")
    return shape


def has_both(node: Node, first: str, second: str) -> bool:
    """For two inputs that come together or not at all."""
    for given, missing in ((first, second), (second, first)):
        if node.optional(given) is not None and node.optional(missing) is None:
            node.refuse(missing, f"is required with {given}")
    return node.optional(first) is not None


def integers(node: Node, name: str, count: int, lowest: int, highest: int) -> Array:
    """An input with `count` elements, each within a range that includes its ends."""
    tensor = node.input(name)
    if tensor.size != count:
        node.refuse(name, f"must hold {count} elements, not the shape {list(tensor.shape)}")
    values = tensor.numpy().ravel().astype(np.int64)
    check_range(node, name, values, lowest, highest)
    return values


def check_range(node: Node, name: str, values: Array, lowest: int, highest: int) -> None:
    if (is_outside := (values < lowest) | (values > highest)).any():
        node.refuse(name, f"{values[is_outside][0]} is outside the range from {lowest} to {highest}")


def head_count(node: Node, name: str) -> int:
    count = node.attributes[name]
    if count is None or count < 1:
        node.refuse(name, f"must be at least 1, not {count}")
    return int(count)


def check_groups(node: Node, name: str, heads: int, kv_heads: int) -> None:
    if not heads or not kv_heads or heads % kv_heads:
        node.refuse(name, f"{heads} query heads are not a positive multiple of {kv_heads} heads of keys and values")


def head_width(node: Node, name: str, hidden: int, heads: int) -> int:
    if hidden < 1 or hidden % heads:
        node.refuse(name, f"a hidden size of {hidden} is not a positive multiple of {heads} heads")
    return hidden // heads


def scale_of(node: Node, width: int) -> float:
    """ONNX Runtime takes a scale of 0 for none."""
    return finite(node, "scale") or 1 / math.sqrt(width)


def softcap_of(node: Node) -> float:
    return max(finite(node, "softcap"), 0.0)


def finite(node: Node, name: str) -> float:
    value = float(node.attributes[name] or 0)
    if not math.isfinite(value):
        node.refuse(name, f"must be finite, not {value}")
    return value


def keys_before(node: Node) -> int | None:
    """From local_window_size, which counts the query's own position."""
    size = node.attributes["local_window_size"]
    if size < 1 and size != -1:
        node.refuse("local_window_size", f"must be at least 1, or -1 for no window, not {size}")
    return None if size == -1 else min(int(size), np.iinfo(np.int32).max) - 1


def tokens_of(node: Node, name: str, leading: Sequence[int | str], heads: int, width: int | None = None) -> Heads:
    """An input [batch, token, head * channel], or [token, head * channel] where `leading` has one length."""
    *outer, hidden = shaped(node, name, *leading, "hidden_size" if width is None else heads * width)
    batch, tokens = (1, *outer)[-2:]
    return Heads.token_major(name, (batch, heads, tokens, head_width(node, name, hidden, heads)))


def side_by_side(source: str, outer: Shape, heads: Sequence[int], widths: Sequence[int]) -> Operands:
    """Rows that hold all queries of a token, then its keys, then its values. `outer` is [batch, token] or [token]."""
    batch, tokens = (1, *outer)[-2:]
    sizes = [count * width for count, width in zip(heads, widths, strict=True)]
    query, key, value = (
        Operand(Heads.token_major(source, (batch, heads[at], tokens, widths[at]), sum(sizes), sum(sizes[:at])))
        for at in range(3)
    )
    return query, key, value


def interleaved(source: str, shape: Shape) -> list[Operand]:
    """The operands of a tensor [batch, token, head, operand, channel], or of one without the first axis."""
    batch, tokens, heads, count, width = (1, *shape)[-5:]
    strides = (tokens * heads * count * width, count * width, heads * count * width)
    return [Operand(Heads(source, (batch, heads, tokens, width), strides, at * width)) for at in range(count)]


def grouped_operands(node: Node, leading: Sequence[str]) -> Operands:
    """From query, key and value, or from all three packed in query. The keys may have another number of tokens."""
    heads, kv_heads = head_count(node, "num_heads"), head_count(node, "kv_num_heads")
    check_groups(node, "kv_num_heads", heads, kv_heads)
    *outer, hidden = shaped(node, "query", *leading, "hidden_size")
    if not has_both(node, "key", "value"):
        width = head_width(node, "query", hidden, heads + 2 * kv_heads)
        return side_by_side("query", tuple(outer), (heads, kv_heads, kv_heads), (width,) * 3)
    query = tokens_of(node, "query", outer, heads)
    key = tokens_of(node, "key", (*outer[:-1], "kv_sequence_length"), kv_heads, query.width)
    value = tokens_of(node, "value", (*outer[:-1], key.tokens), kv_heads, query.width)
    return Operand(query), Operand(key), Operand(value)


def with_biases(node: Node, operands: Operands, count: int = 3) -> Operands:
    """The input bias has the biases of all three, and the first `count` get theirs."""
    if node.optional("bias") is None:
        return operands
    sizes = [each.new.heads * each.new.width for each in operands]
    shaped(node, "bias", sum(sizes))
    query, key, value = (
        replace(each, bias=sum(sizes[:at])) if at < count else each for at, each in enumerate(operands)
    )
    return query, key, value


def with_norms(node: Node, operands: Operands) -> Operands:
    def normalised(operand: Operand, letter: str) -> Operand:
        shaped(node, f"{letter}_norm_weight", operand.new.width)
        name = "qk_norm_epsilon" if node.attributes.get(f"{letter}_norm_epsilon") is None else f"{letter}_norm_epsilon"
        epsilon = 1e-6 if node.attributes[name] is None else node.attributes[name]
        if not 0 < epsilon < math.inf:
            node.refuse(name, f"must be finite and positive, not {epsilon}")
        return replace(operand, norm=Norm(f"{letter}_norm_weight", epsilon))

    query, key, value = operands
    if not has_both(node, "q_norm_weight", "k_norm_weight"):
        return operands
    return normalised(query, "q"), normalised(key, "k"), value


def with_cache(node: Node, operand: Operand, past: str, present: str | None, rows: int) -> Operand:
    """For an input `past` [batch, head, row, channel], if there is one, and an output `present` with `rows` rows."""
    batch, heads, _, width = operand.new.shape
    if node.optional(past) is not None:
        is_packed = operand.quantisation is not None and operand.quantisation.is_packed
        _, _, held, _ = shaped(node, past, batch, heads, "past_sequence_length", width // 2 if is_packed else width)
        operand = replace(operand, past=Heads.head_major(past, (batch, heads, held, width)))
    return replace(operand, present=Heads.head_major(present, (batch, heads, rows, width))) if present else operand


def past_rows(node: Node, key: str = "past_key", value: str = "past_value") -> int:
    """How many rows both caches have; 0 without them."""
    if not has_both(node, key, value):
        return 0
    _, _, rows, _ = shaped(node, key, "batch_size", "heads", "past_sequence_length", "head_size")
    shaped(node, value, "batch_size", "heads", rows, "head_size")
    return rows


def with_quantisation(node: Node, operand: Operand, letter: str, cache: str, is_packed: bool) -> Operand:
    """`letter` begins the names of the operand's scale and of its attribute for the kind of scale."""
    name, scale = f"{letter}_quant_type", f"{letter}_scale"
    kind, dtype, given = node.choice(name, _QUANTISATIONS), node.input("query").dtype, node.optional(cache)
    if kind == "NONE":
        if given is not None and given.dtype in _CODE_DTYPES:
            node.refuse(name, f"must not be NONE for a cache of {given.dtype}")
        if given is not None and given.dtype != dtype:
            raise NotCovered(
                f"inputs[{node.position(cache)}]", f"a cache of {given.dtype} beside {dtype} is not covered"
            )
        return operand
    wanted = ("uint8",) if is_packed else ("int8", "float8_e4m3fn")
    if node.input(cache).dtype not in wanted:
        node.refuse(cache, f"a quantised cache of {4 if is_packed else 8} bits must be {' or '.join(wanted)}")
    if is_packed and operand.new.width % 2:
        raise NotCovered("inputs[0]", "a cache of 4 bits is covered for even head sizes")
    count = operand.new.heads * operand.new.width if kind == "PER_CHANNEL" else 1
    if node.input(scale).size != count:
        node.refuse(scale, f"must hold {count} elements for {kind}, not the shape {list(node.input(scale).shape)}")
    scales = node.input(scale).numpy()
    if not (np.isfinite(scales) & (scales > 0)).all():
        node.refuse(scale, "must be finite and positive")
    return replace(operand, quantisation=Quantisation(scale, kind == "PER_CHANNEL", is_packed))


def token_positions(node: Node, first: Array, sequences: Sequences, tokens: int) -> Array:
    """[batch, token], counted on from `first`. Padding gets 0."""
    node.limits.check("max_elements", first.size * tokens, "case", "positions")
    steps = np.arange(tokens)
    return np.where(steps < np.maximum(sequences.queries, sequences.new)[:, None], first[:, None] + steps, 0)


def rotary_of(node: Node, width: int, positions: Array, start: int = 0) -> Rotary:
    rows, pairs = shaped(node, "cos_cache", "max_sequence_length", "rotary_dim / 2")
    shaped(node, "sin_cache", rows, pairs)
    if not pairs or start + 2 * pairs > width:
        node.refuse("cos_cache", f"{pairs} pairs from channel {start} on do not fit a head of {width}")
    if positions.size and not 0 <= positions.min() <= positions.max() < rows:
        node.refuse("cos_cache", f"has {rows} rows, but the positions run from {positions.min()} to {positions.max()}")
    return Rotary(2 * pairs, node.flag("rotary_interleaved"), positions, start=start)


def sinks_of(node: Node, heads: int) -> str | None:
    return None if node.optional("head_sink") is None or not shaped(node, "head_sink", heads) else "head_sink"


def table_of(source: str, shape: Shape) -> ScoreTable:
    """For a tensor of this shape, [batch, head, query, key], whose axes of length 1 are broadcast."""
    batch, head, query, key = (math.prod(shape[axis + 1 :]) if shape[axis] != 1 else 0 for axis in range(4))
    return ScoreTable(source, (batch, head, query, key))


def attention_bias(node: Node, batch: int, heads: int, queries: int, keys: int) -> ScoreTable | None:
    if node.optional("attention_bias") is None:
        return None
    shape = shaped(node, "attention_bias", f"{batch} or 1", f"{heads} or 1", queries, keys)
    if shape[0] not in (1, batch) or shape[1] not in (1, heads):
        node.refuse("attention_bias", f"its first axes must be {batch} or 1, and {heads} or 1, not {list(shape[:2])}")
    return table_of("attention_bias", shape)


def with_key_mask(node: Node, masking: Masking, name: str, batch: int, queries: int, keys: int) -> Masking:
    """For a mask of ONNX Runtime's, in any of its forms. It filters keys, and does not hide them."""
    mask = node.optional(name)
    if mask is None:
        return masking
    given = node.attributes["mask_filter_value"]
    if given is not None and not given < math.inf:
        node.refuse("mask_filter_value", f"must not be {given}")
    if not node.reads(MASK_HIDES_KEYS):
        masking = replace(masking, filter_value=_MASK_FILTER_VALUE if given is None else given)
    if mask.shape in ((batch,), (2 * batch,), (3 * batch + 2,)):
        # The ends come first. The longest form goes on with running totals that add nothing to them.
        values = mask.numpy().astype(np.int64)
        starts = values[batch:] if mask.shape == (2 * batch,) else np.zeros(batch, np.int64)
        unpadded = np.stack([starts, values[:batch]], 1)
        check_range(node, name, unpadded, 0, keys)
        return replace(masking, unpadded=unpadded)
    if mask.shape in ((batch, keys), (batch, 1), (1, 1)):
        return replace(masking, mask=table_of(name, (mask.shape[0], 1, 1, mask.shape[1])))
    if mask.shape == (batch, queries, keys):
        return replace(masking, mask=table_of(name, (batch, 1, queries, keys)))
    if len(mask.shape) == 4 and mask.shape[:2] == (batch, 1) and mask.shape[2] == mask.shape[3] >= keys >= queries:
        # Its rows are positions, like its columns.
        return replace(masking, mask=replace(table_of(name, mask.shape), offset=(keys - queries) * mask.shape[3]))
    forms = [[batch], [2 * batch], [3 * batch + 2], [batch, keys], [batch, queries, keys]]
    return node.refuse(name, f"must have one of the shapes {', '.join(map(str, forms))}, not {list(mask.shape)}")


def packed_sequences(node: Node, tokens: int) -> tuple[Array, Array]:
    """The first token of each sequence of a packed batch, and how many it has."""
    name = "cumulative_sequence_length"
    (count,) = shaped(node, name, "batch_size + 1")
    ends = integers(node, name, count, 0, tokens)
    if count < 2 or ends[0] != 0 or ends[-1] != tokens or (np.diff(ends) < 0).any():
        node.refuse(name, f"must rise from 0 to the number of tokens, {tokens}")
    return ends[:-1], np.diff(ends)


def shared_by(batch: int, heads: Heads) -> Heads:
    """For a tensor whose one axis of tokens holds all sequences of a batch."""
    return replace(heads, shape=(batch, *heads.shape[1:]), strides=(0, *heads.strides[1:]))
