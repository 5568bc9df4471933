"""The geometry of a line chart whose points stand at even steps."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from pytest_longctx.analysis.result import Estimate

Figure = Estimate | float | None

LEFT, RIGHT, TOP, BOTTOM = 52, 312, 10, 140
_LETTER = 7.5
"""How wide a label's letters are."""
_DODGE = 5
"""Series stand this far apart, so that equal values and their intervals stay visible."""


@dataclass(frozen=True)
class Series:
    name: str
    style: str
    figures: dict[str, Figure]
    """By step."""


@dataclass(frozen=True)
class Mark:
    x: float
    y: float
    whisker: tuple[float, float] | None
    text: str


@dataclass(frozen=True)
class Line:
    series: Series
    path: str
    marks: list[Mark]


@dataclass(frozen=True)
class Chart:
    title: str
    lines: list[Line]
    x_labels: list[tuple[float, str]]
    y_labels: list[tuple[float, str]]


def plot(
    title: str,
    steps: list[str],
    series: list[Series],
    spell: Callable[[float], str],
    top: float = 0,
) -> Chart | None:
    """None unless some series has two points. Without `top`, the axis fits the figures.

    The first line of a step is its label; the rest shows with its points.
    """
    series = [each for each in series if _values(each)]
    if all(len(_values(each)) < 2 for each in series):
        return None
    top = top or _round_up(max(max(_values(each)) for each in series))
    pitch = (RIGHT - LEFT) / len(steps)
    places = {step: LEFT + pitch * (index + 0.5) for index, step in enumerate(steps)}

    def height(value: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * value / top, 1)

    def line(index: int, each: Series) -> Line:
        path, marks, pen = "", [], "M"
        for step, place in places.items():
            figure = each.figures.get(step)
            if figure is None:
                pen = "M"  # A gap: no line may suggest a figure that was not measured.
                continue
            x = round(place + _DODGE * (index - (len(series) - 1) / 2), 1)
            y, text, whisker = height(_value(figure)), f"{step}: {spell(_value(figure))}", None
            if isinstance(figure, Estimate):
                whisker = height(figure.low), height(figure.high)
                text += f" ({spell(figure.low)} to {spell(figure.high)})"
            marks.append(Mark(x, y, whisker, text))
            path, pen = f"{path}{pen}{x} {y}", "L"
        return Line(each, path, marks)

    labels = {step: step.partition("\n")[0] for step in steps}
    every = math.ceil(_LETTER * (max(map(len, labels.values())) + 1) / pitch)
    return Chart(
        title,
        [line(index, each) for index, each in enumerate(series)],
        [(round(places[step], 1), labels[step]) for step in steps[::-every]],
        [(height(value), spell(value)) for value in (0, top / 2, top)],
    )


def _value(figure: Estimate | float) -> float:
    return figure.value if isinstance(figure, Estimate) else figure


def _values(series: Series) -> list[float]:
    return [_value(figure) for figure in series.figures.values() if figure is not None]


def _round_up(value: float) -> float:
    """The next number whose half is round too."""
    if value <= 0:
        return 1
    scale = 10.0 ** math.floor(math.log10(value))
    return next(step * scale for step in (1, 2, 3, 4, 6, 8, 10, 20) if step * scale >= value)
