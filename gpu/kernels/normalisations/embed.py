"""EmbedLayerNormalization."""

from opverify.gpu.codegen.builder import Builder
from opverify.gpu.codegen.registry import kernel
from opverify.gpu.codegen.teams import team_for
from opverify.gpu.codegen.units import lanes_within
from opverify.gpu.kernels.normalisations.normalization import plan_of
from opverify.oracle.ops.normalisations.embed_layer_normalization import EmbedLayerNormalization


@kernel(EmbedLayerNormalization)
def embed_layer_normalization(op: EmbedLayerNormalization, build: Builder) -> None:
    if op.x.size:
        _normalize_embeddings(op, build)
    if "mask_index" in op.roles:
        _find_first_zeros(op, build)


def _normalize_embeddings(op: EmbedLayerNormalization, build: Builder) -> None:
    batch, sequence, hidden = op.x.shape
    sums = build.scratch("float32", op.x.size)
    lanes = lanes_within(sums, hidden)
    uses = {"sums": sums.write(lanes), **{table: build.input(table).read(lanes) for table in op.tables}}
    for name in ("input_ids", "position_ids", "segment_ids"):
        if op.node.optional(name) is not None:
            uses[name] = build.input(name).read()
    listed = op.node.optional("position_ids")
    uniforms = {"units": hidden // lanes, "positions": sequence if listed is None else listed.size}
    build.dispatch("add_embeddings", batch * sequence * hidden // lanes, uses, uniforms)
    plan_of(op, build, sums).add_passes()


def _find_first_zeros(op: EmbedLayerNormalization, build: Builder) -> None:
    batch, sequence = op.x.shape[:2]
    uses = {"mask_index": build.output(op.roles.index("mask_index")).write()}
    if op.node.optional("mask") is not None:
        uses["mask"] = build.input("mask").read()
    team = team_for(sequence, build.workgroup_size)
    build.dispatch("first_zero", batch * team, uses, {"team": team, "length": sequence})
