"""Tensors of heads on the device, and the table of sequences: what attention_rows.wgsl gives every shader here."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from opverify.gpu.codegen.builder import Builder, Scalar, Storage, Use
from opverify.oracle.ops.attention.description import Attention, Heads
from opverify.types.dtypes import Array
from opverify.types.packing import BYTE_BITS

QUAD = 4
WORD_BITS = 32
Uniforms = dict[str, Scalar | Sequence[Scalar]]


@dataclass(frozen=True)
class Rows:
    """A row is the channels of one head at one token."""

    storage: Storage
    layout: Heads

    @classmethod
    def scratch(cls, build: Builder, dtype: str, shape: tuple[int, int, int, int], is_packed: bool = False) -> "Rows":
        """`is_packed`: all sequences share one axis of tokens."""
        layout = Heads.head_major("scratch", shape)
        if is_packed:
            layout = replace(layout, strides=(0, *layout.strides[1:]))
        return cls(build.scratch(dtype, math.prod(shape[1:] if is_packed else shape)), layout)

    @property
    def width(self) -> int:
        return self.layout.width

    @property
    def is_packed(self) -> bool:
        return self.layout.strides[0] == 0

    @property
    def quads(self) -> int:
        return math.ceil(self.width / QUAD)

    @property
    def alignment(self) -> int:
        """The most elements that divide the start and the length of every row."""
        return math.gcd(self.layout.offset, self.width, *self.layout.strides)

    @property
    def lanes(self) -> int:
        """4 if rows can be read and written in quads, and otherwise 1."""
        return QUAD if self.alignment % QUAD == 0 and self.storage.width > BYTE_BITS else 1

    def narrowed(self, quads: int) -> "Rows":
        """The first so many quads of each row."""
        return replace(self, layout=replace(self.layout, shape=(*self.layout.shape[:3], QUAD * quads)))

    def viewed_as(self, dtype: str) -> "Rows":
        """The same bytes as elements of another size, which must divide the alignment."""
        storage = self.storage.viewed_as(dtype)
        return Rows(storage, _rescaled(self.layout, self.storage.width, storage.width))

    def read(self, lanes: int | None = None) -> "RowUse":
        return RowUse(self.storage.read(lanes or self.lanes), self.layout)

    def write(self, lanes: int | None = None) -> "RowUse":
        lanes = lanes or self.lanes
        return RowUse(
            self.storage.write(lanes) if lanes * self.storage.width >= WORD_BITS else self.storage.atomic(), self.layout
        )


@dataclass(frozen=True)
class RowUse:
    use: Use
    layout: Heads


def _rescaled(layout: Heads, old_size: int, new_size: int) -> Heads:
    """The layout that counts the same memory in elements of another size."""
    batch, head, token, width, offset = (
        length * old_size // new_size for length in (*layout.strides, layout.width, layout.offset)
    )
    return Heads(layout.source, (*layout.shape[:3], width), (batch, head, token), offset)


class Launcher:
    """Dispatches the shaders of one attention."""

    def __init__(self, build: Builder, attention: Attention) -> None:
        self.build = build
        self.sequences = _sequence_fields(attention)
        """For each field of WGSL's Sequence, an array [batch]."""
        self._table = build.table(np.stack(list(self.sequences.values()), axis=1).astype(np.uint32))

    def most(self, field: str) -> int:
        return int(self.sequences[field].max())

    def dispatch(
        self,
        template: str,
        threads: int,
        tensors: Mapping[str, RowUse | Use],
        uniforms: Uniforms,
        workgroup_size: int | None = None,
        **constants: object,
    ) -> None:
        """Like the Builder's. A RowUse also brings its width in elements, and its offset and strides in units."""
        uses = {name: each.use if isinstance(each, RowUse) else each for name, each in tensors.items()}
        layouts = {name: each.layout for name, each in tensors.items() if isinstance(each, RowUse)}
        places: Uniforms = {}
        for name, layout in layouts.items():
            in_units = _rescaled(layout, 1, uses[name].lanes)
            places |= {f"{name}_offset": in_units.offset, f"{name}_stride": in_units.strides}
            places[f"{name}_width"] = layout.width
        self.build.dispatch(
            template,
            threads,
            uses | {"sequences": self._table.read(QUAD)},
            uniforms | places,
            workgroup_size,
            with_rows=tuple(layouts),
            sequence_fields=tuple(self.sequences),
            **constants,
        )


def _sequence_fields(attention: Attention) -> dict[str, Array]:
    """Three whole vectors. Negative numbers wrap around, which adding them undoes."""
    sequences, output, unpadded = attention.sequences, attention.output, attention.masking.unpadded
    end = sequences.past + sequences.new
    if output.strides[0] == 0:
        outputs = np.diff(sequences.first_token, append=output.tokens)
    else:
        outputs = np.full(attention.batch, output.tokens)
    return {
        "first_token": sequences.first_token,
        "queries": sequences.queries,
        # The rows of the output that this sequence fills, padding included.
        "outputs": outputs,
        "query_position": sequences.query_position,
        "past": sequences.past,
        "end": end,
        "key_end": sequences.key_end,
        # Added to a key's position, it gives the key's row among those that the queries attend to.
        "key_row": -sequences.past_from if attention.key.past else sequences.first_token,
        "past_from": sequences.past_from,
        "present_from": sequences.present_from,
        "unpadded_from": np.zeros_like(end) if unpadded is None else np.clip(unpadded[:, 0], 0, end),
        "unpadded_end": end if unpadded is None else np.clip(unpadded[:, 1], 0, end),
    }
