"""The tables and facts that the terminal, Markdown and HTML reports share, as plain text."""

from collections.abc import Iterable, Sequence

from pytest_longctx.analysis.result import (
    Analysis,
    Comparison,
    EffectiveLength,
    ItemResult,
    Metric,
    Performance,
    Point,
    SuiteResult,
    Totals,
    TrendPoint,
)
from pytest_longctx.core.units import format_usd, plural
from pytest_longctx.report import wording
from pytest_longctx.report.entries import Entry, entries
from pytest_longctx.report.wording import amount, duration, percent, with_interval

Table = list[list[str]]
"""The first row is the header."""
Facts = list[tuple[str, str]]
"""Labels, each with its statement. One without a label goes on from the last."""

WEAKEST_TAGS = 5


def item_table(shown: Sequence[Entry], findings: int | None = None) -> Table:
    """A row for each item, with at most so many of its findings."""

    def change(now: str, before: str) -> str:
        return f"{now} (was {before})" if before else now

    header = ["Item", "Accuracy", "Effective length", "Findings"]
    rows = [
        [
            entry.name,
            change(percent(entry.item.accuracy) or "not measured", percent(entry.item.before)),
            change(length_label(entry.item.effective), length_label(entry.item.effective_before)),
            ", ".join(list(entry.findings)[:findings]),
        ]
        for entry in shown
    ]
    return _without_empty_columns(header, rows)


def kind_table(analysis: Analysis) -> Table:
    """Effective length for each kind beside the advertised window; empty for a single kind."""
    if len(analysis.kinds) < 2:
        return []
    header = ["Kind", "Items", "Accuracy", "Effective length", "By the server's count", "Window"]
    rows = [
        [
            kind.kind,
            f"{kind.items:,}",
            percent(kind.accuracy) or "not measured",
            length_label(kind.effective),
            amount(kind.effective.server_tokens) if kind.effective else "",
            amount(analysis.info.window),
        ]
        for kind in analysis.kinds
    ]
    return _without_empty_columns(header, rows)


def trend_table(trend: Sequence[TrendPoint]) -> Table:
    rows = [
        [f"#{number}", wording.moment(point.date), point.model, wording.pairs(point.labels)]
        for number, point in enumerate(trend, 1)
        if point.source == "baseline"
    ]
    return _without_empty_columns(["", "Accepted", "Model", "Labels"], rows)


def headlines(analyses: tuple[Analysis, ...]) -> Table:
    """A column for each run, without a header."""
    runs = [
        {
            "Verdict": wording.VERDICTS[analysis.verdict],
            "Accuracy": with_interval(analysis.accuracy) or "not measured",
            "Cost": format_usd(analysis.usage.cost_usd),
            "First token": duration(analysis.performance.first_token_seconds) or "unknown",
            "Window": amount(analysis.info.window) or "unknown",
        }
        for analysis in analyses
    ]
    return [[label, *(run[label] for run in runs)] for label in runs[0]]


def side_by_side(analyses: tuple[Analysis, ...]) -> Table:
    """A column for each run: its headline figures, then each item's accuracy and length."""
    rows = headlines(analyses)
    for found in matched(analyses):
        name = next(entry.name for entry in found if entry)
        rows.append([name, *(_headline(entry.item) if entry else "not run" for entry in found)])
    return [["", *wording.run_names(analyses)], *rows]


def matched(analyses: tuple[Analysis, ...]) -> list[list[Entry | None]]:
    """For each item, its entry in every run; None where a run lacks it."""
    items: dict[tuple[str, str], list[Entry | None]] = {}
    for index, analysis in enumerate(analyses):
        for entry in entries(analysis):
            key = entry.item.plan.suite, entry.item.plan.id
            items.setdefault(key, [None] * len(analyses))[index] = entry
    return sorted(items.values(), key=lambda found: min(each.gravity for each in found if each))


def length_label(effective: EffectiveLength | None) -> str:
    return effective.label if effective else ""


def item_facts(item: ItemResult, window: int | None) -> Facts:
    baseline = f"baseline {percent(item.before)}" if item.before else ""
    control = f"unpadded control {percent(item.control)}" if item.control else ""
    decay = (
        f"{percent(each.filler)} with filler, {percent(each.accuracy)} with {each.tier}"
        f" ({wording.points(-each.drop)} points)"
        for each in item.decay
    )
    rules = (f"{rule}: {_curve(curve)}" for rule, curve in item.rules_by_turns.items())
    tags = sorted(item.by_tag, key=lambda tag: tag.accuracy.value if tag.accuracy else 2)
    return _stated(
        ("Accuracy", _joined(with_interval(item.accuracy), baseline, control)),
        ("Effective length", _effective(item.effective, window)),
        ("", item.effective.summary if item.effective else ""),
        ("Depth curve", item.depth_shape or ""),
        ("Decay", "; ".join(decay)),
        ("Rules kept", "; ".join(rules)),
        ("Weakest groups", _curve(tags[:WEAKEST_TAGS])),
        *_metrics(item.metrics),
        ("Outcomes", wording.tally(item.outcomes) if set(item.outcomes) != {"correct"} else ""),
        ("Stability", wording.flips(item.stability)),
        *(("Note", note) for note in item.notes),
    )


