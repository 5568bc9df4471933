import pytest

from pytest_longctx.core.digest import digest
from tests.support.kinds import probes

GOLDEN = {
    "multi_needle": "c72bd8d8e7e4bb0a",
    "aggregate": "910214b5477f3680",
    "variable_tracking": "41575ec34cf713e7",
    "absent_needle": "b7122d6ccc67272b",
    "latent": "4141d183f4d2a053",
    "turn_recall": "9eb8b638ff4fae6a",
    "graph_walk": "090601b41630e626",
}


@pytest.mark.parametrize("kind", GOLDEN)
def test_prompts_and_answers_have_not_changed(kind):
    """A change voids users' baselines: raise the kind's `revision` with it."""
    spec = {
        "kind": kind,
        "lengths": [500, "120k" if kind == "graph_walk" else "8k"],
        "control": True,
    }
    cases = [(probe.request.digest(), probe.reference.answer) for _, probe in probes(spec, 2)]
    assert digest(cases) == GOLDEN[kind]
