"""The longest length at which a model works, and every shorter length too."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import takewhile
from typing import Any, NamedTuple

from pytest_longctx.analysis.result import EffectiveLength, Estimate
from pytest_longctx.analysis.stats import EPSILON, difference, estimate, known_mean, wilson
from pytest_longctx.analysis.tally import Tally, bar_of, values_of
from pytest_longctx.analysis.wording import percent
from pytest_longctx.core.grid import DEFAULT_ACCURACY, Cell, ItemPlan
from pytest_longctx.core.units import format_tokens, plural


def effective_length(
    accuracies: Mapping[Any, float | None], threshold: float = DEFAULT_ACCURACY
) -> int:
    """The longest length at which every cell reaches the threshold, as do all shorter ones.

    Keys are `(length, depth)`, longer tuples that begin with the length, or bare lengths. An
    accuracy of None does not pass. The result is 0 if the shortest length fails.
    """
    passes: dict[int, bool] = {}
    for key, accuracy in accuracies.items():
        length = key[0] if isinstance(key, tuple) else key
        reached = accuracy is not None and accuracy >= threshold - EPSILON
        passes[length] = passes.get(length, True) and reached
    return max(takewhile(passes.__getitem__, sorted(passes)), default=0)


class Rung(NamedTuple):
    """One length of an item. It has neither passed nor failed while samples are lacking."""

    length: int
    tallies: dict[Cell, Tally]
    accuracy: Estimate | None
    passed: bool
    failed: bool


class Ladder(NamedTuple):
    rungs: list[Rung]
    """Shortest first."""
    bar: float
    relative: bool


def ladder(item: ItemPlan, tallies: Mapping[Cell, Tally], *, scouting: bool = False) -> Ladder:
    """Judge each length. When scouting, a cell passes on however few samples it has."""
    by_length: dict[int, dict[Cell, Tally]] = defaultdict(dict)
    for cell, count in tallies.items():
        if cell.length and not cell.control:
            by_length[cell.length][cell] = count
    share, bar = item.thresholds.relative, bar_of(item)
    by_cell = share is None or item.thresholds.accuracy is not None
    floor = None if share is None else _relative_bar(item, tallies, share)
    rungs = []
    for length, cells in sorted(by_length.items()):
        counts = cells.values()
        accuracy = estimate([value for count in counts for value in values_of(count.scored)])
        failed = by_cell and any(count.failed for count in counts)
        if share is None:
            seen = all(count.complete or (scouting and promising(count, bar)) for count in counts)
        else:
            seen = all(count.complete for count in counts) and floor is not None
            if seen and accuracy and floor is not None:
                failed = failed or accuracy.value < max(floor - EPSILON, EPSILON)
        rungs.append(Rung(length, cells, accuracy, seen and not failed, failed))
    return Ladder(rungs, bar if floor is None else floor, share is not None)


def promising(count: Tally, bar: float) -> bool:
    """Whether the samples so far reach the bar."""
    return count.accuracy is not None and count.accuracy >= bar - EPSILON and not count.unscored


def reference_cells(item: ItemPlan) -> list[Cell]:
    """Those that give the model's short-context score: the controls, else the shortest."""
    shortest = min((cell.length for cell in item.cells if cell.length), default=None)
    controls = [cell for cell in item.cells if cell.control]
    return controls or [cell for cell in item.cells if cell.length == shortest]


def _relative_bar(item: ItemPlan, tallies: Mapping[Cell, Tally], share: float) -> float | None:
    counts = [tallies[cell] for cell in reference_cells(item)]
    score = known_mean(value for count in counts for value in values_of(count.scored))
    return share * score if score is not None and all(count.complete for count in counts) else None


def required_length(item: ItemPlan) -> int | None:
    """The shortest tested length that meets `thresholds.effective_length`."""
    if not (wish := item.thresholds.effective_length):
        return None
    enough = (cell.length for cell in item.cells if cell.length and cell.length >= wish)
    return min(enough, default=wish)


