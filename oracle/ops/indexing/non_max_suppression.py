"""NonMaxSuppression."""

from collections.abc import Sequence

import numpy as np

from opverify.caching import cached_property
from opverify.oracle.bounds.precision import FLOAT32_ROUNDOFF
from opverify.oracle.compute.chunks import Chunk, in_parallel, runs
from opverify.oracle.core.answer import Answer
from opverify.oracle.core.node import Node
from opverify.oracle.core.operator import DataShapedOperator, Operator
from opverify.oracle.core.readings import Reading
from opverify.oracle.generation.generator import CaseGenerator
from opverify.oracle.generation.patterns import ORDINARY
from opverify.oracle.ops.indexing.suppression import SIDE, selected
from opverify.oracle.ops.reductions.folds.ranking import as_compared
from opverify.types.case import Case
from opverify.types.dtypes import Array, Shape
from opverify.types.tensor import TensorType

KEEPS_THRESHOLD_SCORE = Reading(
    "keeps_threshold_score", "a score equal to score_threshold is kept, as in ONNX's text and unlike its reference"
)
_NO_GUIDE = np.array([-1])
_CENTRED_SIDE_ERROR = 4 * FLOAT32_ROUNDOFF
"""As a share of the farther edge: each of the two edges may lose an ulp."""
_MOST_DRAWN_BOXES = 30_000


