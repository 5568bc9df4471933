"""A run in progress. Tests ask it for verdicts, and it draws the samples that they need."""

import asyncio
import contextlib
import itertools
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from filelock import FileLock, Timeout

from pytest_longctx.analysis.verdict import Verdict
from pytest_longctx.core.errors import LongctxError
from pytest_longctx.core.grid import CellKey, Slot
from pytest_longctx.engine.asker import Asker
from pytest_longctx.engine.background import cancel_other_tasks
from pytest_longctx.engine.caller import Caller, StoppedError
from pytest_longctx.engine.journal import Journal
from pytest_longctx.engine.lanes import Lanes
from pytest_longctx.engine.sampler import Job, Sampler
from pytest_longctx.engine.store import HOME, create_journal_path
from pytest_longctx.evaluation.setup import Setup
from pytest_longctx.evaluation.workload import BuildError

OUTAGE = 75
"""The exit status when the only trouble is unscored samples."""


@dataclass(frozen=True)
class Ruling:
    verdict: Verdict
    stop: bool = False
    """Whether the run cannot go on."""
    properties: dict[str, object] = field(default_factory=dict)


class Evaluation:
    """Coroutines run on one event loop, and only they change the run."""

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.run = setup.run
        self._began = time.monotonic()
        self._workload = setup.workload
        self._referee = setup.referee
        self.journal = self._open_journal()
        sources, settings = setup.sources, setup.settings
        self.lanes = Lanes(settings.concurrency)
        self._caller = Caller(
            lanes=self.lanes,
            budget=setup.budget,
            journal=self.journal,
            patience=settings.patience,
            connect=sources.connect,
        )
        asker = Asker(self._caller, self.journal, sources.model, sources.judge, sources.earlier)
        self.sampler = Sampler(asker, self.lanes, self.journal)
        self._sharers = self._workload.sharers()
        self._upcoming = deque(self._workload.selected)
        self._drawing: dict[CellKey, asyncio.Task[None]] = {}
        self._sampling: dict[CellKey, dict[Slot, asyncio.Task[None]]] = {}
        self._searches: dict[tuple[str, str], asyncio.Task[None]] = {}
        self._unclaimed: dict[CellKey, int] = {}
        self._ranks = itertools.count()
        self._stop_announced = False

    async def cell(self, key: CellKey) -> Ruling:
        if key not in self._workload.selected:
            return Ruling(self._left_out(key))
        if trouble := await self._settle([key]):
            return trouble
        plan, cell = self._workload[key].plan, self._workload.selected[key]
        return Ruling(self._referee.cell(plan, cell), properties=self._referee.figures(plan, cell))

    async def gate(self, gate: CellKey) -> Ruling:
        suite, item, name = gate
        if suite in self.setup.doomed:
            is_cause = (item, name) == ("", "baseline")
            return Ruling(self.setup.doomed[suite] if is_cause else _DOOMED)
        items = self._workload.items
        plans = [items[suite, item].plan] if item else self.run.suites[suite].items
        keys = [plan.key(cell) for plan in plans for cell in plan.cells]
        trouble = await self._settle([key for key in keys if key in self._workload.selected])
        if trouble and self._caller.stopped:
            return trouble
        if item:
            return Ruling(self._referee.item_gate(plans[0], name))
        return Ruling(self._referee.suite_gate(self.run.suites[suite], name))

    async def drop(self, key: CellKey) -> None:
        """Stop paying for a cell whose test was skipped."""
        if self._workload.selected.pop(key, None):
            self._unclaimed.pop(key, None)
            if (task := self._drawing.get(key)) and not self.run.info.search:
                task.cancel()
            for task in self._sampling.get(key, {}).values():
                task.cancel()
            self.journal.drop(key)

    async def halt(self) -> None:
        """Give up whatever is still in flight."""
        await cancel_other_tasks()
        for provider in self.setup.sources.connected.values():
            await provider.aclose()
        self.note_settings()
        if self._caller.stopped:
            self.run.errors.append(self._caller.stopped)

    def close(self, *, finished: bool) -> None:
        self.journal.close(time.monotonic() - self._began if finished else None)
        self._lock.release()

    def stopped(self) -> Ruling | None:
        """The outage as an error for one test, and as a skip for any that follow."""
        if not (reason := self._caller.stopped):
            return None
        announced, self._stop_announced = self._stop_announced, True
        return Ruling(_STOPPED if announced else Verdict("error", reason), stop=True)

    def note_settings(self) -> None:
        """A provider drops defaults that its server rejects; keep what was really sent."""
        model, info = self.setup.sources.model, self.run.info
        was, now = info.settings, model.settings() if model else info.settings
        changed = {name: now.get(name) for name in was | now if now.get(name) != was.get(name)}
        if (adapted := info.adapted | changed) != info.adapted:
            self.journal.describe(replace(info, adapted=adapted))

    def _open_journal(self) -> Journal:
        root, resumed = self.setup.settings.root, self.setup.sources.resumed
        try:
            path = resumed or create_journal_path(root, self.run.info.id)
            self._lock = FileLock(path.with_name("lock"), thread_local=False)
            self._lock.acquire(blocking=False)
            journal = Journal(self.run, path)
        except Timeout:
            raise LongctxError(f"run {self.run.info.id} is still going; wait for it") from None
        except OSError as error:
            raise LongctxError(
                f"nothing was sent, since no reply could be kept: {error}; "
                f"make {root / HOME} a folder that can be written, or a link to one"
            ) from None
        for name, suite in list(self.run.suites.items()):
            journal.suite(suite, self.run.baselines[name])
        journal.select(sorted(self.run.selected))
        return journal

    def _left_out(self, key: CellKey) -> Verdict:
        return _DOOMED if key.suite in self.setup.doomed else Verdict("skip", "not selected")

    async def _settle(self, keys: Sequence[CellKey]) -> Ruling | None:
        """Wait for the cells' samples, and return what kept any from being drawn."""
        for key in keys:
            self._start(key)
        for key in keys:
            self._unclaimed.pop(key, None)
        self._look_ahead()
        failures = await _errors_of([self._drawing[key] for key in keys])
        self.note_settings()
        for error in failures:
            if not isinstance(error, BuildError):
                raise error
        if failures:
            if str(failures[0]) not in self.run.failures:
                self.run.failures.append(str(failures[0]))
            return Ruling(Verdict("fail", str(failures[0])))
        return self.stopped() if self._caller.stopped and self._lacks_scores(keys) else None

    def _lacks_scores(self, keys: Sequence[CellKey]) -> bool:
        return any(
            not (sample := self.run.samples.get(key, {}).get(slot))
            or not sample.score.outcome.scored
            for key in keys
            if key in self._workload.selected
            for slot in (*self._workload.slots(key), *self._wanted(key))
        )

    def _look_ahead(self) -> None:
        room = self.setup.settings.look_ahead * self.setup.settings.concurrency
        while self._upcoming and sum(self._unclaimed.values()) < room:
            self._start(self._upcoming.popleft())

    def _start(self, key: CellKey) -> None:
        """Begin a cell, and with it those that share its prefixes while these are cached."""
        queue = deque([key])
        while queue:
            key = queue.popleft()
            if key in self._drawing or key not in self._workload.selected:
                continue
            slots = self._workload.slots(key)
            self._unclaimed[key] = len(slots)
            self._drawing[key] = self._task(key)
            for prefix in dict.fromkeys(map(self._prefix, slots)):
                queue += (slot.cell_key for slot in self._sharers.get(prefix or "", ()))

    def _task(self, key: CellKey) -> asyncio.Task[None]:
        if not self.run.info.search:
            return asyncio.create_task(self._draw(partial(self._wanted, key)))
        if key[:2] not in self._searches:
            wanted = partial(self._referee.search, self._workload[key].plan)
            self._searches[key[:2]] = asyncio.create_task(self._draw(wanted))
        return self._searches[key[:2]]

    def _wanted(self, key: CellKey) -> list[Slot]:
        return self._referee.wanted(self._workload[key].plan, self._workload.selected[key])

    def _prefix(self, slot: Slot) -> str | None:
        prefix = self._workload[slot].prefix(slot) if self._sharers else None
        return prefix if prefix in self._sharers else None

    async def _draw(self, wanted: Callable[[], list[Slot]]) -> None:
        while not self._caller.stopped and (slots := self._obtainable(wanted())):
            if errors := await _errors_of([self._sampled(slot) for slot in slots]):
                raise errors[0]

    def _sampled(self, slot: Slot) -> asyncio.Task[None]:
        tasks = self._sampling.setdefault(slot.cell_key, {})
        if slot not in tasks:
            tasks[slot] = asyncio.create_task(self._sample(slot))
        return tasks[slot]

    def _obtainable(self, slots: list[Slot]) -> list[Slot]:
        sources = self.setup.sources
        slots = [slot for slot in slots if slot.cell_key in self._workload.selected]
        if sources.model or not sources.earlier:
            return slots
        return [slot for slot in slots if slot in sources.earlier.samples.get(slot.cell_key, ())]

    async def _sample(self, slot: Slot) -> None:
        planned = self._workload[slot]
        priority = planned.cells[slot.cell].length or 0, next(self._ranks)
        build = partial(planned.probe, slot)
        # A stored reply warms no cache for those that would wait for it.
        prefix = None if self.setup.is_paid(slot) else self._prefix(slot)
        with contextlib.suppress(StoppedError):
            await self.sampler.sample(Job(slot, build, planned.tokenizer, priority, prefix))


async def _errors_of(tasks: Sequence[asyncio.Task[None]]) -> list[BaseException]:
    """Wait for tasks that others wait for too, so without cancelling them."""
    if tasks:
        await asyncio.wait(tasks)
    return [error for task in tasks if not task.cancelled() and (error := task.exception())]


_DOOMED = Verdict("skip", "not sent, since the baseline gate fails whatever the model answers")
_STOPPED = Verdict("skip", "the run has stopped")