def comparison_facts(comparison: Comparison) -> Facts:
    drops = [shift.summary for shift in comparison.drops]
    overall = comparison.overall.summary if comparison.overall else "nothing to pair"
    return _stated(
        ("Baseline", f"{comparison.model} in {comparison.source}"),
        *(("Changed", difference) for difference in comparison.differences),
        ("Overall", "" if overall in drops else overall),
        *(("Worse", drop) for drop in drops),
        *(("Unproven", shift.summary) for shift in comparison.suspicious),
        *(("Better", shift.summary) for shift in comparison.improvements),
        ("Sensitivity", wording.sensitivity(comparison) if comparison.overall else ""),
        ("Stale", ", ".join(comparison.stale)),
        ("Not covered", ", ".join(comparison.uncovered)),
    )


def run_facts(analysis: Analysis) -> Facts:
    performance, usage = analysis.performance, analysis.usage
    others = (
        f"{totals.requests:,} {purpose}"
        for purpose, totals in analysis.usage_by_purpose.items()
        if purpose != "sample" and totals.requests
    )
    truncated = percent(performance.truncation_rate)
    speeds = (
        amount(performance.input_tokens_per_second, "tokens/s in"),
        amount(performance.output_tokens_per_second, "tokens/s out"),
    )
    return _stated(
        ("Outcomes", wording.tally(analysis.outcomes)),
        ("Requests", f"{usage.requests:,}{_aside(*others)}"),
        ("Tokens", _tokens(usage)),
        ("Cost", format_usd(usage.cost_usd)),
        ("First token", _first_token(performance)),
        ("Throughput", _joined(*speeds)),
        ("Truncation", truncated and f"{truncated} of replies reached the output limit"),
        ("Stability", wording.flips(analysis.stability)),
        *(("Note", note) for note in analysis.notes),
    )


def setup_facts(analysis: Analysis) -> Facts:
    info = analysis.info
    return _stated(
        ("Run", f"{info.id}{' (replayed)' * info.replay}"),
        ("Started", wording.moment(info.started)),
        ("Took", duration(analysis.seconds)),
        ("Answered by", ", ".join(analysis.answered_by)),
        ("Settings", wording.pairs(info.settings)),
        ("Window", amount(info.window, "tokens")),
        ("Judge", info.judge or ""),
        ("Labels", wording.pairs(info.labels)),
    )


def failed_first(suite: SuiteResult) -> bool:
    """A key for sorting suites."""
    return all(gate.status != "fail" for gate in suite.gates.values())


def left_out(count: int, noun: str) -> str:
    return f"and {plural(count, f'more {noun}')}"


def _headline(item: ItemResult) -> str:
    return _joined(percent(item.accuracy), length_label(item.effective)) or "not measured"


def _effective(effective: EffectiveLength | None, window: int | None) -> str:
    if effective is None:
        return ""
    counted = amount(effective.server_tokens, "by the server's count")
    advertised = f"window {amount(window)}" if window else ""
    return f"{effective.label}{_aside(counted, advertised)}"


def _curve(curve: Iterable[Point]) -> str:
    return ", ".join(f"{each.label} {percent(each.accuracy)}" for each in curve if each.accuracy)


def _metrics(metrics: Iterable[Metric]) -> Facts:
    """A line for the whole metrics, and one for each breakdown."""
    lines: dict[str, list[str]] = {"": []}
    for metric in metrics:
        whole, _, name = metric.name.partition(":") if ":" in metric.name else ("", "", metric.name)
        before = "" if metric.before is None else f"was {wording.metric(metric.before)}"
        limit = "" if metric.threshold is None else f"threshold {wording.metric(metric.threshold)}"
        figure = f"{name} = {wording.metric(metric.value)}{_aside(before, limit)}"
        lines.setdefault(whole, []).append(figure)
    texts = [
        f"{whole and f'{whole}: '}{', '.join(parts)}" for whole, parts in lines.items() if parts
    ]
    return [("" if index else "Metrics", text) for index, text in enumerate(texts)]


def _tokens(usage: Totals) -> str:
    sent = amount(usage.sent_tokens, "sent")
    read = amount(usage.input_tokens, "in") + _aside(amount(usage.cached_tokens or None, "cached"))
    reasoning = amount(usage.reasoning_tokens or None, "reasoning")
    counted = _joined(read, amount(usage.output_tokens, "out") + _aside(reasoning))
    return f"{sent}; the server counted {counted}" if counted else sent


def _first_token(performance: Performance) -> str:
    if performance.cached_first_token_seconds is None:
        median = duration(performance.first_token_seconds)
        return median and f"{median} (median)"
    cold = duration(performance.cold_first_token_seconds)
    cached = duration(performance.cached_first_token_seconds)
    return f"{_joined(cold and f'{cold} cold', f'{cached} cached')} (medians)"


def _joined(*parts: str) -> str:
    return ", ".join(filter(None, parts))


def _aside(*parts: str) -> str:
    return f" ({_joined(*parts)})" if any(parts) else ""


def _stated(*facts: tuple[str, str]) -> Facts:
    return [(label, statement) for label, statement in facts if statement]


def _without_empty_columns(header: list[str], rows: Table) -> Table:
    kept = [index for index in range(len(header)) if any(row[index] for row in rows)]
    return [[row[index] for index in kept] for row in (header, *rows)] if rows else []