class NonMaxSuppression(DataShapedOperator, ops=["NonMaxSuppression"]):
    _guide: Array | None = None
    """A candidate's output, whose choices are followed."""

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.boxes, self.scores = node.input("boxes"), node.input("scores")
        if len(self.boxes.shape) != 3 or self.boxes.shape[2] != 4:
            node.refuse("boxes", f"must have shape [batch, boxes, 4], not {list(self.boxes.shape)}")
        batch, count, _ = self.boxes.shape
        if len(self.scores.shape) != 3 or self.scores.shape[::2] != (batch, count):
            node.refuse("scores", f"must have shape [{batch}, classes, {count}], not {list(self.scores.shape)}")
        self.is_centred = node.flag("center_point_box")
        self.most = min(max(int(self._optional("max_output_boxes_per_class") or 0), 0), count)
        self.iou_threshold = float(self._optional("iou_threshold") or 0)
        if not 0 <= self.iou_threshold <= 1:
            node.refuse("iou_threshold", f"must be from 0 to 1, not {self.iou_threshold}")
        self.score_threshold = self._optional("score_threshold")
        if self.score_threshold is not None and np.isnan(self.score_threshold):
            node.refuse("score_threshold", "must not be NaN")
        self.work = 8 * self.scores.size * self.most

    def _optional(self, name: str) -> Array | None:
        """Exporters write an empty tensor for a scalar that they leave out."""
        tensor = self.node.optional(name)
        return self.node.scalar(name) if tensor is not None and tensor.size else None

    @property
    def largest_outputs(self) -> list[TensorType]:
        batch, classes, _ = self.scores.shape
        return [self.node.output("int64", (batch * classes * self.most, 3))]

    def shapes_from_data(self) -> list[Shape]:
        return [self._selection.shape]

    def answers(self) -> list[Answer]:
        return [Answer.whole(self.outputs[0], self._selection)]

    def settled_by(self, outputs: Sequence[Array]) -> Operator:
        if len(outputs) != 1 or outputs[0].dtype != np.int64 or outputs[0].shape[1:] != (3,):
            return self
        settled = type(self)(self.node)
        settled._guide = outputs[0]
        return settled

    def sides(self, boxes: Array) -> Array:
        """A SIDE for each box and axis, from the boxes' four numbers in float64."""
        first, second, sides = boxes[:, :2], boxes[:, 2:], np.zeros((len(boxes), 2), SIDE)
        if self.is_centred:
            sides["low"], sides["high"] = first - second / 2, first + second / 2
            sides["error"] = _CENTRED_SIDE_ERROR * (np.abs(first) + np.abs(second) / 2)
        else:
            sides["low"], sides["high"] = np.minimum(first, second), np.maximum(first, second)
        return sides

    def _sides_of(self, image: int, ranked: Array) -> Array:
        sides = np.empty((len(ranked), 2), SIDE)
        for cut in runs(len(ranked), 4):
            boxes = self.boxes.numpy()[image].take(ranked[cut], 0)
            sides[cut] = self.sides(boxes.astype(np.float64))
            # A box with a coordinate that is not finite has no known overlap, which the infinite error says.
            if not (is_finite := np.isfinite(boxes)).all():
                sides[cut][~is_finite.all(1)] = (0, 0, np.inf)
        return sides

    def places(self, edges: Array, scores: Array, guide: Array) -> Array:
        """Those that are selected among one class's boxes, which come by descending score."""
        return selected(edges, scores, self.iou_threshold, self.most, guide)

    def _ranked(self, scores: Array) -> Array:
        """The boxes whose scores are high enough, the best first. Of equal scores the first comes first."""
        is_dropped = np.zeros(scores.shape, bool)
        if self.score_threshold is not None:
            threshold = as_compared(self.node, self.score_threshold)
            is_dropped = scores <= threshold
            if (scores == threshold).any() and self.node.reads(KEEPS_THRESHOLD_SCORE):
                is_dropped = scores < threshold
        (kept,) = np.nonzero(~is_dropped)
        return kept.astype(np.min_scalar_type(scores.size))[np.argsort(-scores[kept], kind="stable")]

    def _guides(self) -> list[Array] | None:
        """For each class of each image, the boxes that the candidate has selected."""
        if self._guide is None:
            return None
        batch, classes, _ = self.scores.shape
        lines = self._guide[:, 0] * classes + self._guide[:, 1]
        order = np.argsort(lines, kind="stable")
        return np.split(self._guide[order, 2], np.searchsorted(lines[order], np.arange(1, batch * classes)))

    @cached_property
    @np.errstate(all="ignore")
    def _selection(self) -> Array:
        batch, classes, count = self.scores.shape
        nothing = np.empty((0, 3), np.int64)
        if not self.most:
            return nothing
        guides = self._guides()
        for tensor in (self.boxes, self.scores):
            tensor.numpy()  # Generated data is made here, once, and not in each thread.

        def of_class(chunk: Chunk) -> Array:
            image, kind = divmod(chunk[0].start, classes)
            scores = as_compared(self.node, self.scores.numpy()[image, kind])
            ranked, guide = self._ranked(scores), _NO_GUIDE
            if guides is not None:
                places, boxes = np.full(count + 1, -1), guides[chunk[0].start]
                places[ranked] = np.arange(ranked.size)
                guide = places[boxes.clip(-1, count)]
                del places
            scores = scores[ranked]
            picks = ranked[self.places(self._sides_of(image, ranked), scores, guide)]
            return np.stack(np.broadcast_arrays(image, kind, picks), 1)

        lines: list[Chunk] = [(slice(line, line + 1),) for line in range(batch * classes)]
        return np.concatenate([nothing, *in_parallel(lines, of_class)], dtype=np.int64)

    @classmethod
    def draw(cls, generator: CaseGenerator) -> Case:
        generator.opset()
        dtype, is_centred = generator.dtype(), generator.flag("center_point_box")
        batch, (count,) = generator.pick([1, 1, 2]), generator.shape(1)
        classes = generator.pick([1, 2, 3]) * (count // (8 * _MOST_DRAWN_BOXES) + 1)
        count = min(count, _MOST_DRAWN_BOXES)
        scores = generator.tensor(dtype, (batch, classes, count), among=(*ORDINARY, "positive", "constant", "sorted"))
        boxes = _draw_boxes(generator, batch, count, is_centred).astype(dtype)
        most = generator.pick([100, 3, 1, 100, 0] if generator.size == "small" else [100, 20, 300])
        if count < 5000 and generator.flag("unlimited", one_in=4):
            most = np.iinfo(np.int64).max
        shape = generator.pick([(1,), ()])
        overlap = np.full(shape, generator.pick([0.5, 0.45, 0.3, 0.7, 0, 1]), dtype)
        least_score = np.full(shape, generator.pick([0, 0.25, -2]), dtype) if generator.flag("scored") else None
        limits = [np.full(shape, most), None if generator.flag(one_in=10) else overlap, least_score]
        return generator.case([boxes, scores, *limits], center_point_box=int(is_centred))


def _draw_boxes(generator: CaseGenerator, batch: int, count: int, is_centred: bool) -> Array:
    """Clusters around a few objects, as a detector gives. On a grid, overlaps also equal the threshold."""
    random, layout = generator.random(), generator.pick(["pixels", "grid", "normalised", "flipped"], "layout")
    objects = random.uniform([0, 0, 20, 20], [640, 640, 200, 200], (min(count // 5 + 1, 40), 4))
    boxes = objects[random.integers(0, len(objects), (batch, count))]
    boxes += np.tile(boxes[..., 2:], 2) * random.normal(0, 0.15, boxes.shape)
    boxes = np.round(boxes / 40) if layout == "grid" else boxes / 640 if layout == "normalised" else boxes
    if is_centred:
        return np.asarray(boxes)
    half = boxes[..., 2:] / 2 * (random.choice([-1, 1], (batch, count, 2)) if layout == "flipped" else 1)
    return np.concatenate([boxes[..., :2] - half, boxes[..., :2] + half], -1)
