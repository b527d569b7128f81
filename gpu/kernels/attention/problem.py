"""Attention once its queries are ready, and what the two kernels that compute it have in common."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from opverify.gpu.codegen.builder import VECTOR_BYTES, Storage, Use
from opverify.gpu.codegen.teams import team_for
from opverify.gpu.kernels.attention.rows import QUAD, Launcher, Rows, RowUse, Uniforms
from opverify.oracle.ops.attention.description import Attention

_UNBOUNDED = 1 << 30
"""A side of the window that hides nothing. Adding a position to it does not overflow."""
_MERGING_THREADS = 1 << 15
"""Enough to merge records quickly. Larger teams only spend longer at their barriers."""
LONGEST_LOOP = 1 << 15
"""The most turns that the loops of one invocation take. More keys are cut into parts."""


@dataclass(frozen=True)
class Masks:
    """What attention_masking.wgsl reads."""

    uses: Mapping[str, Use]
    uniforms: Uniforms


@dataclass(frozen=True)
class Problem:
    launcher: Launcher
    attention: Attention
    query: Rows
    output: Rows
    masks: Masks
    sinks: Storage | None = None

    @property
    def tokens(self) -> int:
        """The most queries of one sequence, padding included."""
        return self.launcher.most("outputs")

    @property
    def rows(self) -> int:
        """The queries that share one head of keys."""
        return self.tokens * self.attention.group

    @property
    def key_heads(self) -> int:
        """Of all sequences together."""
        return self.attention.batch * self.attention.key.new.heads

    @property
    def filters(self) -> bool:
        return self.attention.masking.mask is not None or self.attention.masking.unpadded is not None

    @property
    def has_only_a_window(self) -> bool:
        """Whether the scores of the keys within a query's window are just their scaled products."""
        return not (self.masks.uses or self.filters or self.attention.softcap)

    @property
    def unrolls(self) -> bool:
        """Whether shaders are written for the speed of a GPU, rather than for a software driver to compile soon."""
        return not self.launcher.build.device.software

    def keys_seen(self, tokens: int) -> int:
        """The most keys from the first that so many neighbouring tokens see to the last."""
        before, after = self._window()
        held = self.launcher.sequences["key_end"] - self.launcher.sequences["past_from"]
        return max(min(int(held.max()), before + tokens + after), 0)

    def fits(self, vectors: int) -> bool:
        """Whether workgroup memory holds so many vectors."""
        return vectors * VECTOR_BYTES <= self.launcher.build.device.limits["max-compute-workgroup-storage-size"]

    def can_bind(self, tensors: Sequence[Storage]) -> bool:
        """Whether one shader can bind these beside the masks, the table of sequences and its result."""
        storages = [*tensors, *(use.storage for use in self.masks.uses.values()), self.output.storage]
        bindings = sum(len(storage.pages) for storage in storages) + 1
        return bindings <= self.launcher.build.device.limits["max-storage-buffers-per-shader-stage"]

    def dispatch(
        self,
        template: str,
        threads: int,
        tensors: Mapping[str, RowUse | Use],
        uniforms: Uniforms,
        workgroup_size: int | None = None,
        **constants: object,
    ) -> None:
        """For a shader that includes attention_masking.wgsl."""
        attention = self.attention
        before, after = self._window()
        scoring: Uniforms = {
            "key_heads": attention.key.new.heads,
            "group": attention.group,
            "scale": float(attention.scale),
            "softcap": float(attention.softcap),
            "inverse_softcap": 1 / attention.softcap if attention.softcap else 0.0,
            "before": np.int32(before),
            "after": np.int32(after),
            "filter_bits": int(np.float32(attention.masking.filter_value).view(np.uint32)),
        }
        self.launcher.dispatch(
            template,
            threads,
            {**tensors, **self.masks.uses},
            self._sizes() | scoring | self.masks.uniforms | uniforms,
            workgroup_size,
            has_softcap=bool(attention.softcap),
            filters=self.filters,
            unrolls=self.unrolls,
            **constants,
        )

    def attend(
        self,
        template: str,
        parts: int,
        workgroups: int,
        tensors: Mapping[str, RowUse],
        uniforms: Uniforms,
        workgroup_size: int,
        **constants: object,
    ) -> None:
        """Runs a kernel with `workgroups` for each of the `parts` of the keys, and merges those if it must."""
        records = None
        if parts > 1 or self.sinks or self.attention.has_zero_sink:
            queries = self.key_heads * self.rows
            records = self.launcher.build.scratch("float32", parts * queries * (1 + self.output.quads) * QUAD)
        target: dict[str, RowUse | Use] = {"records": records.write(QUAD)} if records else {"y": self.output.write()}
        threads = parts * workgroups * workgroup_size
        self.dispatch(
            template, threads, {**tensors, **target}, uniforms | {"parts": parts}, workgroup_size, **constants
        )
        if records:
            self._merge(records, parts)

    def _merge(self, records: Storage, parts: int) -> None:
        quads = self.key_heads * self.rows * self.output.quads
        members = max(min(parts, _MERGING_THREADS // quads), math.ceil(parts / LONGEST_LOOP))
        team = team_for(members, self.launcher.build.workgroup_size)
        self.fold(
            "attention_merge", quads, team, {"records": records.read(QUAD), "y": self.output.write()}, {"parts": parts}
        )

    def fold(
        self, template: str, teams: int, team: int, tensors: Mapping[str, RowUse | Use], uniforms: Uniforms
    ) -> None:
        """For a shader that includes attention_states.wgsl."""
        self.launcher.dispatch(
            template,
            teams * team,
            {**tensors, "sinks": self.sinks.read()} if self.sinks else tensors,
            self._sizes() | uniforms | {"team": team},
            has_zero_sink=self.attention.has_zero_sink,
        )

    def _sizes(self) -> Uniforms:
        return {
            "batch": self.attention.batch,
            "heads": self.output.layout.heads,
            "tokens": self.tokens,
            "value_quads": self.output.quads,
            "parts": 1,
        }

    def _window(self) -> tuple[int, int]:
        before, after = self.attention.masking.before, self.attention.masking.after
        return (
            _UNBOUNDED if before is None else min(before, _UNBOUNDED),
            _UNBOUNDED if after is None else min(after, _UNBOUNDED),
        )
