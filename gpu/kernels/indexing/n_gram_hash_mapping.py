"""NGramHashMapping."""

import numpy as np

from opverify.errors import Unsupported
from opverify.gpu.codegen.builder import Builder
from opverify.gpu.codegen.registry import kernel
from opverify.oracle.ops.indexing.n_gram_hash_mapping import NGramHashMapping

_LONGEST_HISTORY = 1 << 14
"""An invocation walks back through a whole n-gram, and some drivers end longer loops."""


@kernel(NGramHashMapping)
def n_gram_hash_mapping(op: NGramHashMapping, build: Builder) -> None:
    if op.history > _LONGEST_HISTORY:
        raise Unsupported(f"n-grams of more than {_LONGEST_HISTORY:,} tokens are too long for the built-in kernel")
    node, sizes = op.node, {"length": op.length, "history": op.history, "heads_per_order": op.heads_per_order}
    filler = build.table(np.array([op.pad], op.dtype)) if op.eos is None else build.input("eos_token_id")
    tokens = {"a": build.input().read(), "filler": filler.read()}
    if node.optional("past_ids"):
        tokens["past_ids"] = build.input("past_ids").read()
    others = ("multipliers", "vocab_sizes", "head_offsets", "segment_ids")
    tables = {name: build.input(name).read() for name in others if node.optional(name)}
    for position, uses in enumerate([tokens | tables, tokens][: len(op.outputs)]):
        y, step = build.output(position), "present" if position else "hash"
        build.dispatch(
            "n_gram_hash_mapping", y.size, uses | {"y": y.write()}, sizes, step=step, resets=op.resets_on_eos
        )
