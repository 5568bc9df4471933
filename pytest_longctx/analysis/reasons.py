"""The verdict of a whole run, and why."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from pytest_longctx.analysis.result import ItemResult, RunVerdict, SuiteResult
from pytest_longctx.analysis.thresholds import demanded_length
from pytest_longctx.analysis.unread import fails_for_unread_prompts, unread_prompts
from pytest_longctx.analysis.verdict import Verdict
from pytest_longctx.analysis.wording import unscored
from pytest_longctx.core.run import Run, Sample
from pytest_longctx.core.units import plural

_QUIET = ("pass", "skip")
"""The statuses of an update that no failure or error already speaks of."""


def conclude(
    run: Run, suites: Sequence[SuiteResult], samples: Sequence[Sample]
) -> tuple[RunVerdict, tuple[str, ...]]:
    """The gravest finding, and a sentence for each finding that bears on it."""
    found: dict[str, list[str]] = defaultdict(list)
    for name, verdict in _verdicts(suites):
        found[verdict.status].append(f"{name}: {verdict.summary}")
    failures, errors = [*found["fail"], *run.failures], list(run.errors)
    if open_samples := [sample for sample in samples if sample.score.value is None]:
        errors.append(unscored(open_samples))
    elif not (samples or failures):
        errors.append("no eval was judged")
    word: RunVerdict
    if failures or errors:
        word, reasons = "fail" if failures else "error", [*dict.fromkeys(failures + errors)]
    elif gaps := _left_out(run) or found["partial"]:
        word, reasons = "partial", gaps
        if run.info.gate:
            reasons.append("--longctx-gate fails a partial run")
    else:
        word, reasons = "pass", list(_successes(suites))
    if run.info.updating and word != "pass":
        updates = ((suite.name, suite.gates["baseline"]) for suite in suites)
        reasons += [f"{name}: {each.summary}" for name, each in updates if each.status in _QUIET]
    unread = list(unread_prompts(samples, run.info.window))
    is_cause = bool(unread) and any(map(fails_for_unread_prompts, suites))
    return word, (*unread, *reasons) if is_cause else (*reasons, *unread)


def _verdicts(suites: Sequence[SuiteResult]) -> Iterator[tuple[str, Verdict]]:
    """Every gate, and for each item its first failing cell on behalf of all."""
    for suite in suites:
        yield from ((suite.name, verdict) for verdict in suite.gates.values())
        for item in suite.items:
            name = _name(item, suite, suites)
            yield from ((name, verdict) for verdict in item.gates.values())
            yield from ((name, verdict) for verdict in _cells(item))


def _name(item: ItemResult, suite: SuiteResult, suites: Sequence[SuiteResult]) -> str:
    return item.plan.id if len(suites) == 1 else f"{suite.name}::{item.plan.id}"


def _cells(item: ItemResult) -> Iterator[Verdict]:
    judged = [(each.cell, each.verdict) for each in item.cells if each.verdict]
    if failed := [(cell, verdict) for cell, verdict in judged if verdict.status == "fail"]:
        cell, verdict = failed[0]
        if len(failed) > 1:
            which = f"{len(failed):,} of {plural(len(judged), 'cell')} failed, such as {cell.id}"
        else:
            which = f"{cell.id} failed" if len(item.cells) > 1 else "failed"
        yield Verdict("fail", f"{which} with {verdict.summary}")
    elif unsettled := sum(verdict.status == "partial" for _, verdict in judged):
        yield Verdict("partial", f"{plural(unsettled, 'cell')} went without some samples")


def _left_out(run: Run) -> list[str]:
    """One sentence on behalf of all the gates that lack these cells."""
    items = (item for suite in run.suites.values() for item in suite.items)
    keys = [item.key(cell) for item in items for cell in item.cells if not cell.control]
    # What a search skips is left to its gates to weigh.
    seen = run.samples.keys() | run.selected if run.info.search else run.samples.keys()
    unseen = sum(key not in seen for key in keys)
    return [f"{unseen:,} of {plural(len(keys), 'cell')} went unmeasured"] if unseen else []


def _successes(suites: Sequence[SuiteResult]) -> Iterator[str]:
    for suite in suites:
        for verdict in suite.gates.values():
            if verdict.status == "pass":
                yield f"{suite.name}: {verdict.summary}"
    for suite in suites:
        for item in suite.items:
            for name, verdict in item.gates.items():
                is_written = name == "metrics" or demanded_length(item.plan)
                if verdict.status == "pass" and is_written:
                    yield f"{_name(item, suite, suites)}: {verdict.summary}"
    cells = (cell for suite in suites for item in suite.items for cell in item.cells)
    statuses = [cell.verdict.status for cell in cells if cell.verdict]
    passed, excused = statuses.count("pass"), statuses.count("xfail")
    if not statuses:
        yield "every test passed"
    elif excused:
        missed = f"{excused:,} of {plural(passed + excused, 'cell')} had misses"
        yield f"{missed}, which do not fail the run by themselves"
    else:
        yield f"{plural(passed, 'cell')} met the accuracy threshold"
