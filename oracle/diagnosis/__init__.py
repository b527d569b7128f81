"""Says why an output is wrong: by a fault that reproduces it, or else by where the errors lie."""

import pkgutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from importlib import import_module
from itertools import islice

import numpy as np

from opverify.dtypes import Array
from opverify.errors import InvalidCase
from opverify.verdict import Finding
from oracle.diagnosis.arrangement import arrangement_suspects
from oracle.diagnosis.options import option_suspects
from oracle.diagnosis.regions import describe_errors
from oracle.diagnosis.trial import SUSPECTS, Suspect, Trial
from oracle.operator import Operator

# Each suspect may cost one evaluation, so a large case tries only the likeliest.
_BUDGET = 4 * 10**9
_LARGEST_BYTES = 512 << 20


@cache
def _load_suspects() -> None:
    for module in pkgutil.iter_modules(__path__, f"{__name__}."):
        import_module(module.name)


def diagnose(operator: Operator, outputs: Sequence[Array], worst: Sequence[int] = ()) -> list[Finding]:
    """Several causes are listed if the case is too small to tell them apart."""
    if len(outputs) != len(operator.outputs) or operator.nbytes > _LARGEST_BYTES:
        return []
    _load_suspects()
    trial = Trial(operator, outputs, worst)
    affordable = _BUDGET // (operator.nbytes + operator.work // 4 + 1)
    with np.errstate(all="ignore"):
        for suspects in (_particular(trial), arrangement_suspects(trial)):
            if found := _confirmed(islice(suspects, affordable)):
                return found
        return describe_errors(trial)


def _particular(trial: Trial) -> Iterator[Suspect]:
    for kind, suspects in SUSPECTS.items():
        if isinstance(trial.operator, kind):
            yield from suspects(trial.operator, trial)
    yield from option_suspects(trial)


def _confirmed(suspects: Iterator[Suspect]) -> list[Finding]:
    details: dict[str, list[str]] = {}
    for suspect in suspects:
        with suppress(InvalidCase):
            if len(details.get(suspect.cause, ())) < 3 and suspect.reproduces():
                details.setdefault(suspect.cause, []).append(suspect.detail)
    return [Finding(cause=cause, detail="; or ".join(dict.fromkeys(each))) for cause, each in details.items()]
