"""GroupNormalization and InstanceNormalization."""

import numpy as np

from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.ops.normalisations.base import Normalization, draw_epsilon, draw_parameter
from opverify.oracle.ops.windows.geometry import require_channels
from opverify.types.case import Case
from opverify.types.dtypes import Array

_PER_CHANNEL_SINCE = 21
"""Before this opset, GroupNormalization has one scale and one bias for each group."""
_MOST_DRAWN_GROUPS = 64


class GroupNormalization(Normalization, ops=["GroupNormalization", "InstanceNormalization"]):
    since = 7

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
        self.parameter_shapes = [(1, groups, 1 if is_per_group else members, *[1] * len(spatial))] * 2

    def _spread_to_x(self, array: Array) -> Array:
        by_channel = np.broadcast_to(array, (array.shape[0], *self.view[1:3], *array.shape[3:]))
        return by_channel.reshape(array.shape[0], self.x.shape[1], *array.shape[3:])

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        version, rank, dtype = generator.opset(), generator.rank(3), generator.dtype()
        shape = generator.shape(rank, filled=range(1, rank))
        groups = generator.pick([n for n in range(1, min(shape[1], _MOST_DRAWN_GROUPS) + 1) if shape[1] % n == 0])
        length = groups if generator.has("num_groups") and version < _PER_CHANNEL_SINCE else shape[1]
        inputs = [generator.tensor(dtype, shape), *(draw_parameter(generator, dtype, [length]) for _ in range(2))]
        return generator.case(inputs, num_groups=groups, epsilon=draw_epsilon(generator))
