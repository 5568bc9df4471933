"""Find an item's effective length with few samples."""

from math import floor

from pytest_longctx.analysis.docket import Docket
from pytest_longctx.analysis.effective import Rung, promising, reference_cells
from pytest_longctx.analysis.pairing import chosen
from pytest_longctx.analysis.tally import Tally, bar_of
from pytest_longctx.analysis.thresholds import climb, demanded_length, metric_cells
from pytest_longctx.core.grid import Cell, ItemPlan, Slot


def next_probes(docket: Docket, item: ItemPlan) -> list[Slot]:
    """Scout upwards until a length fails, then spend the repeats on the length below it.

    If that one fails too, the repeats move down a length.
    """
    cells = set(chosen(docket.run, item))
    in_full = (cell for cell in _required(item) if cell in cells)
    if slots := [slot for cell in in_full for slot in docket.tally(item, cell).missing]:
        return slots
    steps = climb(docket, item)
    boundary: list[Tally] = []
    for rung in steps.rungs:
        counts = [rung.tallies[cell] for cell in _hardest_first(rung) if cell in cells]
        if rung.failed or any(count.unscored for count in counts):
            break
        if steps.relative:
            slots = [slot for count in counts for slot in count.missing]
        else:
            slots = _scouts(counts, bar_of(item))
        if slots:
            return slots
        boundary = counts or boundary
    return [slot for count in boundary for slot in _enough_to_fail(count)]


def _required(item: ItemPlan) -> list[Cell]:
    """The cells that are measured in full: unpadded ones, and those that thresholds need."""
    demanded = demanded_length(item)
    also = set(metric_cells(item) if item.thresholds.metrics else ())
    also.update(reference_cells(item) if item.thresholds.relative is not None else ())
    return [cell for cell in item.cells if (cell.length or 0) <= demanded or cell in also]


def _hardest_first(rung: Rung) -> list[Cell]:
    """Models lose the middle first, and kinds list their hardest variant last."""
    cells = reversed(rung.tallies)
    return sorted(cells, key=lambda cell: abs((0.5 if cell.depth is None else cell.depth) - 0.5))


def _scouts(counts: list[Tally], bar: float) -> list[Slot]:
    """One cell alone, since a miss there may end the search; then the rest of the length."""
    for group in (counts[:1], counts):
        doubtful = [count for count in group if count.scored and not promising(count, bar)]
        slots = [slot for count in doubtful for slot in _enough_to_fail(count)]
        if slots := slots or [count.missing[0] for count in group if not count.scored]:
            return slots
    return []


def _enough_to_fail(count: Tally) -> list[Slot]:
    return count.missing[: floor(count.slack) + 1]
