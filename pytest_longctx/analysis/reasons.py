"""The verdict of a whole run, and why."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from pytest_longctx.analysis.result import ItemResult, RunVerdict, SuiteResult
from pytest_longctx.analysis.verdict import Verdict
from pytest_longctx.analysis.wording import unscored
from pytest_longctx.core.run import Run, Sample
from pytest_longctx.core.units import plural


def conclude(
    run: Run, suites: Sequence[SuiteResult], samples: Sequence[Sample]
) -> tuple[RunVerdict, tuple[str, ...]]:
    """The gravest finding, and a sentence for each finding that bears on it."""
    found: dict[str, list[str]] = defaultdict(list)
    for name, verdict in _verdicts(suites):
        found[verdict.status].append(f"{name}: {verdict.summary}")
    failures = [*found["fail"], *run.failures]
    errors = list(run.errors)
    if open_samples := [sample for sample in samples if sample.score.value is None]:
        errors.append(unscored(open_samples))
    elif not samples:
        errors.append("no eval was judged")
    if failures or errors:
        return "fail" if failures else "error", tuple(dict.fromkeys(failures + errors))
    if gaps := [*_left_out(run), *found["partial"]]:
        return "partial", tuple(gaps)
    return "pass", tuple(_successes(suites))


def _verdicts(suites: Sequence[SuiteResult]) -> Iterator[tuple[str, Verdict]]:
    """Every gate, and for each item its first failing cell on behalf of all."""
    for suite in suites:
        yield from ((suite.name, verdict) for verdict in suite.gates.values())
        for item in suite.items:
            name = item.plan.id if len(suites) == 1 else f"{suite.name}::{item.plan.id}"
            yield from ((name, verdict) for verdict in item.gates.values())
            yield from ((name, verdict) for verdict in _cells(item))


def _cells(item: ItemResult) -> Iterator[Verdict]:
    judged = [(each.cell, each.verdict) for each in item.cells if each.verdict]
    if failed := [(cell, verdict) for cell, verdict in judged if verdict.status == "fail"]:
        cell, verdict = failed[0]
        count = f"{len(failed):,} of {plural(len(judged), 'cell')} failed, first"
        yield Verdict(
            "fail",
            f"{count} {cell.id}: {verdict.summary}"
            if len(failed) > 1
            else f"{cell.id} failed: {verdict.summary}",
        )
    elif unsettled := sum(verdict.status == "partial" for _, verdict in judged):
        yield Verdict("partial", f"{plural(unsettled, 'cell')} went without some samples")


def _left_out(run: Run) -> Iterator[str]:
    items = (item for suite in run.suites.values() for item in suite.items)
    keys = [item.key(cell) for item in items for cell in item.cells if not cell.control]
    # What a search skips is left to its gates to weigh.
    seen = run.samples.keys() | run.selected if run.info.search else run.samples.keys()
    if unseen := sum(key not in seen for key in keys):
        yield f"{unseen:,} of {plural(len(keys), 'cell')} went unmeasured"


def _successes(suites: Sequence[SuiteResult]) -> Iterator[str]:
    for suite in suites:
        for verdict in suite.gates.values():
            if verdict.status == "pass":
                yield f"{suite.name}: {verdict.summary}"
    cells = (cell for suite in suites for item in suite.items for cell in item.cells)
    statuses = [cell.verdict.status for cell in cells if cell.verdict]
    passed, excused = statuses.count("pass"), statuses.count("xfail")
    if not statuses:
        yield "every test passed"
    elif excused:
        met = f"{passed:,} of {plural(passed + excused, 'cell')} met the accuracy threshold"
        yield f"{met}, and the others do not decide"
    else:
        yield f"{plural(passed, 'cell')} met the accuracy threshold"
