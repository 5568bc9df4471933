"""Reading the prompt is enough to be right every time, and nothing less beats guessing."""

import re
from functools import cache
from statistics import mean

import pytest

from pytest_longctx.core.chat import Reply
from pytest_longctx.scoring.grade import grade
from tests.support import composite_solvers as read
from tests.support.kinds import probes, prompt_of

SAMPLES = {"absent_needle": 40, "latent": 100}
"""Seeds, where a kind has enough cells to need fewer than 200."""
HARDEST = {
    "multi_needle": {"needles": [2, 100]},
    "aggregate": {"records": [6, 200]},
    "variable_tracking": {"hops": [1, 50], "chains": [2, 20]},
    "absent_needle": {"decoys": [1, 50]},
    "latent": {"people": [2, 12], "lures": [0, 3]},
    "turn_recall": {"copies": [2, 16]},
    "graph_walk": {"hops": [1, 2, 12], "width": [2, 20]},
}


@cache
def sample(kind):
    return list(probes({"kind": kind, "lengths": [600]}, SAMPLES.get(kind, 200)))


def score_of(probe, text):
    return grade(probe.rule, Reply(text), probe.reference)


def scores(kind, strategy, variant=""):
    chosen = [probe for cell, probe in sample(kind) if cell.variant.startswith(variant)]
    return [score_of(each, f"Answer: {strategy(each.request.messages)}") for each in chosen]


@pytest.mark.parametrize("kind", read.SOLVERS)
def test_a_solver_that_reads_only_the_prompt_is_always_right(kind):
    results = scores(kind, read.SOLVERS[kind])
    assert len(results) >= 200
    assert [each for each in results if not each] == []


@pytest.mark.parametrize("kind", read.SOLVERS)
def test_the_solver_is_right_at_the_limits_of_every_knob(kind):
    spec = {"kind": kind, "lengths": ["12k"], "control": True, **HARDEST[kind]}
    for cell, probe in probes(spec):
        assert score_of(probe, read.SOLVERS[kind](probe.request.messages)), cell.id


@pytest.mark.parametrize("kind", read.SOLVERS)
def test_echoing_the_prompt_or_its_material_never_passes(kind):
    for cell, probe in sample(kind)[:60]:
        assert score_of(probe, prompt_of(probe)).value == 0, cell.id
        if not cell.variant.startswith(("count", "present")) and kind != "latent":
            assert not score_of(probe, probe.request.documents), cell.id


@pytest.mark.parametrize("kind", read.SOLVERS)
@pytest.mark.parametrize("text", ["Answer: none", "The text does not mention that."])
def test_always_abstaining_passes_only_where_there_is_no_answer(kind, text):
    for cell, probe in sample(kind)[:12]:
        assert bool(score_of(probe, text)) == cell.variant.startswith("absent"), cell.id


def haystack(messages):
    return read.split(messages)[0]


def codes(messages):
    return [code for _, code in read.lockers(haystack(messages))]


def by_look_alike(messages, which):
    """For each locker asked about, codes chosen among those of lockers that look the same."""
    text, question = read.split(messages)
    return ", ".join(
        f"{key} = {code}"
        for key in re.findall(read.NAME, question)
        for code in [code for other, code in read.lockers(text) if other[:4] == key[:4]][which]
    )


def nearest_locker(messages):
    text, question = read.split(messages)
    key = int(re.search(read.NAME, question)[0][2:])
    return min(read.lockers(text), key=lambda found: abs(int(found[0][2:]) - key))[1]


def names_by_hop(messages):
    hops = {}
    for name, _ in read.assignments(haystack(messages)):
        hops.setdefault(name[:4], []).append(name)
    return list(hops.values())


def same_rank_at_each_hop(messages):
    text, question = read.split(messages)
    start = next(name for name, source in read.assignments(text) if source in question)
    hops = names_by_hop(messages)
    return ", ".join(names[hops[0].index(start)] for names in hops)


def every_order(messages):
    text, question = read.split(messages)
    return read.tally(question, read.orders(text))


def from_the_twin(messages):
    pairs, start, hops = read.graph_question(messages)
    twins = [node for node, _ in pairs if node[:4] == start[:4] and node != start]
    return read.reached(pairs, twins[0], hops)


def ignoring_arrows(messages):
    pairs, start, hops = read.graph_question(messages)
    return read.reached(pairs + [pair[::-1] for pair in pairs], start, hops)


def any_walk(messages):
    return read.reached(*read.graph_question(messages), shortest=False)


def every_node(messages):
    return ", ".join(re.findall(read.NAME, haystack(messages)))


def persons(messages):
    return [name for name, _ in read.people(haystack(messages))]


def most_words_in_common(messages):
    text, question = read.split(messages)
    asked = set(re.findall(r"\w{4,}", question.partition("?")[0]))
    return max(read.people(text), key=lambda p: len(asked & set(re.findall(r"\w+", p[1]))))[0]


def instances(messages):
    return read.replies_asked_about(messages)[0]