def measure(steps: Ladder, *, estimated: bool = False) -> EffectiveLength | None:
    """Read the effective length off a ladder; None if it has no rungs."""
    if not steps.rungs:
        return None
    passed = list(takewhile(lambda rung: rung.passed, steps.rungs))
    beyond = steps.rungs[len(passed) :]
    complete = not beyond or beyond[0].failed
    tokens = passed[-1].length if passed else 0 if complete else None
    sure = takewhile(lambda rung: rung.accuracy and rung.accuracy.low >= steps.bar, passed)
    possible = [*passed, *takewhile(lambda rung: not _clearly_failed(rung, steps), beyond)]
    low = max((rung.length for rung in sure), default=0)
    high = max((rung.length for rung in possible), default=0)
    if not tokens:
        label = "not established" if complete else "not measured"
    elif not complete:
        label = f"at least {format_tokens(tokens)}"
    else:
        label = f"about {format_tokens(tokens)} (estimate)" if estimated else format_tokens(tokens)
    clauses = [_ending(steps, beyond), _certainty(passed) if passed else course(steps.rungs)]
    if complete and high > (tokens or 0):
        clauses.append(f"bad luck could hide a length of up to {format_tokens(high)}")
    summary = "; ".join(filter(None, clauses))
    server_tokens = _server_tokens(passed[-1]) if passed else None
    return EffectiveLength(tokens, label, summary, steps.bar, low, high, complete, server_tokens)


def _clearly_failed(rung: Rung, steps: Ladder) -> bool:
    """One miss among many cells is what a model just at the bar would give."""
    if not (rung.failed and rung.accuracy):
        return False
    cells = (values_of(count.scored) for count in rung.tallies.values() if count.failed)
    several = (values for values in cells if len(values) - sum(values) > 1 + EPSILON)
    pooled = rung.accuracy.high < steps.bar and rung.accuracy.samples > 3
    return pooled or any(wilson(values).high < steps.bar for values in several)


def _ending(steps: Ladder, beyond: list[Rung]) -> str:
    if not beyond:
        return "every tested length passes"
    broken = next((rung for rung in beyond if rung.failed), None)
    clauses = []
    if broken is not beyond[0]:
        clauses.append(f"{format_tokens(beyond[0].length)} was not measured in full")
    if broken and broken.accuracy:
        cells = {
            cell.id: count.accuracy or 0 for cell, count in broken.tallies.items() if count.failed
        }
        is_pooled = steps.relative and broken.accuracy.value < steps.bar
        if cells and len(broken.tallies) > 1 and not is_pooled:
            worst = min(cells, key=cells.__getitem__)
            where = f"in {len(cells)} of {plural(len(broken.tallies), 'cell')}"
            how = f"{where} ({worst}: {percent(cells[worst])})"
        else:
            how = f"at {percent(broken.accuracy.value)} against a bar of {percent(steps.bar)}"
        clauses.append(f"{format_tokens(broken.length)} fails {how}")
    return " and ".join(clauses)


def _certainty(passed: list[Rung]) -> str:
    last = passed[-1]
    if last.accuracy is None:
        return ""
    samples = plural(last.accuracy.samples, "sample")
    return (
        f"at {format_tokens(last.length)}, {samples} put accuracy "
        f"between {percent(last.accuracy.low)} and {percent(last.accuracy.high)}"
    )


def course(rungs: list[Rung]) -> str:
    """Tell a task that is too hard at any length from one that length makes harder."""
    seen = [(format_tokens(rung.length), rung.accuracy) for rung in rungs if rung.accuracy]
    if not seen:
        return ""
    (shortest, first), (longest, last) = seen[0], seen[-1]
    start = f"accuracy is {percent(first.value)} at {shortest}"
    if len(seen) == 1:
        return start
    trend = "so it falls" if difference(first, last).low > 0 else "with no clear fall"
    return f"{start} and {percent(last.value)} at {longest}, {trend} with length"


def _server_tokens(rung: Rung) -> int | None:
    replies = (sample.reply for count in rung.tallies.values() for sample in count.scored)
    counted = known_mean(reply.usage.input_tokens for reply in replies if reply)
    return None if counted is None else round(counted)
