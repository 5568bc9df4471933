"""Seeded replies that no model would write."""

import pytest

from pytest_longctx.core.chat import Reply
from pytest_longctx.core.digest import Dice
from pytest_longctx.core.score import Reference
from pytest_longctx.scoring.grade import grade
from pytest_longctx.scoring.rule import parse_rule

PIECES = [
    *"\n\n\r\t\0 ,,..::;|-*_`\"'[]{}()<>\\/$%#=İßǰ½²٣，。、一十万年月\ud800\u200b",
    *("<think>", "</think>", "```", "\\boxed{", "Answer:", "not", "or", "and", "is", "May", "No"),
    *("one", "hundred", "1", "2.", "007", "1e99", "31/31/2024", "0/0/00", "9" * 70, "Omar Reed"),
    *("record", "7730015", "9034", "I cannot find", "Question:", "- ", "1. ", '{"id":', "|---|"),
]
QUESTION = "What is the checksum for record 7730015?"
CASES = [
    *(("match", each) for each in ("4821", "$45.50", "2026-03-04", "Ilse Varga", "KX-41", "green")),
    ({"number": "1%"}, "4821"),
    ("contains", "4821"),
    ("set", ["4821", "Ilse"]),
    ("sequence", ["4821", "Ilse"]),
    ("json", [{"id": 4821}]),
    ("table", [{"id": 4821}]),
    ({"table": {"format": "csv"}}, [{"id": 4821}]),
]


def noise(dice, more=()):
    pieces = [*PIECES, *more]
    return "".join(dice.pick(pieces) + dice.pick(["", " "]) for _ in range(dice.between(1, 25)))


@pytest.mark.parametrize(("rule", "answer"), CASES)
def test_noise_is_a_miss_and_never_an_error(rule, answer):
    dice, scorers = Dice("noise", rule, answer), parse_rule(rule)
    reference = Reference(answer, decoys=("9034",), question=QUESTION)
    for text in (noise(dice) for _ in range(250)):
        score = grade(scorers, Reply(text), reference)
        assert score.outcome.scored and not score, (text, score.reason)
        assert 0 <= score.value < 1
        assert len(score.reason.encode().splitlines()) == 1


@pytest.mark.parametrize("answer", ["4821", "Ilse Varga", "green", "no", "B", "2026-03-04"])
@pytest.mark.parametrize("rule", ["match", "set"])
def test_the_answer_amid_noise_is_always_scored(rule, answer):
    dice, scorers = Dice("amid", rule, answer), parse_rule(rule)
    for text in (noise(dice, [answer] * 15) for _ in range(150)):
        score = grade(scorers, Reply(text), Reference(answer, question=QUESTION))
        assert score.outcome.scored, (text, score.reason)


def test_reasoning_never_changes_a_score():
    dice, rule, reference = Dice("reasoning"), parse_rule("match"), Reference("4821")
    for _ in range(200):
        thought, text = (noise(dice, ["4821"] * 9).replace("think>", "") for _ in range(2))
        reasoned = Reply(f"<think>{thought}</think>{text}")
        assert grade(rule, reasoned, reference) == grade(rule, Reply(text), reference)


def test_an_answer_at_either_end_of_a_very_long_reply_is_found():
    rule, talk = parse_rule("match"), "The river rose and fell. " * 4_000
    assert grade(rule, Reply(f"It is 4821. {talk}"), Reference("4821"))
    assert grade(rule, Reply(f"Maybe 9034. {talk}\nAnswer: 4821"), Reference("4821"))
