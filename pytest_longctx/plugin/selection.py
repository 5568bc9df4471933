"""Which evals run, in which order, and so what may be paid for."""

from collections.abc import Generator
from dataclasses import dataclass, field

import pytest
from _pytest.skipping import evaluate_skip_marks, evaluate_xfail_marks

from pytest_longctx.core.grid import Cell, CellKey
from pytest_longctx.plugin.collection import CellTest, EvalTest, GateTest
from pytest_longctx.plugin.grid import cell_of, note_grids
from pytest_longctx.plugin.outcomes import STATUS
from pytest_longctx.plugin.project import relative_path
from pytest_longctx.plugin.settings import max_length

CALL_PASSED = pytest.StashKey[bool]()


@dataclass
class Selection:
    suites: list[str] = field(default_factory=list)
    cells: list[CellKey] = field(default_factory=list)
    python_files: list[str] = field(default_factory=list)
    whole: bool = True
    """Whether no test was left out."""


class Selector:
    """Runs wherever tests are collected."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._longest = max_length(config)
        self._whole = not any("::" in arg for arg in config.args) and not config.getoption(
            "lf", False
        )

    def pytest_deselected(self) -> None:
        self._whole = False

    @pytest.hookimpl(wrapper=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None]:
        note_grids(items)
        yield
        if too_long := [item for item in items if self._too_long(_cell_of(item))]:
            self._config.hook.pytest_deselected(items=too_long)
            left_out = set(too_long)
            items[:] = [item for item in items if item not in left_out]
        # Short lengths go first, so that a mistake or a spent budget shows early and cheaply.
        cells = (item for item in items if isinstance(item, CellTest))
        by_length = iter(sorted(cells, key=lambda test: test.cell.length or 0))
        ordered = [next(by_length) if isinstance(item, CellTest) else item for item in items]
        items[:] = sorted(ordered, key=lambda item: isinstance(item, GateTest))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if report.when == "call" and not report.skipped:
            item.stash[CALL_PASSED] = report.passed
        if item.get_closest_marker("longctx"):
            cell = list(item.key) if isinstance(item, CellTest) else None
            vars(report)["longctx"] = {"status": item.stash.get(STATUS, None), "cell": cell}
        return report

    def selection(self, items: list[pytest.Item]) -> Selection:
        suites: dict[str, None] = {}
        cells: dict[CellKey, None] = {}
        python_files: dict[str, None] = {}
        for item in items:
            if not item.get_closest_marker("longctx") or _is_skipped(item):
                continue
            if not isinstance(item, EvalTest):
                python_files[relative_path(self._config, item.path)] = None
                continue
            suites[item.file.key] = None
            if isinstance(item, CellTest):
                cells[item.key] = None
            elif isinstance(item, GateTest):
                cells |= dict.fromkeys(self._bought_by(item))
        return Selection(list(suites), list(cells), list(python_files), self._whole)

    def _bought_by(self, gate: GateTest) -> list[CellKey]:
        """A gate named by its node id brings its cells with it."""
        name = f"{gate.path.name}::{gate.nodeid.partition('::')[2]}"
        folder = self._config.invocation_params.dir
        if not any(
            arg.endswith(name) and (folder / arg.partition("::")[0]).samefile(gate.path)
            for arg in self._config.args
        ):
            return []
        return [
            CellKey(gate.file.key, item.id, cell.id)
            for item in gate.file.suite.items
            if gate.item_id in (None, item.id) and "skip" not in item.marks
            for cell in item.cells()
            if not self._too_long(cell)
        ]

    def _too_long(self, cell: Cell) -> bool:
        return self._longest is not None and (cell.length or 0) > self._longest


def _cell_of(item: pytest.Item) -> Cell:
    return item.cell if isinstance(item, CellTest) else cell_of(item)


def _is_skipped(item: pytest.Item) -> bool:
    try:
        xfail = evaluate_xfail_marks(item)
        return bool(evaluate_skip_marks(item) or (xfail and not xfail.run))
    except (pytest.fail.Exception, TypeError):
        return True  # The test's own setup will report the faulty mark.
