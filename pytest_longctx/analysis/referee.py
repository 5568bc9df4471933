"""Decides, as samples arrive, what to draw next and how each test ends."""

from pytest_longctx.analysis.cells import judge_cell, outcomes
from pytest_longctx.analysis.comparison import Trial, obstacle, watch
from pytest_longctx.analysis.confirm import MOST_CALLS, Suspect, Watch
from pytest_longctx.analysis.docket import Docket
from pytest_longctx.analysis.limits import limits_gate
from pytest_longctx.analysis.metrics import pooled
from pytest_longctx.analysis.pairing import pair, pair_cell
from pytest_longctx.analysis.search import next_probes
from pytest_longctx.analysis.shifts import Shifts
from pytest_longctx.analysis.stats import known_mean, mean
from pytest_longctx.analysis.tally import first_samples, most_repeats, values_of
from pytest_longctx.analysis.thresholds import climb, item_gate
from pytest_longctx.analysis.update import refusal, update_baseline
from pytest_longctx.analysis.usage import performance
from pytest_longctx.analysis.verdict import Verdict
from pytest_longctx.core.grid import Cell, ItemPlan, Slot, SuitePlan
from pytest_longctx.core.run import Run


class Referee:
    """Every answer depends on which samples the run holds, never on the order of their arrival."""

    def __init__(self, run: Run, *, closed: bool = False) -> None:
        self.run = run
        self.docket = Docket(run, closed=closed)
        self._watches: dict[tuple[str, str], Watch] = {}
        self._doubted: dict[tuple[str, str], list[Suspect]] = {}

    def wanted(self, item: ItemPlan, cell: Cell) -> list[Slot]:
        """The slots to draw next; none once the cell is settled.

        A cell that has gone dead may want those of other cells of its item: they tell whether
        confirming calls are needed at all, and where they cost least.
        """
        held, info = self.docket.held(item, cell), self.run.info
        count = self.docket.tally(item, cell)
        echoes = (
            slot._replace(echo=n) for n in range(1, info.stability + 1) for slot in item.slots(cell)
        )
        slots = count.missing + [slot for slot in echoes if slot not in held]
        return slots or self._confirming(item, cell)

    def search(self, item: ItemPlan) -> list[Slot]:
        """The next batch of a search for the item's effective length."""
        return next_probes(self.docket, item)

    def worst_case(self, item: ItemPlan, cell: Cell) -> int:
        """The most samples that the cell could ever want."""
        cases, usual = self._watch(item), most_repeats(item)
        extra = max(0, item.repeats + MOST_CALLS - usual)
        watched = sum((cell, case.id) in cases.cases for case in item.cases) if cases else 0
        return len(item.cases) * (usual + item.repeats * self.run.info.stability) + watched * extra

    def cell(self, item: ItemPlan, cell: Cell) -> Verdict:
        return judge_cell(self.docket, item, cell)

    def figures(self, item: ItemPlan, cell: Cell) -> dict[str, object]:
        """A cell's measurements as flat pairs, without those that are unknown."""
        samples = first_samples(item, self.docket.held(item, cell))
        values, speed = values_of(samples), performance(samples)
        figures = {
            **{name: mean(own) for name, own in pooled(samples).items()},
            "accuracy": known_mean(values),
            "samples": len(values),
            **outcomes(samples),
            "first_token_seconds": speed.first_token_seconds,
            "tokens": speed.tokens,
            "server_tokens": speed.server_tokens,
            "cost_usd": speed.cost_usd,
        }
        return {name: value for name, value in figures.items() if value is not None}

    def item_gate(self, item: ItemPlan, name: str) -> Verdict:
        return item_gate(self.docket, item, name, climb(self.docket, item))

    def suite_gate(self, suite: SuitePlan, name: str, trial: Trial | None = None) -> Verdict:
        """`trial` saves pairing the suite again, for a caller that already has."""
        if name == "limits":
            return limits_gate(self.docket, suite)
        if self.run.info.updating:
            return update_baseline(self.run, suite, prune=self.run.info.prune).verdict
        trial = trial or self.trial(suite)
        if found := obstacle(self.docket, suite, trial):
            return found
        assert trial
        return trial.verdict()

    def trial(self, suite: SuitePlan) -> Trial | None:
        """The suite against its baseline, if it has one that can be read."""
        baseline = self.docket.baseline(suite.path)
        return Trial(self.docket, suite, baseline) if baseline else None

    def preflight(self, suite: SuitePlan) -> Verdict | None:
        """The baseline gate's failure, if that is certain before any request."""
        if self.run.info.updating:
            return refusal(self.docket, suite, lambda slot: slot.cell_key in self.run.selected)
        found = obstacle(self.docket, suite, self.trial(suite))
        return found if found and found.status == "fail" else None

    def _watch(self, item: ItemPlan) -> Watch | None:
        info, baseline = self.run.info, self.docket.baseline(item.suite)
        if not baseline or info.updating or info.search or info.gate == "thresholds":
            return None
        if (key := (item.suite, item.id)) not in self._watches:
            self._watches[key] = watch(baseline, item, self.run.suites[item.suite].tolerance)
        return self._watches[key]

    def _confirming(self, item: ItemPlan, cell: Cell) -> list[Slot]:
        """Follow up one suspect at a time, and none once the item is shown to be worse."""
        cases, baseline = self._watch(item), self.docket.baseline(item.suite)
        if not (cases and cases.cases and baseline):
            return []
        own = pair_cell(self.run, item, cell, baseline).pairs
        if not any(each.open for each in cases.suspects(own, self.run)):
            return []
        if (key := (item.suite, item.id)) not in self._doubted:
            pairing = pair(self.run, (item,), baseline)
            missing = pairing.unpaired.missing
            if awaited := [slot for slot in missing if slot.cell_key in self.run.selected]:
                return awaited
            suite = self.run.suites[item.suite]
            rate = self.docket.rate(suite) / len(suite.items)
            is_proven = Shifts(pairing.pairs, rate, suite.tolerance).drops
            self._doubted[key] = [] if is_proven else cases.suspects(pairing.pairs, self.run)
        doubted = (each for suspect in self._doubted[key] for each in suspect.pairs)
        suspects = [each for each in cases.suspects(doubted, self.run) if not each.cleared]
        if any(each.dead for each in suspects):
            return []
        return next((each.calls.missing for each in suspects if not each.calls.unscored), [])
