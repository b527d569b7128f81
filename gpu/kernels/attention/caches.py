"""Puts past and new keys or values together, for the new cache and for the queries to attend to."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from opverify.gpu.codegen.builder import Use
from opverify.gpu.codegen.units import lanes_within
from opverify.gpu.kernels.attention.rows import WORD_BITS, Launcher, Rows, RowUse, Uniforms
from opverify.gpu.kernels.movement.copy import copy
from opverify.oracle.ops.attention.description import Attention, Pages


@dataclass(frozen=True)
class Cache:
    """The rows of the keys or of the values, all of one dtype."""

    new: Rows
    past: Rows | None
    present: Rows | None


def fill_cache(launcher: Launcher, attention: Attention, cache: Cache) -> Rows:
    """Writes `present`, if there is one. Returns every sequence's rows, placed as its `key_row` says."""
    if attention.pages is not None:
        return _through_pages(launcher, attention, attention.pages, cache)
    sources = {"added": cache.new} | ({"past": cache.past} if cache.past else {})
    if cache.present is not None:
        _join(launcher, cache.present, sources, is_present=True)
    if cache.past is None:
        return cache.new
    sequences = attention.sequences
    lookups: dict[str, Use] = {}
    uniforms: Uniforms = {}
    if attention.beams is not None:
        beams = launcher.build.input("cache_indirection")
        lookups, uniforms = (
            {"beams": beams.read()},
            {"beams": attention.beams, "beam_positions": beams.size // attention.batch},
        )
    elif not sequences.new.any():
        return cache.past
    elif cache.present is not None and np.array_equal(sequences.present_from, sequences.past_from):
        return cache.present
    return _join(launcher, _room_for_all(launcher, attention, cache.new), sources, lookups, uniforms)


def page_uniforms(launcher: Launcher, attention: Attention, pages: Pages) -> Uniforms:
    """For a shader that looks positions up in the block table."""
    return {"pages": launcher.build.input("block_table").size // attention.batch, "page_size": pages.size}


def _through_pages(launcher: Launcher, attention: Attention, pages: Pages, cache: Cache) -> Rows:
    build, past = launcher.build, cache.past
    assert past is not None
    pool = cache.present or replace(past, storage=build.scratch(past.storage.dtype, past.storage.size))
    copy(build, past.storage, pool.storage)
    tensors, units = _in_units({"added": cache.new, "pool": pool}, written="pool")
    heads = pool.layout.heads
    launcher.dispatch(
        "attention_slots",
        pages.slots.size * heads * units,
        {**tensors, "slots": build.table(pages.slots.astype(np.int32)).read()},
        {"units": units, "heads": heads, "page_size": pages.size},
    )
    joined, lookups = _room_for_all(launcher, attention, pool), {"block_table": build.input("block_table").read()}
    return _join(launcher, joined, {"past": pool}, lookups, page_uniforms(launcher, attention, pages))


def _room_for_all(launcher: Launcher, attention: Attention, like: Rows) -> Rows:
    held = int(np.max(launcher.sequences["end"] - launcher.sequences["past_from"]))
    return Rows.scratch(launcher.build, like.storage.dtype, (attention.batch, like.layout.heads, held, like.width))


def _join(
    launcher: Launcher,
    joined: Rows,
    sources: Mapping[str, Rows],
    lookups: Mapping[str, Use] | None = None,
    uniforms: Uniforms | None = None,
    is_present: bool = False,
) -> Rows:
    tensors, units = _in_units({**sources, "joined": joined}, written="joined")
    batch, heads, rows, _ = joined.layout.shape
    launcher.dispatch(
        "attention_join",
        batch * heads * rows * units,
        {**tensors, **(lookups or {})},
        {"units": units, "rows": rows, "heads": heads, "is_present": int(is_present), **(uniforms or {})},
    )
    return joined


def _in_units(tensors: Mapping[str, Rows], written: str) -> tuple[dict[str, RowUse], int]:
    """The tensors in the largest units that all their rows consist of, and the number of those in a row."""
    bits = math.gcd(*(rows.alignment * rows.storage.width for rows in tensors.values()))
    lanes = 1
    if bits % WORD_BITS == 0:
        tensors = {name: rows.viewed_as("uint32") for name, rows in tensors.items()}
        lanes = lanes_within(tensors[written].storage, bits // WORD_BITS)
    uses = {name: rows.write(lanes) if name == written else rows.read(lanes) for name, rows in tensors.items()}
    return uses, tensors[written].width // lanes
