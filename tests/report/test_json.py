import json

from pytest_longctx.analysis.analyze import analyze
from pytest_longctx.report.json import render
from tests.support.reports import HOSTILE, lost_in_middle, patchy, perfect, simulate


def test_the_documented_keys():
    report = json.loads(render(analyze(simulate(lost_in_middle))))
    [item] = report["items"]
    assert report.items() >= {"format": 1, "model": "sim:new", "verdict": "fail"}.items()
    assert report["simulated"] is True
    usage = {"requests": 75, "input_tokens": 6_480_900, "cached_tokens": 0, "output_tokens": 1500}
    assert report["usage"].items() >= usage.items()
    assert (item["suite"], item["id"], item["effective_length"]) == ("retrieval", "checksum", 64000)
    cell = {"length": 8000, "depth": 0.5, "variant": "filler", "accuracy": 1.0}
    assert item["cells"][2].items() >= (cell | {"outcomes": {"correct": 3}}).items()


def test_what_is_unknown_is_null():
    report = json.loads(render(analyze(simulate(patchy, price=None))))
    cells = {cell["length"]: cell["accuracy"] for cell in report["items"][0]["cells"]}
    assert cells == {8000: 1, 32000: 0, 64000: None, 128000: 1, 200000: None}
    assert report["usage"]["cost_usd"] is None


def test_a_figure_that_is_no_number_is_null():
    analysis = analyze(simulate())._replace(seconds=float("nan"))
    assert json.loads(render(analysis))["seconds"] is None


def test_a_drop_comes_with_both_replies():
    report = json.loads(render(analyze(simulate(lost_in_middle, before=perfect, text=HOSTILE))))
    example = report["suites"][0]["comparison"]["drops"][0]["examples"][0]
    assert (example["reply"], example["outcome"]) == (HOSTILE, "wrong")
    assert example["before"]["outcome"] == "correct"


def test_several_runs_give_a_list():
    reports = json.loads(render(*(analyze(simulate(model=name)) for name in "ab")))
    assert [report["model"] for report in reports] == ["a", "b"]
