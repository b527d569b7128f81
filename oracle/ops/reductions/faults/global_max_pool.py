"""How GlobalMaxPool kernels go wrong, beyond what all maxima share."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from opverify.oracle.judging.diagnosis.scanning import same
from opverify.oracle.judging.diagnosis.trial import Suspect, Trial, suspects_of
from opverify.oracle.ops.reductions.global_max_pool import GlobalMaxPool
from opverify.types.dtypes import Array


@suspects_of(GlobalMaxPool)
def global_max_pool_suspects(op: GlobalMaxPool, trial: Trial) -> Iterator[Suspect]:
    x, actual, length = op.x.numpy(), trial.outputs[0], op.plane
    if (actual.shape, actual.dtype) != (op.outputs[0].shape, x.dtype) or not x.size:
        return
    planes, got = x.reshape(-1, length), actual.ravel()

    def is_max_of(values: Array) -> bool:
        """NaN may be kept or skipped: that is a reading, and not the fault."""
        skipping = np.fmax.reduce(values, 1, initial=-np.inf)
        return bool((same(got, skipping) | same(got, values.max(1, initial=-np.inf))).all())

    following = np.append(planes[1:, 0], planes[-1, -1])[:, None]
    yield Suspect("reads_next_plane", "the loop reads one element too many", lambda: _reads_on(got, planes, following))
    interleaved = x.reshape(x.shape[0], length, -1).swapaxes(1, 2).reshape(-1, length)
    yield Suspect("channels_first_as_last", "the input is read as channels-last", partial(is_max_of, interleaved))
    yield Suspect("magnitudes_compared", "it is the largest magnitude", partial(is_max_of, np.abs(planes)))
    bits = planes.view(f"i{x.itemsize}")
    yield Suspect(
        "bits_compared",
        "floats are compared as signed integers",
        lambda: trial.gives(bits.max(1).view(x.dtype).reshape(actual.shape)),
    )
    if np.isnan(planes).any():
        detail = "planes with a NaN give one of their other elements, but not the largest; the rest are right"
        yield Suspect("nan_erases_maximum", detail, partial(_is_erased_by_nan, got, planes))


def _reads_on(got: Array, planes: Array, following: Array) -> bool:
    """The last plane is left out, since what lies past the end of the input is unknown."""
    longer = np.concatenate([planes, following], 1)[:-1]
    if len(planes) <= 2 or not same(got[:-1], longer.max(1)).all():
        return False
    return not same(got[:-1], planes[:-1].max(1)).all()


def _is_erased_by_nan(got: Array, planes: Array) -> bool:
    is_an_element = (planes == got[:, None]).any(1) & np.isnan(planes).any(1)
    return bool((same(got, planes.max(1)) | is_an_element).all())
