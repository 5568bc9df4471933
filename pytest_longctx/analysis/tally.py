"""How a cell's samples stand against its accuracy threshold."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from math import ceil, floor

from pytest_longctx.analysis.stats import EPSILON, mean
from pytest_longctx.core.grid import DEFAULT_ACCURACY, Case, Cell, ItemPlan, Slot
from pytest_longctx.core.run import Sample

Held = Mapping[Slot, Sample]
"""The samples of one cell."""


@dataclass
class Tally:
    """The samples that a threshold counts: the first `repeats`, and more after a near miss."""

    scored: list[Sample] = field(default_factory=list)
    unscored: list[Sample] = field(default_factory=list)
    missing: list[Slot] = field(default_factory=list)
    slack: float = 0.0
    """How much more score the cell can lose and still pass."""

    @property
    def accuracy(self) -> float | None:
        return mean(values_of(self.scored)) if self.scored else None

    @property
    def failed(self) -> bool:
        """Whether no further sample could save it."""
        return self.slack < 0

    @property
    def complete(self) -> bool:
        return not (self.missing or self.unscored)

    @property
    def passed(self) -> bool:
        return self.complete and not self.failed

    def take(self, slots: Iterable[Slot], held: Held) -> None:
        for slot in slots:
            if (sample := held.get(slot)) is None:
                self.missing.append(slot)
            elif sample.score.value is None:
                self.unscored.append(sample)
            else:
                self.scored.append(sample)
                self.slack -= 1 - sample.score.value


def tally(item: ItemPlan, cell: Cell, held: Held) -> Tally:
    """Count a cell. `missing` holds only samples that are needed however they turn out."""
    key, cases, room = item.key(cell), cases_of(item, cell), 1 - bar_of(item)
    allowed = most_repeats(item) * len(cases) * room + EPSILON
    count = Tally(slack=allowed)
    drawn, rounds = 0, item.repeats
    while rounds > 0:
        repeats = range(drawn, drawn + rounds)
        count.take((Slot(*key, case.id, n) for case in cases for n in repeats), held)
        drawn += rounds
        excess = allowed - count.slack - len(count.scored) * room
        if not count.passed or excess <= EPSILON or drawn >= most_repeats(item):
            break
        to_pass = ceil((excess - EPSILON) / room / len(cases))
        rounds = min(to_pass, floor(count.slack / len(cases)) + 1)
    return count


def bar_of(item: ItemPlan) -> float:
    """The accuracy that a cell needs."""
    written = item.thresholds.accuracy
    return DEFAULT_ACCURACY if written is None else written


def most_repeats(item: ItemPlan) -> int:
    return max(item.repeats, item.max_repeats or 0)


def cases_of(item: ItemPlan, cell: Cell) -> Sequence[Case]:
    """A test function need not ask the same cases in every cell."""
    if not item.asked:
        return item.cases
    return [case for case in item.cases if f"{cell.id}/{case.id}" in item.asked]


def first_samples(item: ItemPlan, held: Held) -> list[Sample]:
    """Those of the first `repeats`, in a fixed order."""
    return [held[slot] for slot in sorted(held) if slot.repeat < item.repeats and not slot.echo]


def values_of(samples: Iterable[Sample]) -> list[float]:
    """The scores of those that have one."""
    return [sample.score.value for sample in samples if sample.score.value is not None]
