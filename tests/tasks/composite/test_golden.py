import pytest

from pytest_longctx.core.digest import digest
from tests.support.kinds import probes

GOLDEN = {
    "multi_needle": "33bc4bf73f4f89fc",
    "aggregate": "a465fc4ba912ae9b",
    "variable_tracking": "f960455fe469076e",
    "absent_needle": "b07ef0b0e5dd2445",
    "latent": "fefc4af5a044c5f8",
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
