"""Ranks nodes by how much of the final error goes when they are computed exactly."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence

from opverify.service.model.drift import Drift
from opverify.service.model.nodes import Checked
from opverify.types.model import Harm

ErrorWithout = Callable[[Collection[str]], float]
"""The final error once the nodes of these keys are exact."""
_NODES_FOR_EACH_OPERATOR = 3


def measure_harm(
    nodes: Sequence[Checked], blamed: Checked | None, error: float, error_without: ErrorWithout, count: int
) -> Iterator[Harm]:
    """Each measurement is a run of the model, so only `count` suspects are measured, and a few whole operators.

    The likeliest come first, and each is measured when it is asked for.
    """
    if not (count and error):
        return
    drift = Drift(nodes)
    suspects: dict[str, Checked] = {}
    # A node that is right and magnifies the error shows the rounding of those that it reads.
    magnified = blamed.sources if blamed and not (blamed.is_wrong or blamed.is_lossy) else set()

    def innocence(node: Checked) -> tuple[bool, bool, bool, float]:
        return node is not blamed, not node.is_wrong, node.id not in magnified, -drift.gain(node)

    for each in sorted(nodes, key=innocence):
        suspects.setdefault(each.key, each)
    # Harm that is spread over the layers shows only in all nodes of one kind together.
    by_operator: dict[str, set[str]] = defaultdict(set)
    for each in suspects.values():
        by_operator[each.result.op].add(each.key)
    repeated = [(op, keys) for op, keys in by_operator.items() if len(keys) > 1]
    for rank, each in enumerate(list(suspects.values())[:count]):
        yield Harm(what=str(each.name), node=each.name, share=_share(error, error_without({each.key})))
        if rank % _NODES_FOR_EACH_OPERATOR == 0 and repeated:
            op, keys = repeated.pop(0)
            yield Harm(what=f"all {len(keys)} {op} nodes", share=_share(error, error_without(keys)))


def _share(before: float, after: float) -> float:
    """An output that is not finite counts as wholly wrong."""
    return max(0.0, 1 - after / (before if math.isfinite(before) else 1))
