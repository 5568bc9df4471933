"""Where a run's replies come from: models, and runs that were paid for earlier."""

from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import urlsplit

from pytest_longctx.core.errors import LongctxError
from pytest_longctx.core.registry import Registry
from pytest_longctx.core.run import Run, RunInfo, Sample
from pytest_longctx.core.score import Outcome, Score
from pytest_longctx.engine import store
from pytest_longctx.evaluation.settings import Settings
from pytest_longctx.providers.base import Provider
from pytest_longctx.providers.connect import connect
from pytest_longctx.providers.endpoint import public_address


class Sources:
    def __init__(self, settings: Settings, registry: Registry) -> None:
        self._settings = settings
        self._registry = registry
        self.connected: dict[str, Provider] = {}
        self.model: Provider | None = None
        self.earlier: Run | None = None
        self.resumed: Path | None = None
        """The journal to go on with."""
        now = datetime.now(UTC)
        info = RunInfo(
            id=store.new_run_id(now),
            started=now.isoformat(timespec="seconds"),
            model=settings.model or "",
            judge=settings.judge,
            tokenizer=settings.tokenizer,
            labels=settings.labels,
            baseline=settings.baseline,
            gate=settings.gate,
            updating=settings.updating,
            prune=settings.prune,
            search=settings.search,
            stability=settings.stability,
        )
        self.info = self._replaying(info) if settings.replay else self._asking(info)
        self.judge = self.connect(settings.judge) if settings.judge else None
        if self.judge and self.judge.simulated and not self.info.simulated:
            raise LongctxError("a simulated judge cannot grade a real model; name a real one")

    def connect(self, name: str, base_url: str | None = None) -> Provider:
        """The address on the command line belongs to the model under test alone."""
        if name not in self.connected:
            root, registry = self._settings.root, self._registry
            self.connected[name] = connect(name, root=root, registry=registry, base_url=base_url)
        return self.connected[name]

    def check(self) -> None:
        """Raise if no request could succeed, as when a key is missing."""
        for provider in self.connected.values():
            provider.check()

    def _asking(self, info: RunInfo) -> RunInfo:
        model = self.model = self.connect(info.model, self._settings.base_url)
        typed = self._settings.base_url
        info = replace(
            info,
            simulated=model.simulated,
            settings=model.settings(),
            window=model.window,
            pipeline=not model.reads_whole_prompt,
            base_url=typed and public_address(urlsplit(typed)),
        )
        if not self._settings.resume:
            return info
        self.resumed = self._journal_to_resume(info)
        self.earlier = store.open_journal(self.resumed, with_dropped=True)
        earlier = self.earlier.info
        labels = earlier.labels | info.labels
        return replace(
            info, id=earlier.id, started=earlier.started, labels=labels, adapted=earlier.adapted
        )

    def _journal_to_resume(self, info: RunInfo) -> Path:
        paths = self._paid_runs("resume")
        # Another model may have run in this folder at the same time, and started later.
        ours = [path for path in paths if store.started_as(path).model == info.model]
        is_last = ours and ours[-1] == paths[-1]
        unfinished = ours and not is_last and store.open_journal(ours[-1]).seconds is None
        path = ours[-1] if unfinished else paths[-1]
        began = store.started_as(path)
        for name in ("model", "settings", "tokenizer"):
            if (then := getattr(began, name)) != (now := getattr(info, name)):
                raise LongctxError(
                    f"cannot resume run {began.id}: its {name} differs ({then}, now {now}); "
                    "repeat its options, or leave out --longctx-resume to ask afresh"
                )
        return path

    def _replaying(self, info: RunInfo) -> RunInfo:
        refs = [
            str(self._paid_runs("replay")[-1]) if ref == "last" else ref
            for ref in self._settings.replay
        ]
        self.earlier = store.load_runs(refs, self._settings.root)
        _mark_outage(self.earlier)
        earlier = self.earlier.info
        if info.model not in ("", earlier.model):
            raise LongctxError(f"run {earlier.id} asked {earlier.model}, not {info.model}")
        if judge := info.judge or earlier.judge:
            self._add_later_judgements(self.earlier, judge)
        return replace(
            info,
            replay=True,
            model=earlier.model,
            simulated=earlier.simulated,
            settings=earlier.settings,
            adapted=earlier.adapted,
            pipeline=earlier.pipeline,
            window=earlier.window,
            base_url=earlier.base_url,
            judge=info.judge or earlier.judge,
            tokenizer=info.tokenizer or earlier.tokenizer,
            labels=earlier.labels | info.labels,
            search=earlier.search,
            stability=earlier.stability,
        )

    def _add_later_judgements(self, run: Run, judge: str) -> None:
        """Those that an earlier replay bought are not bought again."""
        for path in store.journal_paths(self._settings.root):
            later = store.started_as(path)
            if later.replay and later.judge == judge and later.id > run.info.id:
                run.asides |= store.open_journal(path).asides

    def _paid_runs(self, purpose: str) -> list[Path]:
        root = self._settings.root
        paths = [path for path in store.journal_paths(root) if not store.started_as(path).replay]
        if not paths:
            raise LongctxError(f"there is no run to {purpose} in {root / store.HOME}")
        return paths


def _mark_outage(run: Run) -> None:
    """Samples that an outage kept from being drawn are errors, not a shard that is missing."""
    if not run.errors:
        return
    lost = Score(Outcome.ERROR, None, reason=run.errors[0])
    for item in (item for suite in run.suites.values() for item in suite.items):
        for slot in (slot for cell in item.cells for slot in item.slots(cell)):
            if slot.cell_key in run.selected and not run.at(slot):
                run.add(Sample(slot, lost))
