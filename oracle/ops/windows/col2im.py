"""Col2Im."""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np

from opverify.caching import cached_property
from opverify.oracle.compute.chunks import Chunk, chunk_shape
from opverify.oracle.core.answer import Answer
from opverify.oracle.core.node import Node
from opverify.oracle.core.operator import Operator
from opverify.oracle.generation.generator import CaseGenerator, int64s
from opverify.oracle.judging.twins import Twins, sum_twins
from opverify.oracle.ops.reductions.folds.groups import AlongAxes
from opverify.oracle.ops.reductions.folds.totals import Totals
from opverify.oracle.ops.windows.geometry import Slide, blocks_over
from opverify.types.case import Case
from opverify.types.dtypes import Array
from opverify.types.tensor import TensorType

_MOST_DRAWN_TERMS = {"small": 64, "medium": 16, "model": 9, "large": 1}
"""For one output of a drawn case, whose input is so many times as large."""


@dataclass(frozen=True)
class Cover:
    """The blocks that cover each position of one axis, as offsets into a channel of the input."""

    first: Array
    count: Array
    step: int
    """From one of a position's terms to the next."""

    @classmethod
    def of(cls, slide: Slide, tap_stride: int, block_stride: int) -> "Cover":
        first, count = np.zeros((2, slide.length), np.int64)
        for tap, blocks, positions in reversed(list(slide.taps(slice(0, slide.count)))):
            first[positions] = tap * tap_stride + np.arange(blocks.start, blocks.stop) * block_stride
            count[positions] += 1
        common = math.gcd(slide.stride, slide.dilation)
        return cls(first, count, (slide.stride * tap_stride - slide.dilation * block_stride) // common)


class Col2Im(Operator, ops=["Col2Im"]):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.x = node.input("input")
        if len(self.x.shape) != 3:
            node.refuse("input", f"must have shape [batch, channels times block size, blocks], not {self.x}")
        image, block = node.numbers("image_shape") or [], node.numbers("block_shape") or []
        if min(image, default=0) < 1:
            node.refuse("image_shape", "needs at least one length, and each must be 1 or more")
        if len(block) != len(image) or min(block) < 1:
            node.refuse("block_shape", f"needs {len(image)} lengths of 1 or more, as image_shape has")
        self.slides = blocks_over(node, tuple(image), block)
        batch, rows, blocks = self.x.shape
        if rows % math.prod(block):
            node.refuse("input", f"its {rows} rows are no multiple of the block size {math.prod(block)}")
        if blocks != (fitting := math.prod(each.count for each in self.slides)):
            node.refuse("input", f"it holds {blocks} blocks, and the image has {fitting}")
        self.channel_size = math.prod(block) * blocks
        self.outputs = [node.output(self.x.dtype, (batch, rows // math.prod(block), *image))]
        self.most_terms = math.prod(min(each.overlap, each.count) for each in self.slides)
        self.work = self.outputs[0].size * self.most_terms

    @cached_property
    def covers(self) -> list[Cover]:
        covers, tap_stride, block_stride = [], self.channel_size, self.x.shape[2]
        for slide in self.slides:
            tap_stride, block_stride = tap_stride // slide.kernel, block_stride // slide.count
            covers.append(Cover.of(slide, tap_stride, block_stride))
        return covers

    def twins(self) -> Twins | None:
        return sum_twins(self.node, [1], window=self.most_terms)

    def answers(self) -> list[Answer]:
        def piece(chunk: Chunk, described: TensorType) -> Answer:
            totals = Totals(self.node, AlongAxes(self.terms(chunk), [0]))
            if described.dtype == "bool":
                return totals.extreme(described, largest=True)
            return totals.total(described, np.add)

        return [Answer.in_pieces(self.outputs[0], piece)]

    def terms(self, chunk: Chunk) -> Array:
        """[term, *chunk], with zeros where an element has fewer terms than others."""
        channels = self.x.numpy().reshape(*self.outputs[0].shape[:2], self.channel_size)[chunk[:2]]
        pairs = list(zip(self.covers, chunk[2:], strict=True))
        first = sum(np.ix_(*(cover.first[cut] for cover, cut in pairs)))
        counts = [cover.count[cut] for cover, cut in pairs]
        # As many terms in every chunk, so that no bound depends on its chunk.
        all_turns = list(product(*(range(cover.count.max(initial=1)) for cover in self.covers)))
        terms = np.zeros((len(all_turns), *chunk_shape(chunk)), channels.dtype)
        for term, turns in zip(terms, all_turns, strict=True):
            covered = np.ix_(*(count > turn for count, turn in zip(counts, turns, strict=True)))
            offset = sum(turn * cover.step for turn, cover in zip(turns, self.covers, strict=True))
            term[:, :, *covered] = channels.take(np.asarray(first)[covered] + offset, 2)
        return terms

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        rank = generator.pick([2, 2, 2, 1, 3], "spatial_rank")
        batch, channels, *image = generator.shape(rank + 2, filled=range(1, rank + 2))
        is_padded, is_dilated = generator.flag("pads"), generator.flag("dilations", one_in=4)
        room = _MOST_DRAWN_TERMS[generator.size]
        slides: list[Slide] = []
        for length in reversed(image):
            before, after = (generator.integer(0, 2) if is_padded and room > 1 else 0 for _ in range(2))
            dilation, padded = generator.integer(1, 3) if is_dilated else 1, before + length + after
            taps = min(generator.pick([2, 1, 3, 3, 4, 7]), (padded - 1) // dilation + 1)
            stride = max(generator.pick([1, 1, 2, 3, taps]), math.ceil(taps / room))
            room //= math.ceil(taps / stride)
            count = (padded - (taps - 1) * dilation - 1) // stride + 1
            slides.insert(0, Slide(length, count, taps, stride, dilation, before, after))
        block = [each.kernel for each in slides]
        shape = (batch, channels * math.prod(block), math.prod(each.count for each in slides))
        return generator.case(
            [generator.tensor(generator.dtype(), shape), int64s(image), int64s(block)],
            strides=[each.stride for each in slides] if any(each.stride > 1 for each in slides) else None,
            dilations=[each.dilation for each in slides] if is_dilated else None,
            pads=[each.before for each in slides] + [each.after for each in slides] if is_padded else None,
        )
