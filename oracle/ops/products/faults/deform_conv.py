"""How DeformConv kernels go wrong."""

import math
from collections.abc import Iterator

import numpy as np

from opverify.oracle.judging.diagnosis.trial import Change, Suspect, Trial, suspects_of
from opverify.oracle.ops.products.deform_conv import DeformConv
from opverify.oracle.ops.products.faults.conv import Convolved
from opverify.types.dtypes import Array


class _Deformed(Convolved):
    op: DeformConv

    def products(self, indices: Array) -> Array:
        return self.op.listed(np.unravel_index(indices, self.shape)).reshape(self.length, -1).T

    def changes(self) -> Iterator[Change]:
        op = self.op
        given = op.node.input("offset").numpy()
        offsets = given.reshape(len(given), op.offset_groups, math.prod(op.kernel), len(op.kernel), -1)
        by_axis = offsets.reshape(*offsets.shape[:2], len(op.kernel), math.prod(op.kernel), -1)
        misread = [
            ("offset_ignored", "computed as if the offsets were 0", np.zeros_like(offsets)),
            ("offsets_misread", "a tap's offsets are taken last axis first", offsets[:, :, :, ::-1]),
            ("offsets_misread", "the offsets of all taps are read for one axis, then the next", by_axis.swapaxes(2, 3)),
            ("offsets_misread", "the offsets are subtracted", -offsets),
            ("interpolation_missing", "each tap reads the nearest position", np.floor(offsets + 0.5)),
            ("interpolation_missing", "each tap's position is rounded down", np.floor(offsets)),
        ]
        for cause, detail, changed in misread:
            yield Change(cause, detail, {"offset": changed.reshape(given.shape).astype(given.dtype)})
        if op.offset_groups > 1:
            parts = {name: op.node.optional(name) for name in ("offset", "mask")}
            firsts: dict[str | int, Array] = {
                name: each.numpy()[:, : each.shape[1] // op.offset_groups] for name, each in parts.items() if each
            }
            yield Change("first_group_reused", "every channel takes the first offsets", firsts, {"offset_group": 1})
        yield from super().changes()


@suspects_of(DeformConv)
def deform_conv_suspects(op: DeformConv, trial: Trial) -> Iterator[Suspect]:
    return _Deformed(trial, op).all_suspects()
