"""Evals as ordinary tests. Their calls share the run's budget, journal and reports."""

import pytest

from pytest_longctx import Plant


@pytest.mark.longctx_grid(lengths=["2k", "8k"], depths=["10%", "50%", "90%"])
def test_notice_period(longctx):
    haystack = longctx.haystack("Either party may terminate on 45 days' notice.")
    reply = longctx.ask("How many days' notice ends the agreement?", haystack)
    assert longctx.score(reply, "45")


def test_the_amendment_wins(longctx):
    haystack = longctx.haystack(
        Plant("The annual fee is $12,000.", depth=0.1),
        "By amendment, the annual fee is now $13,500.",
        length="4k",
        depth="80%",
    )
    reply = longctx.ask("What is the annual fee today? Give only the amount.", haystack)
    assert longctx.score(reply, "13500", "number", decoys=["12000"])


def test_an_order_is_extracted_as_json(longctx):
    haystack = longctx.haystack("Order 7731 is for 12 crates.", length="4k")
    reply = longctx.ask(
        'Give the order as JSON with the keys "order" and "crates", and nothing else.',
        haystack,
        simulated='{"order": 7731, "crates": 12}',  # what a `sim:` model says when it is right
    )
    assert longctx.score(reply, {"order": 7731, "crates": 12}, "json")
