"""A run with its baselines read, and the rule for what decides each cell."""

from pytest_longctx.analysis.baseline import Baseline, parse_baseline
from pytest_longctx.analysis.effective import required_length
from pytest_longctx.analysis.pairing import recorded_cases
from pytest_longctx.analysis.shifts import alarm_rate
from pytest_longctx.analysis.tally import Held, Tally, tally
from pytest_longctx.analysis.verdict import Verdict
from pytest_longctx.analysis.wording import unscored
from pytest_longctx.core.errors import LongctxError
from pytest_longctx.core.grid import Cell, CellKey, ItemPlan, SuitePlan
from pytest_longctx.core.run import Run
from pytest_longctx.core.units import format_tokens, plural


class Docket:
    """Reads the run live, unless told that it is `closed`: then each cell is counted once."""

    def __init__(self, run: Run, *, closed: bool = False) -> None:
        self.run = run
        self._tallies: dict[CellKey, Tally] | None = {} if closed else None
        self._read: dict[str, Baseline | str | None] = {}
        self._outlines: dict[tuple[str, str], tuple[int | None, list[Cell]]] = {}

    def baseline(self, suite: str) -> Baseline | None:
        """None if there is none, or if it cannot be read."""
        found = self._parsed(suite)
        return found if isinstance(found, Baseline) else None

    def damage(self, suite: str) -> str | None:
        """Why the suite's baseline cannot be read."""
        found = self._parsed(suite)
        return found if isinstance(found, str) else None

    def _parsed(self, suite: str) -> Baseline | str | None:
        if suite not in self._read:
            stored = self.run.baselines.get(suite)
            if stored is None or stored.text is None:
                return None
            try:
                self._read[suite] = parse_baseline(stored.text, stored.path)
            except LongctxError as error:
                self._read[suite] = str(error)
        return self._read[suite]

    def held(self, item: ItemPlan, cell: Cell) -> Held:
        return self.run.samples.get(item.key(cell), {})

    def tally(self, item: ItemPlan, cell: Cell) -> Tally:
        key, known = item.key(cell), {} if self._tallies is None else self._tallies
        if key not in known:
            known[key] = tally(item, cell, self.run.samples.get(key, {}))
        return known[key]

    def control(self, item: ItemPlan, cell: Cell) -> Tally | None:
        """The tally of the cell's unpadded twin."""
        twins = (each for each in self._outline(item)[1] if each.variant == cell.variant)
        twin = next((each for each in twins if each.turns in (None, cell.turns)), None)
        return self.tally(item, twin) if twin else None

    def _outline(self, item: ItemPlan) -> tuple[int | None, list[Cell]]:
        """The item's required length and controls, which each of its cells asks for."""
        if (key := (item.suite, item.id)) not in self._outlines:
            self._outlines[key] = required_length(item), [c for c in item.cells if c.control]
        return self._outlines[key]

    def rate(self, suite: SuitePlan) -> float:
        """The suite's share of the false-alarm rate."""
        gated = sum(stored.text is not None for stored in self.run.baselines.values())
        return alarm_rate(suite, gated)

    def defers(self, item: ItemPlan, cell: Cell) -> bool:
        """Whether a baseline, and not the default threshold, judges this cell."""
        if self.run.info.gate == "thresholds":
            return False
        recorded = recorded_cases(self.baseline(item.suite), item, cell)
        return self.run.info.updating or bool(self.damage(item.suite)) or any(recorded)

    def waives(self, item: ItemPlan) -> bool:
        """Whether the user told the baseline to decide in place of written thresholds."""
        cells = (cell for cell in item.cells if not cell.control)
        return self.run.info.gate == "baseline" and any(self.defers(item, cell) for cell in cells)

    def excuse(self, item: ItemPlan, cell: Cell) -> str | None:
        """Why a miss in this cell does not fail the run; None if it does."""
        info, written = self.run.info, item.thresholds
        deferred = "the baseline is being recorded" if info.updating else "the baseline decides"
        if cell.control:
            return "a control never gates"
        if info.gate == "baseline" and self.defers(item, cell):
            return deferred
        required, _ = self._outline(item)
        if required and (cell.length or 0) > required:
            return f"lengths past {format_tokens(required)} are explored, not required"
        if written.accuracy is not None:
            return None
        if written.relative is not None and cell.length:
            return "the relative threshold decides"
        if required:
            return None
        if info.search and cell.length:
            return "the search looks for the limit"
        return deferred if self.defers(item, cell) else None

    @property
    def expects_all(self) -> bool:
        """Whether a selected sample that is missing means a lost shard. A search skips some."""
        return self.run.info.replay and not self.run.info.search

    def marked(self, key: CellKey, verdict: Verdict) -> Verdict:
        """A cell's or gate's verdict once the user's own xfail mark has had its say."""
        is_excused = verdict.status == "fail" and key in self.run.xfailed
        return verdict._replace(status="xfail") if is_excused else verdict

    def shortfall(self, *counts: Tally) -> Verdict | None:
        """The verdict of a check that has not failed but has not seen all its evidence."""
        missing = [slot for count in counts for slot in count.missing]
        errors = [sample for count in counts for sample in count.unscored]
        absent = sum(slot.cell_key in self.run.selected for slot in missing)
        if absent and self.expects_all:
            lack = f"the stored runs lack {plural(absent, 'sample')}"
            if self.run.errors:
                return Verdict("error", f"{lack}, since {self.run.errors[0]}")
            return Verdict("fail", f"{lack}; give the run of every shard, or ask the model again")
        if errors:
            return Verdict("error", unscored(errors))
        if missing:
            unseen = plural(len(missing), "sample")
            return Verdict("partial", f"no failure so far, but {unseen} went unmeasured")
        return None
