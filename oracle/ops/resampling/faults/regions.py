"""How AffineGrid and RoiAlign go wrong."""

from collections.abc import Iterator

import numpy as np

from opverify.oracle.judging.diagnosis.trial import Suspect, Trial, suspects_of
from opverify.oracle.ops.resampling.affine_grid import AffineGrid
from opverify.oracle.ops.resampling.roi_align import RoiAlign


@suspects_of(AffineGrid)
def affine_grid_suspects(op: AffineGrid, trial: Trial) -> Iterator[Suspect]:
    if not trial.has_wrong_values:
        return
    theta = op.theta.numpy()
    linear, shift = theta[..., :-1], theta[..., -1:]
    for cause, detail, parts in (
        ("axes_swapped", "a position lists its axes from the first to the last", (linear[..., ::-1], shift)),
        ("operand_transposed", "theta's square part is transposed", (linear.mT, shift)),
        ("translation_ignored", "theta's last column is left out", (linear, np.zeros_like(shift))),
    ):
        yield trial.suspect(cause, detail, {"theta": np.concatenate(parts, -1)})
    first = theta[:1].repeat(len(theta), 0)
    yield trial.suspect("first_batch_reused", "every image takes the first theta", {"theta": first})


@suspects_of(RoiAlign)
def roi_align_suspects(op: RoiAlign, trial: Trial) -> Iterator[Suspect]:
    if not trial.has_wrong_values:
        return
    rois, first = op.node.input("rois").numpy(), np.zeros_like(op.images)
    yield trial.suspect("axes_swapped", "a region is read as [y1, x1, y2, x2]", {"rois": rois[:, [1, 0, 3, 2]]})
    yield trial.suspect("first_batch_reused", "every region reads the first image", {"batch_indices": first})
