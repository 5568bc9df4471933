"""After the last test: baselines, gates that had no test, reports and the exit status."""

from pathlib import Path

import pytest

from pytest_longctx.analysis.analyze import analyze
from pytest_longctx.analysis.result import Analysis
from pytest_longctx.analysis.verdict import Verdict
from pytest_longctx.core.errors import LongctxError
from pytest_longctx.engine.background import Background
from pytest_longctx.engine.store import upload
from pytest_longctx.evaluation.evaluation import OUTAGE, Evaluation
from pytest_longctx.plugin.options import REPORTS, option
from pytest_longctx.plugin.outcomes import is_red, message_of
from pytest_longctx.plugin.selection import Selection
from pytest_longctx.report import terminal
from pytest_longctx.report.files import write_report
from pytest_longctx.report.text import one_line, printable


class Ending:
    def __init__(
        self,
        session: pytest.Session,
        evaluation: Evaluation,
        background: Background,
        selection: Selection,
    ) -> None:
        self._session = session
        self._config = session.config
        self._evaluation = evaluation
        self._run = evaluation.run
        self._background = background
        self._selection = selection
        self._tested: set[str] = set()
        self._failed: dict[str, str | None] = {}
        """The status of each failed test's verdict, if it had one."""
        self._interrupted = False
        self._verdict = "error"
        self._remarks: list[str] = []
        self._outputs_failed = False

    def note(self, report: pytest.TestReport) -> None:
        self._tested.add(report.nodeid)
        if not report.failed:
            return
        marks = getattr(report, "longctx", None)
        self._failed[report.nodeid] = status = marks and marks["status"]
        if marks and not status:
            crash = getattr(report.longrepr, "reprcrash", None)
            cause = crash.message.partition("\n")[0] if crash else "it failed"
            self._run.failures.append(f"{report.nodeid}: {cause}")

    def finish(self, stop: BaseException | None) -> list[str]:
        """Close the run and return the terminal report. `stop` is what ended the tests early."""
        # Failing fast, or xdist's word for it, is not the user's Ctrl-C.
        early = (pytest.Session.Failed, pytest.Session.Interrupted)
        self._interrupted = bool(stop) and not (self._failed and _is_one_of(stop, early))
        self._background.submit(self._evaluation.halt()).result()
        self._background.close()
        if self._interrupted:
            self._run.errors.append("the run was interrupted; --longctx-resume finishes it")
        elif self._run.info.updating:
            self._write_baselines()
        self._evaluation.close(finished=stop is None)
        analysis = analyze(self._run)
        self._verdict = analysis.verdict
        if stop is None:
            for node_id, verdict in _gates(analysis, self._evaluation.setup.doomed).items():
                if node_id not in self._tested and is_red(verdict, self._config):
                    self._report_failure(node_id, verdict)
        self._write_outputs(analysis)
        writer = self._config.get_terminal_writer() if self._has_terminal() else None
        color, width = (writer.hasmarkup, writer.fullwidth) if writer else (False, 80)
        return [*self._remarks, *terminal.render(analysis, color=color, width=width).splitlines()]

    def exit_status(self, status: int) -> int:
        """pytest's own, except that an outage is told from a regression, and neither is green."""
        stopped_by_xdist = status == pytest.ExitCode.INTERRUPTED and not self._interrupted
        if (
            status not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)
            and not stopped_by_xdist
        ):
            return status
        statuses = set(self._failed.values())
        only_ours = self._session.testsfailed <= len(self._failed) or stopped_by_xdist
        if statuses == {"error"} and only_ours and self._verdict != "fail":
            return OUTAGE
        if status == pytest.ExitCode.OK and self._verdict == "error" and self._has_unscored():
            return OUTAGE
        is_green = self._verdict in ("pass", "partial") and not self._outputs_failed
        if status != pytest.ExitCode.OK or not (is_green and self._run.samples):
            return pytest.ExitCode.TESTS_FAILED
        return status

    def _has_unscored(self) -> bool:
        samples = (each for cell in self._run.samples.values() for each in cell.values())
        return bool(self._run.errors) or any(not each.score.outcome.scored for each in samples)

    def _has_terminal(self) -> bool:
        return self._config.pluginmanager.has_plugin("terminalreporter")

    def _write_baselines(self) -> None:
        from pytest_longctx.plugin.snapshots import write_baseline

        # A test function that did not get to ask cannot be told from one that was removed.
        certain = [*self._selection.suites, *([] if self._failed else self._selection.python_files)]
        pruned = set(certain) if self._run.info.prune else set()
        for path in sorted(self._run.suites.keys() - self._evaluation.setup.doomed.keys()):
            try:
                changes = write_baseline(self._run, path, self._config.rootpath, path in pruned)
                self._remarks += map(printable, changes)
            except LongctxError as error:
                self._run.failures.append(str(error))

    def _report_failure(self, node_id: str, verdict: Verdict) -> None:
        """Fail a gate that was not among the tests, as a test, so that CI shows it."""
        path, _, name = node_id.partition("::")
        self._session.testscollected += 1
        self._config.hook.pytest_runtest_logstart(nodeid=node_id, location=(path, 0, name))
        for when in ("setup", "call", "teardown"):
            report = pytest.TestReport(
                node_id,
                (path, 0, name),
                keywords={},
                outcome="failed" if when == "call" else "passed",
                longrepr=message_of(verdict) if when == "call" else None,
                when=when,
                longctx={"status": verdict.status},
            )
            self._config.hook.pytest_runtest_logreport(report=report)
        self._config.hook.pytest_runtest_logfinish(nodeid=node_id, location=(path, 0, name))

    def _write_outputs(self, analysis: Analysis) -> None:
        for name in (*REPORTS, "store"):
            if not (target := option(self._config, name)):
                continue
            try:
                if name != "store":
                    write_report(name, self._output_path(name, target), analysis)
                elif journal := self._evaluation.journal.path:
                    target = upload(journal, target)
                self._remarks.append(one_line(f"{name}: {target}"))
            except LongctxError as error:
                self._remarks.append(printable(str(error)))
                self._outputs_failed = True

    def _output_path(self, name: str, target: str) -> Path:
        typed = self._config.getoption(f"longctx_{name}") is not None
        folder = self._config.invocation_params.dir if typed else self._config.rootpath
        return folder / Path(target).expanduser()


def _is_one_of(error: BaseException | None, kinds: tuple[type, ...]) -> bool:
    return type(error).__name__ in {kind.__name__ for kind in kinds}


def _gates(analysis: Analysis, doomed: dict[str, Verdict]) -> dict[str, Verdict]:
    """By node id."""
    gates = {}
    for suite in analysis.suites:
        for item in suite.items:
            gates |= {f"{suite.path}::{item.plan.id}::{k}": v for k, v in item.gates.items()}
        gates |= {f"{suite.path}::{name}": verdict for name, verdict in suite.gates.items()}
    return gates | {f"{path}::baseline": verdict for path, verdict in doomed.items()}
