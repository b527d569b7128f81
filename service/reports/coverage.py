"""Sums up what statuses do not say: the warnings, and the compilers and sizes of subgroup that a kernel has met."""

from collections import Counter
from collections.abc import Iterable

from opverify.service.verification.subgroups import assumed_size
from opverify.types.run import Result
from opverify.types.verdict import SubgroupRun, Verdict

_COMPILER_NAMES = {"tint": "Tint", "browser": "the browser"}


class Coverage:
    def __init__(self, judged: Iterable[Result | Verdict] = ()) -> None:
        self._compilers: Counter[tuple[str, ...]] = Counter()
        self._subgroups: dict[int, SubgroupRun] = {}
        self._cases = 0
        self.warnings: dict[str, tuple[int, str]] = {}
        """For each cause, how many cases have it and what the first says."""
        for each in judged:
            self.add(each)

    def add(self, judged: Result | Verdict) -> None:
        self._cases += 1
        for warning in {each.cause: each for each in reversed(judged.warnings)}.values():
            detail = f"{judged.name}: {warning.detail}" if isinstance(judged, Result) else warning.detail
            count, first = self.warnings.get(warning.cause, (0, detail))
            self.warnings[warning.cause] = count + 1, first
        if judged.compilers:
            self._compilers[tuple(judged.compilers)] += 1
        # A case that is wrong at every size says nothing about sizes.
        is_telling = any(run.ok for run in judged.subgroups)
        for run in judged.subgroups:
            so_far = self._subgroups.setdefault(run.size, run.model_copy(update={"ok": True}))
            so_far.ok = so_far.ok and (run.ok or not is_telling)

    @property
    def lines(self) -> list[str]:
        lines = [
            f"compiled by {' and '.join(_COMPILER_NAMES.get(name, name) for name in names)}"
            + (f" ({count} of the cases)" if count < self._cases else "")
            for names, count in self._compilers.items()
        ]
        if runs := [self._subgroups[size] for size in sorted(self._subgroups)]:
            sizes = ", ".join(f"{run.size}{' (emulated)' if run.emulated else ''}" for run in runs)
            assumption = assumed_size(runs)
            lines.append(f"subgroup sizes tried: {sizes}" + (f"; over all cases, {assumption}" if assumption else ""))
        return lines
