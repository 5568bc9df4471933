"""A run's items in the order that a reader needs: those in trouble first."""

from collections import Counter
from typing import NamedTuple

from pytest_longctx.analysis.result import Analysis, ItemResult, SuiteResult
from pytest_longctx.core.units import plural
from pytest_longctx.report.facts import Facts, baseline_facts

_GRAVITY = ("fail", "error", "partial", "xfail", "pass")


class Entry(NamedTuple):
    name: str
    """The item's id, with as much of its suite as it takes to be unique."""
    item: ItemResult
    findings: dict[str, str]
    """What its verdicts say, in a few words each, with their status; the gravest first."""

    @property
    def status(self) -> str:
        return next(iter(self.findings.values()), "pass")

    @property
    def gravity(self) -> tuple[int, float]:
        accuracy = self.item.accuracy
        return _GRAVITY.index(self.status), accuracy.value if accuracy else 0


def entries(analysis: Analysis) -> list[Entry]:
    ids = Counter(item.plan.id for suite in analysis.suites for item in suite.items)
    suites = Counter(suite.name for suite in analysis.suites)
    found = []
    for suite in analysis.suites:
        prefix = suite.name if suites[suite.name] == 1 else suite.path
        compared = _compared(suite)
        for item in suite.items:
            name = item.plan.id if ids[item.plan.id] == 1 else f"{prefix}::{item.plan.id}"
            found.append(Entry(name, item, _findings(item, compared.get(item.plan.id, {}))))
    return sorted(found, key=lambda entry: entry.gravity)


def matched(analyses: tuple[Analysis, ...]) -> list[list[Entry | None]]:
    """For each item, its entry in every run; None where a run lacks it."""
    items: dict[tuple[str, str], list[Entry | None]] = {}
    for index, analysis in enumerate(analyses):
        for entry in entries(analysis):
            key = entry.item.plan.suite, entry.item.plan.id
            items.setdefault(key, [None] * len(analyses))[index] = entry
    return sorted(items.values(), key=lambda found: min(each.gravity for each in found if each))


def comparisons(analysis: Analysis) -> list[tuple[SuiteResult, Facts]]:
    """Each suite with what there is to say about its baseline; failed suites first."""
    suites = sorted(analysis.suites, key=lambda suite: not _failed(suite))
    return [(suite, facts) for suite in suites if (facts := baseline_facts(suite, analysis.info))]


def _failed(suite: SuiteResult) -> bool:
    return suite.gates["baseline"].status == "fail"


def _compared(suite: SuiteResult) -> dict[str | None, dict[str, str]]:
    if suite.comparison is None:
        return {}
    status = "fail" if _failed(suite) else "xfail"
    dropped = {shift.item for shift in suite.comparison.drops}
    # A drop of the whole suite proves nothing about one item, but shows where to look.
    lower = [item.plan.id for item in suite.items if None in dropped and _is_lower(item)]
    return {
        **{item: {"lower than baseline": status} for item in lower},
        **{item: {"worse than baseline": status} for item in dropped},
        **{item: {"stale baseline": status} for item in suite.comparison.stale},
    }


def _is_lower(item: ItemResult) -> bool:
    return bool(item.accuracy and item.before and item.accuracy.value < item.before.value)


def _findings(item: ItemResult, compared: dict[str, str]) -> dict[str, str]:
    statuses = Counter(cell.verdict.status for cell in item.cells if cell.verdict)
    unscored = sum(cell.unscored for cell in item.cells)
    unmeasured = sum(not cell.samples for cell in item.cells)
    findings = dict(compared)
    for count, noun, what, status in (
        (statuses["fail"], "cell", "failed", "fail"),
        (unscored, "sample", "unscored", "error"),
        (unmeasured, "cell", "not measured", "partial"),
        (statuses["xfail"], "cell", "with misses", "xfail"),
    ):
        if count:
            findings[f"{plural(count, noun)} {what}"] = status
    for name, gate in item.gates.items():
        if gate.status == "fail":
            findings[f"{name.replace('_', ' ')} failed"] = "fail"
    return dict(sorted(findings.items(), key=lambda finding: _GRAVITY.index(finding[1])))
