"""GroupNorm and SkipGroupNorm, which diffusion models use: channels last by default, and perhaps a SiLU."""

from opverify.oracle.compute.chunks import Chunk
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.ops.normalisations.base import Normalization, draw_epsilon, draw_parameter
from opverify.oracle.ops.normalisations.group_normalization import draw_groups
from opverify.oracle.ops.normalisations.standardize import Activation, silu
from opverify.types.case import Case
from opverify.types.dtypes import Shape

_GAMMA, _BETA, _SKIP, _BIAS = range(1, 5)


class GroupNorm(Normalization, ops=["com.microsoft.GroupNorm", "com.microsoft.SkipGroupNorm"]):
    lacking_peers = ("onnxruntime",)

    def _configure(self, rank: int) -> None:
        node, shape = self.node, self.x.shape
        if rank != 4:
            node.refuse("X", f"must have rank 4, not shape {list(shape)}")
        self.split_axis = axis = 3 if node.flag("channels_last") else 1
        channels, groups = shape[axis], node.attributes["groups"]
        if groups < 1 or channels % groups or groups > max(channels, 1):
            node.refuse("groups", f"{groups} does not divide the {channels} channels")
        self.view = (*shape[:axis], groups, channels // groups, *shape[axis + 1 :])
        self.axes = [each for each in range(1, rank + 1) if each != axis]
        per_channel = tuple(length if each in (axis, axis + 1) else 1 for each, length in enumerate(self.view))
        self._require_shape([_GAMMA, _BETA], (channels,))
        self.parameter_shapes = dict.fromkeys([_GAMMA, _BETA], per_channel)
        self.activation = "silu" if node.flag("activation") else ""
        if node.optional(_SKIP) is not None:
            self.addend_shapes[_SKIP] = self._skip_shape(channels, per_channel)
        if node.optional(_BIAS) is not None:
            self._require_shape([_BIAS], (channels,))
            self.addend_shapes[_BIAS] = per_channel
        if "S" in node.wanted_outputs():
            self._add_output("sum", self.x.dtype, shape)

    def _skip_shape(self, channels: int, per_channel: Shape) -> Shape:
        given, batch = self.node.input(_SKIP).shape, self.x.shape[0]
        allowed = [self.x.shape, (batch, 1, 1, channels), (batch, channels)]
        if given not in allowed:
            listed = " or ".join(str(list(each)) for each in allowed)
            self.node.refuse(_SKIP, f"must have shape {listed}, not {list(given)}")
        return self.view if given == self.x.shape else (batch, *per_channel[1:])

    def _activation(self, part: Chunk) -> Activation | None:
        return (lambda y, size, chunk: (silu(y), size)) if self.activation else None

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        dtype, is_channels_last = generator.dtype(), not generator.flag("channels_first", one_in=3)
        batch, channels, height, width = generator.shape(4, filled=[1, 2, 3])
        shape = (batch, height, width, channels) if is_channels_last else (batch, channels, height, width)
        parameter_dtype = generator.pick([dtype, "float32"], "parameter_dtype")
        inputs = [generator.tensor(dtype, shape)]
        inputs += [draw_parameter(generator, parameter_dtype, [channels]) for _ in range(2)]
        outputs = None
        if generator.has("skip"):
            skip_shapes = {"whole": shape, "per_channel": (batch, 1, 1, channels), "rank_2": (batch, channels)}
            inputs.append(generator.tensor(dtype, skip_shapes[generator.pick(list(skip_shapes), "skip")]))
            if generator.flag("bias"):
                inputs.append(draw_parameter(generator, dtype, [channels]))
            outputs = generator.pick([1, 2], "outputs")
        return generator.case(
            inputs,
            outputs,
            groups=draw_groups(generator, channels),
            activation=int(generator.flag("activation")),
            channels_last=int(is_channels_last),
            epsilon=draw_epsilon(generator),
        )
