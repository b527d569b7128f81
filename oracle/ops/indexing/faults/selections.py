"""How Compress, Unique and NonMaxSuppression go wrong."""

from collections.abc import Iterator

import numpy as np

from opverify.oracle.judging.diagnosis.trial import Suspect, Trial, suspects_of
from opverify.oracle.ops.indexing.compress import Compress
from opverify.oracle.ops.indexing.non_max_suppression import NonMaxSuppression
from opverify.oracle.ops.indexing.suppression import unsuppressed_by_any
from opverify.oracle.ops.indexing.unique import Unique
from opverify.types.dtypes import Array

_MOST_PAIRS = 1 << 27
"""Of boxes, for a suspect that compares them all."""


@suspects_of(Compress)
def compress_suspects(op: Compress, trial: Trial) -> Iterator[Suspect]:
    condition = op.condition.numpy()[: op.considered]
    yield trial.suspect("condition_misread", "the slices that are kept are the others", {"condition": ~condition})
    if missing := op.slices.count - op.considered:
        extended = np.pad(condition, (0, missing), constant_values=True)
        yield trial.suspect("condition_misread", "slices beyond the condition are kept", {"condition": extended})


@suspects_of(Unique)
def unique_suspects(op: Unique, trial: Trial) -> Iterator[Suspect]:
    yield trial.suspect("last_of_duplicates", "each value is taken from its last occurrence", kind=_LastOccurrence)
    yield trial.suspect("only_neighbours_merged", "equal values merge only if they are adjacent", kind=_Consecutive)
    yield trial.suspect("compared_as_bits", "values are compared as unsigned integers", kind=_AsBits)


class _LastOccurrence(Unique):
    def grouped(self, keys: Array) -> dict[str, Array]:
        groups = super().grouped(keys[::-1])
        groups["indices"] = keys.size - 1 - groups["indices"] if keys.size else groups["indices"]
        return {name: each[::-1] if name == "inverse_indices" else each for name, each in groups.items()}


class _Consecutive(Unique):
    def grouped(self, keys: Array) -> dict[str, Array]:
        size, narrow, is_first = keys.size, np.min_scalar_type(keys.size), keys != np.roll(keys, 1)
        del keys
        is_first[:1] = True
        groups = {"indices": np.arange(size, dtype=narrow)[is_first]}
        if "inverse_indices" in self.output_names:
            groups["inverse_indices"] = np.cumsum(is_first, dtype=narrow) - 1
        if "counts" in self.output_names:
            groups["counts"] = np.diff(groups["indices"], append=narrow.type(size))
        return groups


class _AsBits(Unique):
    def compared(self) -> Array:
        x = self.slices.x.numpy()
        return x.view(f"u{x.itemsize}")


@suspects_of(NonMaxSuppression)
def suppression_suspects(op: NonMaxSuppression, trial: Trial) -> Iterator[Suspect]:
    if not op.is_centred:
        yield trial.suspect("corners_not_ordered", "the first corner is taken for the lower one", kind=_Unordered)
    yield trial.suspect("sides_one_longer", "each side is 1 longer, as if it counted pixels", kind=_CountsPixels)
    if op.scores.size * op.scores.shape[2] <= _MOST_PAIRS:
        detail = "a box that is suppressed still suppresses others"
        yield trial.suspect("suppressed_boxes_suppress", detail, kind=_AllAtOnce)


class _Unordered(NonMaxSuppression):
    def sides(self, boxes: Array) -> Array:
        sides = super().sides(boxes)
        sides["low"], sides["high"] = boxes[:, :2], boxes[:, 2:]
        return sides


class _CountsPixels(NonMaxSuppression):
    def sides(self, boxes: Array) -> Array:
        sides = super().sides(boxes)
        sides["high"] += 1
        return sides


class _AllAtOnce(NonMaxSuppression):
    def places(self, edges: Array, scores: Array, guide: Array) -> Array:
        return np.flatnonzero(unsuppressed_by_any(edges, self.iou_threshold))[: self.most]
