"""RoiAlign."""

import math
from itertools import product

import numpy as np

from opverify.errors import LimitExceeded
from opverify.oracle.bounds.precision import Precision
from opverify.oracle.compute.chunks import Chunk, chunk_shape
from opverify.oracle.core.answer import Answer, Block
from opverify.oracle.core.node import Node
from opverify.oracle.core.operator import Operator, checked
from opverify.oracle.core.readings import Reading
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.ops.resampling.pooled_region import PooledRegion, Pooling, Span
from opverify.types.case import Case
from opverify.types.dtypes import Array, round_floats

MAX_OF_SAMPLES = Reading(
    "max_of_samples", "RoiAlign's max is that of the interpolated samples, as in its text and unlike ONNX's test"
)
_MODES = ("avg", "max")
_TRANSFORMS = ("half_pixel", "output_half_pixel")
_MOST_SAMPLES = 1 << 22
"""In one channel of one region."""
_COORDINATE_ULPS = 8
"""Of the region's farther edge. The edges are scaled and shifted, and their distance is divided twice."""
_DRAWN_REGIONS = {"small": 4, "medium": 12, "model": 24, "large": 340}


class RoiAlign(Operator, ops=["RoiAlign"]):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.x, rois, images = node.input("X"), node.input("rois"), node.input("batch_indices")
        if len(self.x.shape) != 4 or 0 in self.x.shape[2:]:
            node.refuse("X", f"must have shape [N, C, H, W], with H and W of 1 or more, not {list(self.x.shape)}")
        if rois.shape[1:] != (4,):
            node.refuse("rois", f"must have shape [regions, 4], not {list(rois.shape)}")
        if images.shape != rois.shape[:1]:
            node.refuse("batch_indices", f"must have shape [{rois.shape[0]}], not {list(images.shape)}")
        for name, lowest in (("output_height", 1), ("output_width", 1), ("sampling_ratio", 0)):
            if node.attributes[name] < lowest:
                node.refuse(name, f"must be at least {lowest}, not {node.attributes[name]}")
        self.bins = (node.attributes["output_height"], node.attributes["output_width"])
        self.ratio, self.scale = node.attributes["sampling_ratio"], node.attributes["spatial_scale"]
        self.pooling: Pooling = "mean"
        if node.choice("mode", _MODES) == "max":
            self.pooling = "largest sample" if node.reads(MAX_OF_SAMPLES) else "largest corner"
        transform = "coordinate_transformation_mode"
        self.is_half_pixel = transform in node.attributes and node.choice(transform, _TRANSFORMS) == "half_pixel"
        self.outputs = [node.output(self.x.dtype, (rois.shape[0], self.x.shape[1], *self.bins))]
        # Check the limits before reading the regions, whose sizes decide the work.
        checked(self)
        self.images = images.numpy()
        if (outside := self.images[(self.images < 0) | (self.images >= self.x.shape[0])]).size:
            node.refuse("batch_indices", f"{outside[0]} is out of range for a batch of {self.x.shape[0]}")
        self._locate(rois.numpy().astype(np.float64))

    @np.errstate(all="ignore")
    def _locate(self, rois: Array) -> None:
        """Sets the regions' `starts` and `sizes`, as [region, axis], and what their samples cost."""
        corners = rois[:, [1, 0, 3, 2]] * self.scale - (0.5 if self.is_half_pixel else 0)
        if not np.isfinite(corners).all():
            self.node.refuse("rois", "must be finite, also when multiplied by spatial_scale")
        self.starts, self.sizes = corners[:, :2], corners[:, 2:] - corners[:, :2]
        if not self.is_half_pixel:
            self.sizes = np.maximum(self.sizes, 1)
        counts = np.maximum(np.full(self.sizes.shape, self.ratio or np.ceil(self.sizes / self.bins), float), 1).prod(1)
        if counts.max(initial=0) * math.prod(self.bins) > _MOST_SAMPLES:
            raise LimitExceeded("inputs[1]", f"a region is above the limit of {_MOST_SAMPLES:,} samples")
        self.most_samples = int(counts.max(initial=0))
        """In one bin."""
        self.work = 40 * int(counts.sum()) * math.prod(self.outputs[0].shape[1:])

    def spans(self, region: int, axis: int, precision: Precision) -> list[Span]:
        """The region along one axis, and then with other numbers of samples that rounding may give it."""
        start, size, bins = self.starts[region, axis], self.sizes[region, axis], self.bins[axis]
        slack = _COORDINATE_ULPS * precision.ulp * (max(abs(start), abs(start + size)) + 1)
        # Without half_pixel a size is at least 1, however it rounds.
        sizes = np.maximum([size, size - slack, size + slack], 0 if self.is_half_pixel else 1)
        most = math.ceil(sizes[0] / bins) + 1
        counts = dict.fromkeys(self.ratio or min(math.ceil(each / bins), most) for each in sizes)
        return [Span(self.x.shape[2 + axis], start, size, bins, count, slack) for count in counts]

    def answers(self) -> list[Answer]:
        return [Answer(self.outputs[0], self._block)]

    def _block(self, chunk: Chunk, bounded: bool) -> Block:
        precision = Precision.of(self.node, self.x.dtype).tracking(bounded)
        regions: list[list[PooledRegion]] = []
        for region in range(chunk[0].start, chunk[0].stop):
            planes = self.x.numpy()[self.images[region], chunk[1]]
            choices = product(*(self.spans(region, axis, precision) for axis in range(2)))
            regions.append([PooledRegion(precision, self.pooling, planes, spans, chunk[2:]) for spans in choices])

        def accepts(actual: Array) -> Array:
            """A channel of a region takes one number of samples throughout."""
            accepted = np.zeros(chunk_shape(chunk), bool)
            by_region = actual.reshape(accepted.shape).astype(np.float64)
            for marks, given, (usual, *others) in zip(accepted, by_region, regions, strict=True):
                marks |= usual.excuses(given)
                for other in others:
                    marks |= other.explains(given, self.x.dtype).all((1, 2), keepdims=True)
            return accepted

        block = Block(np.stack([usual.values for usual, *_ in regions]), also_right=accepts)
        if bounded:
            block.bound = np.stack([usual.bound for usual, *_ in regions])
            block.size = np.stack([usual.size for usual, *_ in regions])
        return block

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        dtype, random, size = generator.dtype(), generator.random(), generator.size
        if size == "small":
            shape = generator.shape(4, filled=[0, 2, 3])
            bins = [generator.integer(1, 4) for _ in range(2)]
        else:
            channels = {"medium": generator.integer(1, 9), "model": 64, "large": 256}[size]
            sides = (generator.length(generator.integer(13, 100)) for _ in range(2))
            shape = (generator.integer(1, 2), channels, *sides)
            bins = [7 if size == "large" else generator.pick([7, 14])] * 2
        count = _DRAWN_REGIONS[size] if size != "small" else generator.integer(1, _DRAWN_REGIONS[size])
        scale, kind = generator.pick([1, 0.25, 0.0625, 0.3]), generator.pick(["inside", "whole", "around"], "rois")
        reach = 0.3 if kind == "around" else 0
        corners = np.sort(random.uniform(-reach, 1 + reach, (count, 2, 2)), 1) * shape[:1:-1]
        corners = np.round(corners) if kind == "whole" else corners
        rois = round_floats(corners.reshape(count, 4) / scale, dtype)
        return generator.case(
            [generator.tensor(dtype, shape), rois, random.integers(0, shape[0], count)],
            output_height=bins[0],
            output_width=bins[1],
            sampling_ratio=generator.pick([2, 0, 0, 1, 3] if size != "large" else [1], "sampling_ratio"),
            spatial_scale=float(scale),
            mode=generator.pick(["avg", *_MODES], "mode"),
            coordinate_transformation_mode=generator.pick(_TRANSFORMS, "coordinate_transformation_mode"),
        )
