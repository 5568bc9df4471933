"""The measurements that scorers make beside accuracy."""

from collections import defaultdict
from collections.abc import Iterable

from pytest_longctx.analysis.stats import EPSILON
from pytest_longctx.core.run import Sample


def pooled(samples: Iterable[Sample]) -> dict[str, list[float]]:
    """Each metric's values over the scored samples that have it, in the order of their names."""
    found = defaultdict(list)
    for sample in samples:
        if sample.score.value is not None:
            for name, value in sample.score.metrics.items():
                found[name].append(value)
    # The shorter part first, so that `recall:25%` comes before `recall:100%`.
    return dict(sorted(found.items(), key=lambda entry: _order(entry[0])))


def _order(name: str) -> tuple[str, int, str]:
    whole, _, part = name.partition(":")
    return whole, len(part) if part[:1].isdigit() else 0, part


def is_ceiling(name: str) -> bool:
    return name.partition(":")[0].endswith("_rate")


def meets(name: str, value: float, threshold: float) -> bool:
    return value <= threshold + EPSILON if is_ceiling(name) else value >= threshold - EPSILON
