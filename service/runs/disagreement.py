"""Finds the cases on which the devices of one run disagree."""

from collections import defaultdict
from collections.abc import Hashable, Iterable

from opverify.errors import NoHost
from opverify.types.run import Disagreement, Result


def disagreements(results: Iterable[Result]) -> list[Disagreement]:
    """Results disagree if their statuses or readings differ. A case that did not run says nothing of its device."""
    by_case: dict[Hashable, list[Result]] = defaultdict(list)
    for result in results:
        if result.status and result.device and result.code != NoHost.code:
            by_case[result.op, result.name, result.file, result.case_digest].append(result)
    return [
        Disagreement(op=same_case[0].op, name=same_case[0].name, results=same_case)
        for same_case in by_case.values()
        if len({(each.device, each.device_kind) for each in same_case}) > 1
        and len({(each.status, frozenset(each.readings)) for each in same_case}) > 1
    ]
