"""Gathers the tensors that attention_masking.wgsl reads."""

import math

from opverify.gpu.codegen.builder import Use
from opverify.gpu.kernels.attention.caches import page_uniforms
from opverify.gpu.kernels.attention.problem import Masks
from opverify.gpu.kernels.attention.rows import Launcher, Uniforms
from opverify.oracle.ops.attention.description import Attention


def masks_of(launcher: Launcher, attention: Attention) -> Masks:
    build, masking = launcher.build, attention.masking
    uses: dict[str, Use] = {}
    uniforms: Uniforms = {}
    for name, table in (("bias", masking.bias), ("mask", masking.mask)):
        if table is not None:
            uses[name] = build.input(table.source).read()
            uniforms |= {f"{name}_offset": table.offset, f"{name}_stride": table.strides}
    if attention.pages is not None:
        uses["block_table"] = build.input("block_table").read()
        uniforms |= page_uniforms(launcher, attention, attention.pages)
    if masking.sparsity is not None:
        layouts, blocks = masking.sparsity.layouts, math.ceil(launcher.most("end") / masking.sparsity.block)
        starts, columns = build.input("block_row_indices"), build.input("block_col_indices")
        kept = build.scratch("uint32", layouts * blocks * blocks)
        build.dispatch(
            "attention_blocks",
            layouts * blocks,
            {"starts": starts.read(), "columns": columns.read(), "kept_blocks": kept.write()},
            {"blocks": blocks, "row_pitch": starts.size // layouts, "column_pitch": columns.size // layouts},
        )
        uses["kept_blocks"] = kept.read()
        uniforms |= {"layouts": layouts, "blocks": blocks, "block": masking.sparsity.block}
    return Masks(uses, uniforms)
