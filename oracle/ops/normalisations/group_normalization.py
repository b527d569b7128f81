"""GroupNormalization and InstanceNormalization."""

from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.ops.normalisations.base import Normalization, draw_epsilon, draw_parameter
from opverify.oracle.ops.windows.geometry import require_channels
from opverify.types.case import Case

_PER_CHANNEL_SINCE = 21
"""Before this opset, GroupNormalization has one scale and one bias for each group."""
_MOST_DRAWN_GROUPS = 64


def draw_groups(generator: CaseGenerator, channels: int) -> int:
    return generator.pick([n for n in range(1, min(channels, _MOST_DRAWN_GROUPS) + 1) if channels % n == 0])


class GroupNormalization(Normalization, ops=["GroupNormalization", "InstanceNormalization"]):
    since = 7
    split_axis = 1

    def _configure(self, rank: int) -> None:
        node = self.node
        require_channels(node)
        batch, channels, *spatial = self.x.shape
        groups = node.attributes.get("num_groups", channels)
        if "num_groups" in node.attributes and (groups < 1 or channels % groups or groups > max(channels, 1)):
            node.refuse("num_groups", f"{groups} does not divide the {channels} channels")
        members = channels // groups if groups else 1
        self.view, self.axes = (batch, groups, members, *spatial), list(range(2, rank + 1))
        is_per_group = node.op == "GroupNormalization" and node.version < _PER_CHANNEL_SINCE
        self._require_shape([1, 2], (groups if is_per_group else channels,))
        self.parameter_shapes = dict.fromkeys([1, 2], (1, groups, 1 if is_per_group else members, *[1] * len(spatial)))

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        version, rank, dtype = generator.opset(), generator.rank(3), generator.dtype()
        shape = generator.shape(rank, filled=range(1, rank))
        groups = draw_groups(generator, shape[1])
        length = groups if generator.has("num_groups") and version < _PER_CHANNEL_SINCE else shape[1]
        inputs = [generator.tensor(dtype, shape), *(draw_parameter(generator, dtype, [length]) for _ in range(2))]
        return generator.case(inputs, num_groups=groups, epsilon=draw_epsilon(generator))
