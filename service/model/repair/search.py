"""Finds few nodes that, in float32, bring the outputs close to the exact ones."""

import time
from collections.abc import Callable, Sequence

from opverify.service.model.exact import Oracle
from opverify.service.model.measures import misfit
from opverify.service.model.reference import GARBAGE_ERROR, Reference
from opverify.service.model.values import Value
from opverify.service.model.visit import Visit, VisitId

Keys = frozenset[str]
ErrorWith = Callable[[Keys], float]
"""The final error with these nodes in float32."""
GOOD_ERROR = GARBAGE_ERROR / 2
"""A mended model stays well clear of garbage."""
_HEADROOM = 4
"""Values stay wide until they fit by this factor, since other inputs give other values."""
_HARMLESS_ERROR = 0.01
_PRUNING_WORK_SECONDS, _PRUNING_SECONDS = 20, 120
"""Each trial is a run of the model. A few needless nodes in float32 are better than a long wait.

The first counts this process's own time, so that a busy machine finds the same nodes. The second is for slow runtimes.
"""


def stretches(reference: Reference, oracle: Oracle) -> list[Keys]:
    """Each run of connected nodes that write or read values which their dtype cannot hold."""
    found: list[set[str]] = []
    unfit: set[VisitId] = set()

    def compute(visit: Visit) -> list[Value]:
        outputs = oracle.exact(visit)
        if any(misfit(each, _HEADROOM) for each in outputs):
            unfit.add(visit.id)
        if keys := {key for key, _ in unfit & {visit.id, *visit.sources}}:
            joined = [each for each in found if each & keys or visit.key in each]
            found[:] = [each for each in found if each not in joined]
            found.append(keys.union([visit.key], *joined))
        return outputs

    reference.errors_of(compute)
    return list(map(frozenset, found))


def fewest(needed: Keys, likely: Sequence[Keys], others: Sequence[Keys], error_with: ErrorWith) -> Keys | None:
    """`needed` and as few of the groups as will do; the `others` only if the `likely` ones are not enough."""
    for groups in ([], likely, [*likely, *others]):
        if (best := error_with(needed.union(*groups))) <= GOOD_ERROR:
            # Dropping a node may not spend all the slack: nobody wants a model that is only just not garbage.
            limit = min(max(2 * best, _HARMLESS_ERROR), GOOD_ERROR)
            return _pruned(needed, list(groups), lambda keys: error_with(keys) <= limit)  # noqa: B023
    return None


def _pruned(needed: Keys, groups: list[Keys], is_enough: Callable[[Keys], bool]) -> Keys:
    """Tries to do without each half of the groups, then each quarter, and so on."""
    kept = set(range(len(groups)))
    waiting = _halves(range(len(groups)))
    most_work, deadline = time.process_time() + _PRUNING_WORK_SECONDS, time.monotonic() + _PRUNING_SECONDS
    for part in waiting:
        if time.process_time() > most_work or time.monotonic() > deadline:
            break
        if is_enough(needed.union(*(groups[each] for each in kept - set(part)))):
            kept -= set(part)
        else:
            waiting += _halves(part)
    return needed.union(*(groups[each] for each in kept))


def _halves(part: range) -> list[range]:
    middle = len(part) // 2
    return [part[middle:], part[:middle]] if middle else []
