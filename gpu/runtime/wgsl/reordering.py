"""Rewrites a shader so that the invocations of a workgroup change roles. No right kernel can tell."""

from functools import lru_cache

from opverify.gpu.runtime.wgsl.editing import Editor
from opverify.gpu.runtime.wgsl.module import read
from opverify.gpu.runtime.wgsl.subgroups import subgroup_features

ORDERS = (1, 2, 3)
"""Bit 0 runs the invocations backwards. Bit 1 scatters them, so that neighbours are not in one subgroup's lockstep."""
_ROLE = """
@group(0) @binding(SLOT) var<uniform> opverify_order: u32;
fn opverify_role(index: u32, count: u32, together: u32) -> u32 {
  if count % together != 0u { return index; }
  let blocks = count / together;
  let bits = firstLeadingBit(blocks);
  var block = index / together;
  if (opverify_order & 1u) != 0u { block = blocks - 1u - block; }
  if (opverify_order & 2u) != 0u && bits > 0u && (block >> bits) == 0u { block = reverseBits(block) >> (32u - bits); }
  return block * together + index % together;
}"""


@lru_cache(64)
def reordered(wgsl: str, entry_point: str, slot: int) -> str:
    """The shader takes one of `ORDERS` from a further uniform binding, `slot`."""
    module = read(wgsl)
    editor = Editor(module)
    editor.append(_ROLE.replace("SLOT", str(slot)))
    if subgroup_features(module):
        # Only whole subgroups change places, since their lanes work together.
        editor.wrap(
            module.declarations[entry_point],
            index="opverify_role(opverify_given_index, opverify_count, opverify_subgroup_size)",
            values={"subgroup_id": "opverify_index / opverify_subgroup_size"},
            parameters={"subgroup_size": "opverify_subgroup_size"},
        )
    else:
        editor.wrap(module.declarations[entry_point], index="opverify_role(opverify_given_index, opverify_count, 1u)")
    return editor.text()
