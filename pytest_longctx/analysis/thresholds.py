"""The gates that hold an item to its thresholds."""

from dataclasses import replace
from math import ceil

from pytest_longctx.analysis.docket import Docket
from pytest_longctx.analysis.effective import Ladder, course, ladder, measure, required_length
from pytest_longctx.analysis.metrics import is_ceiling, meets, pooled
from pytest_longctx.analysis.stats import EPSILON, mean
from pytest_longctx.analysis.tally import bar_of, first_samples, most_repeats
from pytest_longctx.analysis.verdict import Verdict
from pytest_longctx.core.grid import Cell, ItemPlan
from pytest_longctx.core.units import format_tokens, plural


def climb(docket: Docket, item: ItemPlan) -> Ladder:
    tallies = {cell: docket.tally(item, cell) for cell in item.cells}
    return ladder(item, tallies, scouting=docket.run.info.search)


def demanded_length(item: ItemPlan) -> int:
    """The length up to which the user's own thresholds need every cell; 0 if they wrote none."""
    written = item.thresholds
    longest = max((cell.length or 0 for cell in item.cells), default=0)
    any_length = written.accuracy is not None or written.relative is not None
    return required_length(item) or (longest if any_length else 0)


def item_gate(docket: Docket, item: ItemPlan, name: str, steps: Ladder) -> Verdict:
    return _metrics_gate(docket, item) if name == "metrics" else _length_gate(docket, item, steps)


def _length_gate(docket: Docket, item: ItemPlan, steps: Ladder) -> Verdict:
    info = docket.run.info
    found = measure(steps, estimated=info.search)
    if found is None:
        return Verdict("skip", "the item has no lengths")
    stated, details = f"effective length {found.label}", (found.summary,)
    demanded = demanded_length(item)
    needed = [rung for rung in steps.rungs if rung.length <= demanded] or steps.rungs
    longest = steps.rungs[-1].length
    if demanded > longest:
        problem = f"{_demand(item)}, but the longest tested length is {format_tokens(longest)}"
        return Verdict("fail", f"{problem}; add it to `lengths`")
    if demanded and (broken := next((rung for rung in needed if rung.failed), None)):
        seen = stated if found.complete else f"{format_tokens(broken.length)} fails"
        summary = f"{seen}, but {_demand(item)}"
        if docket.waives(item):
            return Verdict("xfail", f"{summary}; the baseline decides", details)
        return Verdict("fail", summary + (_luck(item) if found.high >= demanded else ""), details)
    if found.tokens == 0:
        decides = not all(docket.defers(item, cell) for cell in steps.rungs[0].tallies)
        return Verdict("fail" if decides else "xfail", f"{stated}; {course(steps.rungs)}", details)
    counts = [count for rung in needed for count in rung.tallies.values()]
    if info.search and not demanded:
        errors = docket.shortfall(*(replace(count, missing=[]) for count in counts))
        return errors or Verdict("partial", stated, details)
    if steps.relative:
        counts += [docket.tally(item, cell) for cell in item.cells if cell.control]
    if gap := docket.shortfall(*counts):
        return Verdict(gap.status, f"{stated}: {gap.summary}", details)
    return Verdict("pass", f"{stated}; {_demand(item)}", details)


def _demand(item: ItemPlan) -> str:
    """What the thresholds ask of the item's lengths, as the user wrote it."""
    written = item.thresholds
    if written.effective_length:
        return f"{format_tokens(written.effective_length)} is required"
    if written.relative is not None:
        return f"every length must keep {written.relative * 100:.4g}% of the short-context score"
    if written.accuracy is not None:
        return f"every length must reach {written.accuracy * 100:.4g}% accuracy in each cell"
    return "no length is required"


def _luck(item: ItemPlan) -> str:
    """The fix for a failure that a single miss can cause, if the item does not yet use it."""
    bar = bar_of(item)
    if bar >= 1 or item.thresholds.relative is not None:
        return ""
    enough = ceil(1 / (1 - bar) / len(item.cases) - EPSILON)
    fix = f"; that may be bad luck, which `max_repeats: {enough}` would settle"
    return fix if enough > most_repeats(item) else ""


def metric_cells(item: ItemPlan) -> list[Cell]:
    """The cells over which thresholds on metrics are pooled: all but the merely explored."""
    required = required_length(item)
    cells = (cell for cell in item.cells if not cell.control)
    return [cell for cell in cells if not required or (cell.length or 0) <= required]


def _metrics_gate(docket: Docket, item: ItemPlan) -> Verdict:
    cells = metric_cells(item)
    values = pooled(each for cell in cells for each in first_samples(item, docket.held(item, cell)))
    gap = docket.shortfall(*(docket.tally(item, cell) for cell in cells))
    met: list[str] = []
    missed: list[str] = []
    for name, threshold in item.thresholds.metrics.items():
        need = f"at {'most' if is_ceiling(name) else 'least'} {threshold:g} is required"
        if name in values:
            value = mean(values[name])
            line = f"{name} is {value:.4g} over {plural(len(values[name]), 'sample')}; {need}"
            (met if meets(name, value, threshold) else missed).append(line)
        elif not gap:
            missed.append(f"no sample measured {name}; {need}")
    if missed:
        return Verdict("xfail" if docket.waives(item) else "fail", missed[0], (*missed[1:], *met))
    return gap or Verdict("pass", met[0], tuple(met[1:]))
