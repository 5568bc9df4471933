import json

from tests.support.project import GRID
from tests.support.server import read_needle


def test_runs_lists_each_run_with_its_verdict_and_labels(project):
    assert "No runs" in project.longctx("runs").text
    project.suite()
    project.ask("--longctx-label=quant=int4")
    project.pytest("--longctx-model=sim:strong,error_rate=1")
    project.longctx("runs").stdout.re_match_lines(
        [r"\S+ +openai:stand-in +pass +100% .* quant=int4", r"\S+ +sim:\S+ +fail +0% .* simulation"]
    )


def test_show_rebuilds_the_prompt_that_was_sent(project):
    project.suite()
    project.server.respond = lambda request: "\x1b[2Jno idea"
    project.ask("-k", "len1k-depth100", "--longctx-concurrency=1")
    shown = project.longctx("show", "last", "len1k-depth100-filler", "--repeat=1", "--json")
    assert json.loads(shown.text)["messages"] == project.asked[1].body["messages"]
    shown = project.longctx("show", "last", "grid.longctx.yaml::checksum::len1k-depth100-filler")
    assert project.asked[0].prompt in shown.text
    assert f"expected: {read_needle(project.asked[0])}" in shown.text
    assert r"\x1b[2Jno idea" in shown.text


def test_show_says_when_a_name_is_unclear_or_the_suite_has_changed(project):
    project.suite()
    project.ask()
    unclear = project.longctx("show", "last", "filler")
    assert (unclear.ret, "fits 4 cells" in unclear.text) == (2, True)
    project.suite(GRID + "    seed: 3\n")
    changed = project.longctx("show", "last", "len1k-depth0-filler")
    assert changed.ret == 2
    assert "no longer gives the prompt" in changed.text
    assert "--- reply of openai:stand-in ---" in changed.text


def test_a_run_in_a_newer_format_is_refused(project):
    project.write("future/journal.jsonl", '{"format":2,"run":{}}\n')
    result = project.longctx("report", "future")
    assert result.ret == 2
    assert "newer format" in result.text