# The kind, its variant, the share wholly right and the mean score that docs/kinds/composite.md
# gives as chance, and shortcuts that must do no better.
SHORTCUTS = [
    ("multi_needle", "keys", 1 / 32, 0.17, {
        "first mention": lambda m: by_look_alike(m, slice(1)),
        "last mention": lambda m: by_look_alike(m, slice(-1, None)),
        "every candidate": lambda m: by_look_alike(m, slice(None)),
    }),
    ("multi_needle", "values", 1 / 252, 0.15, {
        "first mention": lambda m: ", ".join(codes(m)[:5]),
        "last mention": lambda m: ", ".join(codes(m)[5:]),
        "every candidate": lambda m: ", ".join(codes(m)),
    }),
    ("aggregate", "sum", 0, 0.002, {
        "every candidate": every_order,
        "any size": lambda m: read.aggregate(m, ignoring=0),
        "any part": lambda m: read.aggregate(m, ignoring=1),
        "any city": lambda m: read.aggregate(m, ignoring=2),
    }),
    ("aggregate", "count", 1 / 7, 0.18, {
        "every candidate": every_order,
        "any size": lambda m: read.aggregate(m, ignoring=0),
        "always five": lambda m: "5",
    }),
    ("aggregate", "list", 0, 0.07, {
        "every candidate": every_order,
        "first mention": lambda m: ", ".join(o[0] for o in read.orders(haystack(m))[:5]),
    }),
    ("variable_tracking", "", 1 / 81, 0.14, {
        "first mention": lambda m: ", ".join(names[0] for names in names_by_hop(m)),
        "last mention": lambda m: ", ".join(names[-1] for names in names_by_hop(m)),
        "same rank": same_rank_at_each_hop,
        "every candidate": lambda m: ", ".join(map(", ".join, names_by_hop(m))),
    }),
    ("absent_needle", "", 0.5, 0.5, {
        "always none": lambda m: "none",
        "nearest look-alike": nearest_locker,
        "first mention": lambda m: codes(m)[0],
        "last mention": lambda m: codes(m)[-1],
        "every candidate": lambda m: ", ".join([*codes(m), "none"]),
    }),
    ("latent", "", 1 / 6, 1 / 6, {
        "first mention": lambda m: persons(m)[0],
        "last mention": lambda m: persons(m)[-1],
        "every candidate": lambda m: ", ".join(persons(m)),
        "nearest look-alike": most_words_in_common,
    }),
    ("turn_recall", "", 1 / 4, 1 / 4, {
        "first mention": lambda m: instances(m)[0],
        "last mention": lambda m: instances(m)[-1],
        "every candidate": lambda m: " ".join(instances(m)),
    }),
    ("graph_walk", "parents", 1 / 20, 0.18, {
        "nearest look-alike": from_the_twin,
        "ignoring the arrows": ignoring_arrows,
        "every candidate": every_node,
    }),
    ("graph_walk", "distance", 1 / 455, 0.05, {
        "nearest look-alike": from_the_twin,
        "every candidate": every_node,
    }),
]  # fmt: skip


@pytest.mark.parametrize(
    ("kind", "variant", "hits", "credit", "strategy"),
    [
        pytest.param(*row, strategy, id=f"{row[0]}-{row[1]}-{name}")
        for *row, strategies in SHORTCUTS
        for name, strategy in strategies.items()
    ],
)
def test_shortcuts_do_no_better_than_chance(kind, variant, hits, credit, strategy):
    results = scores(kind, strategy, variant)

    def noise(share):
        return 2.5 * (share * (1 - share) / len(results)) ** 0.5

    assert mean(map(bool, results)) <= hits + noise(hits) + 0.005
    assert mean(each.value for each in results) <= credit + noise(credit)


@pytest.mark.parametrize("careless", [ignoring_arrows, any_walk])
def test_a_distance_needs_both_the_arrows_and_the_shortest_path(careless):
    assert not any(scores("graph_walk", careless, "distance"))


def test_absent_and_present_keys_are_asked_for_in_the_same_words():
    def frame(probe):
        text = probe.request.messages[0]["content"]
        return re.sub(read.NAME, "", text.replace(probe.request.documents, ""))

    assert len({frame(probe) for _, probe in sample("absent_needle")}) == 1
    assert {len(codes(probe.request.messages)) for _, probe in sample("absent_needle")} == {4}


def test_orders_have_no_ties_and_every_condition_has_its_near_misses():
    for _, probe in sample("aggregate")[:150]:
        text, question = read.split(probe.request.messages)
        orders, tests = read.orders(text), read.conditions(question)
        floor = int(re.search(r"\d+", question)[0])
        assert len({floor, *(size for _, size, _ in orders)}) == 17
        failed = {tuple(i for i, test in enumerate(tests) if not test(each)) for each in orders}
        assert failed == {(), (0,), (1,), (2,)}


def test_a_graph_is_all_edges_with_no_loop_and_none_twice():
    for _, probe in probes({"kind": "graph_walk", "lengths": [600, "30k", "120k"]}):
        edges = read.edges(probe.request.documents)
        assert len(edges) == len(set(edges)) == len(probe.request.documents.split()) / 3
        assert all(source != target for source, target in edges)
        assert re.search(r"Do not count \w+ itself", probe.request.question)


@pytest.mark.parametrize("kind", ["turn_recall", "graph_walk", "latent"])
def test_long_padding_gives_no_second_answer(kind):
    for cell, probe in probes({"kind": kind, "lengths": ["120k"], "depths": [0.5]}):
        assert score_of(probe, read.SOLVERS[kind](probe.request.messages)), cell.id
