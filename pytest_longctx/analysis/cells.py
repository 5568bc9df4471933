"""The verdict of one cell, with enough of its misses to see why."""

from collections import Counter
from collections.abc import Iterable, Iterator

from pytest_longctx.analysis.docket import Docket
from pytest_longctx.analysis.tally import Tally, bar_of
from pytest_longctx.analysis.unread import largest_fit
from pytest_longctx.analysis.verdict import Verdict
from pytest_longctx.analysis.wording import percent, quote, said, short_of, unscored
from pytest_longctx.core.grid import Cell, ItemPlan
from pytest_longctx.core.run import Sample
from pytest_longctx.core.score import Outcome
from pytest_longctx.core.units import format_tokens

_MOST_EXAMPLES = 2


def judge_cell(docket: Docket, item: ItemPlan, cell: Cell) -> Verdict:
    count = docket.tally(item, cell)
    if count.failed:
        excuse = docket.excuse(item, cell)
        if excuse is None or not count.unscored:
            return _missed(docket, item, cell, count, excuse)
    if count.missing and not count.unscored and not docket.expects_all:
        if not count.scored:
            return Verdict("skip", "not measured")
        if docket.run.info.search:
            return Verdict("skip", f"only scouted: {_score(count)}")
    return docket.shortfall(count) or Verdict("pass", _score(count))


def _missed(
    docket: Docket, item: ItemPlan, cell: Cell, count: Tally, excuse: str | None
) -> Verdict:
    misses = [sample for sample in count.scored if not sample.score]
    mix = ", ".join(f"{n} {outcome}" for outcome, n in outcomes(misses).items())
    accuracy = count.accuracy or 0
    summary = f"{_hits(count)} ({mix}): "
    summary += percent(accuracy) if excuse else short_of(accuracy, bar_of(item))
    if reading := _control_reading(docket, item, cell):
        summary += f"; {reading}"
    details = [line for each in _varied(misses) for line in example(each, docket.run.info.window)]
    if count.unscored:
        details.append(unscored(count.unscored))
    if excuse:
        return Verdict("xfail", f"{summary}; {excuse}", tuple(details))
    return Verdict("fail", summary, tuple(details))


def _hits(count: Tally) -> str:
    return f"{sum(bool(sample.score) for sample in count.scored):,} of {len(count.scored):,} right"


def _score(count: Tally) -> str:
    return f"{_hits(count)}: {percent(count.accuracy or 0)}"


def outcomes(samples: Iterable[Sample]) -> dict[str, int]:
    """How many samples had each outcome, in a fixed order."""
    counts = Counter(sample.score.outcome for sample in samples)
    return {outcome.value: counts[outcome] for outcome in Outcome if outcome in counts}


def _control_reading(docket: Docket, item: ItemPlan, cell: Cell) -> str | None:
    cannot = "the model cannot do the task even without padding"
    if cell.control:
        return cannot
    if control := docket.control(item, cell):
        if control.passed:
            return "the control passes, so the model loses it in a long context"
        if control.failed:
            return f"the control fails too, so {cannot}"
    return None


def _varied(misses: list[Sample]) -> list[Sample]:
    """The first miss of each outcome."""
    firsts = {sample.score.outcome: sample for sample in reversed(misses)}
    return sorted(firsts.values(), key=lambda sample: sample.slot)[:_MOST_EXAMPLES]


def example(sample: Sample, window: int | None = None) -> Iterator[str]:
    """A sample in a few lines."""
    score = sample.score
    if sample.question:
        case = f"[{sample.slot.case}] " if sample.slot.case else ""
        yield f"question: {case}{quote(sample.question)}"
    if sample.expected:
        yield f"expected: {quote(sample.expected)}"
    if score.outcome is not Outcome.OVERFLOW:
        yield f"reply:    {said(sample.reply) or '(empty)'}"
    reason = f": {quote(score.reason, 300)}" if score.reason else ""
    yield f"outcome:  {score.outcome}{reason}"
    if fitting := largest_fit(sample, window):
        yield f"a length of {format_tokens(fitting)} would fit"
