"""Calls that test functions make, brought into the run's budget, journal and baselines."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pytest_longctx.core.chat import Reply, Request
from pytest_longctx.core.digest import digest
from pytest_longctx.core.grid import Case, Cell, ItemPlan, Slot, SuitePlan
from pytest_longctx.core.run import Sample
from pytest_longctx.core.score import Score
from pytest_longctx.core.tokenizer import Tokenizer
from pytest_longctx.engine.caller import StoppedError
from pytest_longctx.engine.sampler import Job
from pytest_longctx.evaluation.evaluation import Evaluation, Ruling
from pytest_longctx.evaluation.workload import read_baseline
from pytest_longctx.haystack.tokenizers import load_tokenizer
from pytest_longctx.suite.item import Probe


@dataclass(frozen=True)
class Question:
    """One call of a test function."""

    slot: Slot
    grid: tuple[Cell, ...]
    """All cells of the function, selected or not."""
    material: str
    """Stands for what was asked, without the setup."""
    setup: dict[str, str]


class PythonTests:
    def __init__(self, evaluation: Evaluation) -> None:
        self._evaluation = evaluation
        self._journal = evaluation.journal
        self._run = evaluation.run
        self._answers: dict[Slot, asyncio.Task[Sample]] = {}
        self._items: dict[tuple[str, str], ItemPlan] = {}

    async def tokenizer_name(self) -> str:
        return self._run.info.tokenizer_for(None)

    async def judge_name(self) -> str | None:
        return self._run.info.judge

    async def ask(self, question: Question, probe: Probe) -> Sample | Ruling:
        """A test that is run again gets the same reply, so that nobody reruns until green."""
        slot = question.slot
        if slot not in self._answers:
            self._register(question, "")
            job = Job(slot, lambda: probe, self._tokenizer())
            self._answers[slot] = asyncio.create_task(self._evaluation.sampler.answer(job))
        try:
            sample = await asyncio.shield(self._answers[slot])
        except StoppedError:
            sample = None
        stopped = None if sample and sample.reply else self._evaluation.stopped()
        answer = stopped or sample
        assert answer
        return answer

    async def judge(self, slot: Slot, requests: Sequence[Request]) -> list[Reply] | Score | Ruling:
        try:
            return await self._evaluation.sampler.judge(slot, requests, self._tokenizer())
        except StoppedError:
            stopped = self._evaluation.stopped()
            assert stopped
            return stopped

    async def record(self, question: Question, sample: Sample, scoring: str) -> None:
        """Keep a score; `scoring` stands for its reference and rule."""
        self._register(question, scoring)
        self._journal.sample(sample)

    def _tokenizer(self) -> Tokenizer:
        root = self._evaluation.setup.settings.root
        return load_tokenizer(self._run.info.tokenizer_for(None), root)

    def _register(self, question: Question, scoring: str) -> None:
        slot = question.slot
        if slot.suite not in self._run.suites:
            root, name = self._evaluation.setup.settings.root, self._run.info.baseline_name
            self._journal.suite(SuitePlan(slot.suite, ()), read_baseline(root, slot.suite, name))
        tokenizer = self._tokenizer().name
        item = self._items.get(slot[:2]) or ItemPlan(
            *slot[:2], "python", tokenizer, question.grid, tokenizer, (), repeats=1, fresh=False
        )
        item = self._items[slot[:2]] = replace(
            item,
            cases=tuple(dict.fromkeys((*item.cases, Case(slot.case)))),
            asked=item.asked | {f"{slot.cell}/{slot.case}": digest(question.material, scoring)},
            setup=item.setup | question.setup,
        )
        self._journal.item(item)
        if slot.cell_key not in self._run.selected:
            self._journal.select([slot.cell_key])
