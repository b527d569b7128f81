"""The outcome of a command, and its JSON, JUnit and Markdown forms."""

from argparse import Namespace
from collections import Counter, defaultdict
from pathlib import Path
from typing import get_args
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from opverify.errors import InvalidCase
from opverify.service.reports.ambiguous import AmbiguousTally, ReadingCount
from opverify.service.reports.coverage import Coverage
from opverify.service.reports.model import model_lines
from opverify.service.reports.templating import TEMPLATES, printable
from opverify.service.runs.difference import difference
from opverify.service.runs.disagreement import disagreements
from opverify.types import wire
from opverify.types.model import ModelReport
from opverify.types.run import Disagreement, Result, RunDifference
from opverify.types.verdict import Reply, Status
from opverify.version import __version__

STATUSES: tuple[Status, ...] = get_args(Status)


class _JsonReport(Reply):
    version: str = __version__
    run: str | None = None
    counts: dict[Status, int] | None = None
    ambiguous: list[ReadingCount] | None = None
    model: ModelReport | None = None
    results: list[Result]
    changes: RunDifference | None = None
    disagreements: list[Disagreement] | None = None


def read_baseline(file: Path) -> list[Result]:
    try:
        return wire.from_json(_JsonReport, file.read_text(encoding="utf-8-sig", errors="replace")).results
    except InvalidCase as problem:
        raise InvalidCase(str(file), f"not a report written by --json: {problem}") from None


def explanation(result: Result) -> list[str]:
    """The lines that say why a result is not a plain pass."""
    lines = [result.message] if result.message else []
    lines += [f"reading: {name}" for name in result.readings]
    if result.relative_error is not None:
        lines.append(f"relative error: {result.relative_error:.2g}")
    return lines + [f"cause, {finding.cause}: {finding.detail}" for finding in result.diagnosis]


def verdicts_by_device(disagreement: Disagreement) -> list[str]:
    """Each verdict on the case, with the devices that gave it."""
    devices: dict[str, list[str]] = defaultdict(list)
    for result in disagreement.results:
        readings = f" ({', '.join(result.readings)})" if result.readings else ""
        devices[f"{result.status}{readings}"].append(result.device or "")
    return [f"{verdict} on {', '.join(names)}" for verdict, names in devices.items()]


class Report:
    def __init__(
        self,
        results: list[Result],
        strict: bool,
        baseline: list[Result] | None = None,
        link: str | None = None,
    ) -> None:
        self.results, self.link = results, link
        self.counts = Counter(result.status for result in results if result.status)
        self.coverage = Coverage(results)
        self.ambiguous = AmbiguousTally(results).counts
        self.disagreements = disagreements(results)
        self.has_several_kinds = len({result.device_kind for result in results} - {None}) > 1
        self.changes = None if baseline is None else difference(baseline, results, strict)
        # Without a baseline, every failure is a new one.
        changes = self.changes or difference([], results, strict)
        self._blocking = {change.after.position for change in changes.newly_failing if change.after}
        # No baseline excuses a case that could not be read.
        invalid = {result.position for result in results if result.is_invalid_case}
        self._blocking |= invalid
        self.model = results[-1].model if results else None
        if self.model:
            # A runtime may leave nodes to the CPU. The model's own result fails for those that have no oracle.
            self._blocking -= {each.position for each in results if each.status == "unsupported" and not each.model}
        self.has_invalid_cases = bool(invalid)

    @property
    def is_success(self) -> bool:
        return bool(self.results) and not self._blocking

    @property
    def headline(self) -> str:
        counts = ", ".join(f"{self.counts[status]} {status}" for status in STATUSES if self.counts[status])
        devices = ", ".join(dict.fromkeys(result.device for result in self.results if result.device))
        return f"{len(self.results)} checked: {counts or 'nothing'}" + (f" on {devices}" if devices else "")

    @property
    def change_lists(self) -> list[tuple[str, list[Result]]]:
        """What differs from the baseline, by kind. Regressions and fixes are listed even if there are none."""
        if self.changes is None:
            return []
        lists = {
            "regressions": self.changes.newly_failing,
            "fixed": self.changes.fixed,
            "slower": self.changes.slower,
            "in the baseline but not checked": self.changes.missing,
        }
        shown = []
        for label, changes in lists.items():
            if changes or label in ("regressions", "fixed"):
                latest = (change.after or change.before for change in changes)
                shown.append((label, [result for result in latest if result]))
        return shown

    def write(self, options: Namespace) -> None:
        for file, render in (
            (options.json, self.json),
            (options.junit, self.junit),
            (options.markdown, self.markdown),
        ):
            if file is not None:
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_text(render(), encoding="utf-8")

    def json(self) -> str:
        results = [each.model_copy(update={"model": None}) if each.model else each for each in self.results]
        report = _JsonReport(
            run=self.link,
            counts=self.counts,
            ambiguous=self.ambiguous,
            model=self.model,
            results=results,
            changes=self.changes,
            disagreements=self.disagreements or None,
        )
        return report.model_dump_json(indent=1, exclude_none=True) + "\n"

    def markdown(self) -> str:
        return TEMPLATES.get_template("report.md").render(
            report=self,
            statuses=STATUSES,
            explanation=explanation,
            verdicts_by_device=verdicts_by_device,
            model_lines=model_lines,
        )

    def junit(self) -> str:
        root = Element("testsuites")
        suite = SubElement(root, "testsuite", name="opverify")
        tags: Counter[str] = Counter()
        for result in self.results:
            # A test is followed from one build to the next by its name, which must not depend on the host.
            where = f" on {result.device_kind}" if self.has_several_kinds and result.device_kind else ""
            names = {"classname": printable(result.op), "name": printable(result.name + where)}
            case = SubElement(suite, "testcase", names, time=f"{result.seconds:.4f}")
            if result.status == "pass":
                continue
            tag = self._junit_tag(result)
            tags[tag] += 1
            message = {} if tag == "system-out" else {"message": printable(f"{result.status}: {result.message}")}
            SubElement(case, tag, message).text = printable("\n".join(explanation(result)))
        totals = {
            "tests": len(self.results),
            "failures": tags["failure"],
            "errors": tags["error"],
            "skipped": tags["skipped"],
        }
        suite.attrib |= {name: str(count) for name, count in totals.items()}
        indent(root)
        return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'

    def _junit_tag(self, result: Result) -> str:
        """A case counts as failed exactly when it makes the command fail; a known failure is skipped."""
        if result.position in self._blocking:
            return "error" if result.status == "error" else "failure"
        return "system-out" if result.ok else "skipped"
