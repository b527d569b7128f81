"""Says why an output is wrong: by a fault that reproduces it, or else by where the errors lie."""

import pkgutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import cache
from importlib import import_module
from itertools import islice

import numpy as np

from opverify.errors import InvalidCase
from opverify.oracle.bounds.precision import SHORT_FLOATS
from opverify.oracle.core.families import import_families
from opverify.oracle.core.operator import Operator
from opverify.oracle.judging.diagnosis.arrangement import arrangement_suspects
from opverify.oracle.judging.diagnosis.options import option_suspects
from opverify.oracle.judging.diagnosis.regions import describe_errors
from opverify.oracle.judging.diagnosis.trial import BROAD_SUSPECTS, SUSPECTS, Suspect, Trial
from opverify.types.dtypes import Array
from opverify.types.verdict import Finding

_BUDGET = 4 * 10**9
"""For one round of suspects, in bytes of tensors. Each may cost an evaluation, so a large case tries only the first."""
_MULTIPLICATIONS_PER_BYTE = 4
"""So many multiplications take about as long as one byte of a tensor does."""
_FEWEST_SUSPECTS = 3
_LARGEST_BYTES = 512 << 20
"""A larger case gets no diagnosis."""
_MOST_DETAILS = 3
"""For one cause."""


@cache
def _load_suspects() -> None:
    """Imports every module that registers suspects: those here, and each family's `faults`."""
    for module in pkgutil.iter_modules(__path__, f"{__name__}."):
        import_module(module.name)
    import_families("opverify.oracle.ops", "faults")


def diagnose(
    operator: Operator, outputs: Sequence[Array], worst: Sequence[int] = (), sought: Collection[str] | None = None
) -> list[Finding]:
    """Why the outputs are wrong. Several causes are listed if the case is too small to tell them apart.

    `worst` is the index of the worst element, on which each suspect is tried first. Given `sought` causes among
    the operator's own faults, only those are tried, which is quicker.
    """
    if len(outputs) != len(operator.outputs) or operator.nbytes > _LARGEST_BYTES:
        return []
    _load_suspects()
    trial = Trial(operator.settled_by(outputs), outputs, worst, sought=sought)
    cost = operator.nbytes + operator.work // _MULTIPLICATIONS_PER_BYTE + 1
    affordable = max(_BUDGET // cost, _FEWEST_SUSPECTS)
    with np.errstate(all="ignore"):
        for suspects in _rounds(trial):
            if found := _confirmed(filter(lambda each: trial.seeks(each.cause), islice(suspects, affordable))):
                return found
        return describe_errors(trial) if sought is None else []


def _rounds(trial: Trial) -> Iterator[Iterator[Suspect]]:
    """Groups of suspects, from the most specific to the least. The first group that confirms any ends the search."""
    trials = [trial]
    if trial.dtype in SHORT_FLOATS and trial.tolerance is None:
        trials.append(Trial(trial.operator, trial.outputs, trial.worst, in_float16=True, sought=trial.sought))
    for each in trials:
        yield _particular(each)
        if trial.sought is None:
            yield arrangement_suspects(each)
    for each in trials:
        yield BROAD_SUSPECTS.of(each)


def _particular(trial: Trial) -> Iterator[Suspect]:
    yield from SUSPECTS.of(trial)
    yield from option_suspects(trial)


def _confirmed(suspects: Iterator[Suspect]) -> list[Finding]:
    """A finding for each cause that some of `suspects` reproduce the output with."""
    details: dict[str, list[str]] = {}
    for suspect in suspects:
        with suppress(InvalidCase):
            if len(details.get(suspect.cause, ())) < _MOST_DETAILS and suspect.reproduces():
                details.setdefault(suspect.cause, []).append(suspect.detail)
        # It may hold changed copies of the inputs, and so may the next one.
        del suspect
    return [Finding(cause=cause, detail="; or ".join(dict.fromkeys(each))) for cause, each in details.items()]
