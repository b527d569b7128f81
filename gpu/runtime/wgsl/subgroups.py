"""What a shader asks of subgroups."""

from opverify.gpu.runtime.wgsl.editing import built_in_values
from opverify.gpu.runtime.wgsl.module import Module

TAKE_A_LANE = frozenset(
    {"subgroupBroadcast", "subgroupShuffle", "subgroupShuffleXor", "subgroupShuffleUp", "subgroupShuffleDown"}
    | {"quadBroadcast"}
)
"""The functions whose second argument is a lane, or a distance to one."""
FUNCTIONS = TAKE_A_LANE | frozenset(
    {"subgroupAdd", "subgroupExclusiveAdd", "subgroupInclusiveAdd", "subgroupMin", "subgroupMax"}
    | {"subgroupMul", "subgroupExclusiveMul", "subgroupInclusiveMul", "subgroupAnd", "subgroupOr", "subgroupXor"}
    | {"subgroupAll", "subgroupAny", "subgroupBallot", "subgroupElect", "subgroupBroadcastFirst"}
    | {"quadSwapX", "quadSwapY", "quadSwapDiagonal"}
)
BUILT_IN_VALUES = frozenset({"subgroup_size", "subgroup_invocation_id", "subgroup_id", "num_subgroups"})


def subgroup_features(module: Module) -> list[str]:
    """The functions and built-in values of subgroups that the shader has."""
    values = {name for each in module.entry_points for name in built_in_values(module, each)}
    return sorted({module.tokens[position] for position in module.calls(FUNCTIONS)} | values & BUILT_IN_VALUES)
