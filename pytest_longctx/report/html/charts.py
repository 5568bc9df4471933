"""Which charts an item gets, and from which figures."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter

from pytest_longctx.analysis.result import Analysis, ItemResult, Point
from pytest_longctx.core.units import format_amount, format_tokens
from pytest_longctx.report.html.plot import Chart, Figure, Series, plot
from pytest_longctx.report.wording import duration, percent

STYLES = 6
"""How many series the style sheet can tell apart."""
MAX_BARS = 50


@dataclass(frozen=True)
class Side:
    """One run's result for an item."""

    name: str
    number: int
    analysis: Analysis
    item: ItemResult

    @property
    def style(self) -> str:
        return f"s{self.number % STYLES}"


@dataclass(frozen=True)
class Bars:
    """Accuracy in named groups."""

    title: str
    groups: list[str]
    series: list[Series]
    left_out: int = 0
    wide: bool = False


def charts(sides: list[Side], *, with_baseline: bool) -> list[Chart]:
    def accuracy(title: str, attribute: str) -> Chart | None:
        series = _accuracies(sides, attribute, with_baseline)
        steps = _steps(getattr(side.item, attribute) for side in sides)
        return plot(title, steps, series, percent, top=1)

    found = (
        accuracy("Accuracy by length", "by_length"),
        accuracy("Accuracy by depth", "by_depth"),
        accuracy("Accuracy by turns", "by_turns"),
    )
    return [chart for chart in found if chart]


def bars(sides: list[Side], *, with_baseline: bool) -> list[Bars]:
    found = []
    variants = _steps(side.item.by_variant for side in sides)
    if len(variants) > 1:
        tiers = any(side.item.decay for side in sides)
        title = "Decay by distractor tier" if tiers else "Accuracy by variant"
        found.append(Bars(title, variants, _accuracies(sides, "by_variant", with_baseline)))
    points = [point for side in sides for point in side.item.by_tag]
    points.sort(key=lambda point: point.accuracy.value if point.accuracy else 2)
    if tags := _steps([points]):
        series = _accuracies(sides, "by_tag", with_baseline)
        kept, rest = tags[:MAX_BARS], tags[MAX_BARS:]
        found.append(Bars("Accuracy by group", kept, series, len(rest), wide=True))
    return found


def _steps(curves: Iterable[Sequence[Point]]) -> list[str]:
    points = sorted((point for curve in curves for point in curve), key=lambda each: each.at or 0)
    return list(dict.fromkeys(point.label for point in points))


def _figures(curve: Sequence[Point], attribute: str = "accuracy") -> dict[str, Figure]:
    return {point.label: getattr(point, attribute) for point in curve}


def _accuracies(sides: list[Side], attribute: str, with_baseline: bool) -> list[Series]:
    curve = attrgetter(f"item.{attribute}")
    if not with_baseline:
        return [Series(side.name, side.style, _figures(curve(side))) for side in sides]
    before = _figures(curve(sides[0]), "before")
    now = Series("This run", sides[0].style, _figures(curve(sides[0])))
    return [Series("Baseline", "base", before), now] if any(before.values()) else [now]


def trends(side: Side) -> Iterator[Chart | None]:
    plan = side.item.plan
    trend = next(suite.trend for suite in side.analysis.suites if suite.path == plan.suite)
    points = {
        f"{'now' if point.source == 'run' else point.date[:10]}\n#{number} {point.model}": point
        for number, point in enumerate(trend, 1)
    }
    for title, attribute, spell, top in (
        ("Accuracy across baselines", "accuracy", percent, 1),
        ("Effective length across baselines", "effective_length", format_amount, 0),
    ):
        figures = {step: getattr(point, attribute).get(plan.id) for step, point in points.items()}
        yield plot(title, list(points), [Series("", side.style, figures)], spell, top)


def speeds(sides: list[Side]) -> Iterator[Chart | None]:
    lengths = sorted({length for side in sides for length in side.item.performance_by_length})

    def series(side: Side, attribute: str, note: str = "", style: str = "") -> Series:
        figures = {
            format_tokens(length): getattr(performance, attribute)
            for length, performance in side.item.performance_by_length.items()
        }
        name = ", ".join(filter(None, (side.name if len(sides) > 1 else "", note)))
        return Series(name, f"{side.style} {style}", figures)

    def first_token(side: Side) -> list[Series]:
        if side.item.performance.cached_first_token_seconds is None:
            return [series(side, "first_token_seconds")]
        cached = series(side, "cached_first_token_seconds", "cached", "hollow")
        return [series(side, "cold_first_token_seconds", "cold"), cached]

    steps = [format_tokens(length) for length in lengths]
    waits = [each for side in sides for each in first_token(side)]
    yield plot("Time to first token", steps, waits, duration)
    others: tuple[tuple[str, str, Callable[[float], str]], ...] = (
        ("Input tokens a second", "input_tokens_per_second", format_amount),
        ("Output tokens a second", "output_tokens_per_second", format_amount),
        ("Cost of a sample", "cost_usd", lambda cost: f"${cost:.3g}"),
    )
    for title, attribute, spell in others:
        yield plot(title, steps, [series(side, attribute) for side in sides], spell)
