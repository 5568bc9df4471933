import sys

import pytest
from prometheus_client.parser import text_string_to_metric_families

from pytest_longctx.analysis.analyze import analyze
from pytest_longctx.core.errors import LongctxError
from pytest_longctx.report.prometheus import render
from tests.support.reports import lost_in_middle, patchy, simulate


def series(name, *runs):
    families = text_string_to_metric_families(render(*map(analyze, runs)))
    return [each for family in families if family.name == name for each in family.samples]


@pytest.mark.parametrize(
    ("name", "labels", "value"),
    [
        ("accuracy_ratio", {"item": "checksum"}, 0.76),
        ("length_accuracy_ratio", {"length": "128000"}, 0.4),
        ("effective_length_tokens", {"estimate": "false"}, 64_000),
        ("tokens", {"type": "sent"}, 6_480_000),
        ("samples", {"outcome": "wrong"}, 18),
        ("verdict", {"verdict": "fail"}, 1),
        ("verdict", {"verdict": "pass"}, 0),
        ("cost_usd", {"model": "sim:new", "simulated": "true"}, 8.1),
    ],
)
def test_figures(name, labels, value):
    found = series(f"longctx_{name}", simulate(lost_in_middle))
    values = [each.value for each in found if each.labels.items() >= labels.items()]
    assert values == [pytest.approx(value)]


def test_what_is_unknown_has_no_series():
    run = simulate(patchy, price=None)
    assert series("longctx_cost_usd", run) == []
    lengths = {each.labels["length"] for each in series("longctx_length_accuracy_ratio", run)}
    assert lengths == {"8000", "32000", "128000"}


def test_labels_are_carried_whatever_their_names():
    labels = {"model": 'q"4\\', "git-SHA": "a", "git_sha": "b"}
    [found] = series("longctx_requests", simulate(labels=labels))
    assert found.labels == {
        "model": "sim:new",
        "simulated": "true",
        "label_model": 'q"4\\',
        "label_git_sha": "a",
        "label_git_sha_": "b",
    }


def test_runs_of_one_model_stay_apart():
    found = series("longctx_requests", simulate(id="a"), simulate(id="b"))
    assert [each.labels["run"] for each in found] == ["a", "b"]


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "prometheus_client", None)
    with pytest.raises(LongctxError, match=r"pytest-longctx\[prometheus\]"):
        render(analyze(simulate()))
