"""Beside the plugins that teams already use. The other tests run without them."""

import pytest

from tests.support.project import GRID_SAMPLES, NEIGHBOURS
from tests.support.server import Answer

MINE = """
import asyncio
import pytest

def test_snapshot(snapshot):
    assert snapshot == "mine"

@pytest.mark.asyncio
async def test_async(longctx):
    await asyncio.sleep(0)
    assert longctx.ask("Say something.").text
"""


@pytest.fixture(autouse=True)
def _with_neighbours(project):
    project.write("pytest.ini", "[pytest]\nasyncio_default_fixture_loop_scope = function")
    project.suite()


def test_all_of_them_at_once(project, workers):
    project.write("test_mine.py", MINE)
    flags = "--cov=.", "--timeout=60", "--reruns=1", "-W", "error", *workers
    recorded = project.ask("--snapshot-update", *flags)
    assert recorded.ret == 0
    assert all(name.removeprefix("pytest_") in recorded.text for name in NEIGHBOURS)
    project.ask(*flags).assert_outcomes(passed=8)
    assert len(project.asked) == GRID_SAMPLES + 1
    assert (project.path / "__snapshots__/test_mine.ambr").exists()


def test_reruns_reuse_their_samples(project):
    project.write(
        "test_mine.py", "def test_own(longctx): assert longctx.score(longctx.ask('?'), 1)"
    )
    project.server.respond = lambda request: "no idea"
    result = project.ask("--reruns=2")
    assert result.ret == 1
    assert result.parseoutcomes()["rerun"] >= 10
    assert len(project.asked) == GRID_SAMPLES + 1


def test_a_timeout_ends_the_test_and_the_run_still_closes(project):
    project.server.respond = lambda request: Answer("1", fault="stall")
    result = project.ask("-k", "len500-depth0", "--timeout=1")
    assert result.ret == 1
    assert project.report["verdict"] == "fail"
