"""The metrics file, as Prometheus's own tool reads it."""

import shutil
import subprocess

import pytest

from pytest_longctx.analysis.analyze import analyze
from pytest_longctx.report.prometheus import render
from tests.support.reports import HOSTILE, item, lost_in_middle, patchy, perfect, simulate

pytestmark = pytest.mark.services


def promtool(text):
    program = shutil.which("promtool")
    assert program, "promtool is not on PATH; Debian has it in the package prometheus"
    command = [program, "check", "metrics"]
    return subprocess.run(command, input=text, capture_output=True, encoding="utf-8")


def test_promtool_accepts_several_runs_with_awkward_names():
    labels = {"gitSha": HOSTILE, "量化": "q4", "__name__": '"\\'}
    runs = (
        simulate(lost_in_middle, before=perfect, id="a"),
        simulate(patchy, [item(HOSTILE)], id="b", model=HOSTILE, labels=labels, price=None),
    )
    result = promtool(render(*map(analyze, runs)))
    assert (result.returncode, result.stderr) == (0, "")


def test_promtool_would_notice_a_mistake():
    text = render(analyze(simulate())).replace("duration_seconds", "duration_minutes")
    assert promtool(text).returncode != 0
