import json

import pytest

from pytest_longctx.core.chat import Reply
from pytest_longctx.core.digest import Dice
from pytest_longctx.core.score import Reference
from pytest_longctx.scoring.grade import grade
from pytest_longctx.scoring.rule import parse_rule
from tests.support.kinds import earns

NAMES = Reference(["Ilse", "Omar", "Wen"], decoys=("Tomas",), question="Who is on the roster?")
CODES = Reference(["4821", "1177"], decoys=("9034",), question="List the codes of record 7730015.")


def score(scorer, text, reference):
    return grade(parse_rule(scorer), Reply(text), reference)


@pytest.mark.parametrize(
    ("reference", "text", "outcome"),
    [
        (NAMES, "Wen, Ilse, Omar", "correct"),
        (NAMES, "wen ilse omar", "correct"),
        (NAMES, '```json\n["Wen", "Ilse", "Omar"]\n```', "correct"),
        (NAMES, "['Wen', 'Ilse', 'Omar']", "correct"),
        (NAMES, "Based on the text, the people are Ilse, Omar, and Wen. Anything else?", "correct"),
        (NAMES, "Ilse, Omar and Wen are on the roster.", "correct"),
        (NAMES, "Sure!\n\n1. **Ilse**\n2. **Omar**\n3. **Wen**\n\nI left out Tomas.", "correct"),
        (NAMES, "- Ilse: joined in May, left in June\n- Omar (days, nights)\n- Wen", "correct"),
        (NAMES, "Ilse, Omar, Wen, but not Tomas", "correct"),
        (NAMES, "Tomas left, so he is out.\nAnswer: Ilse, Omar, Wen", "correct"),
        (NAMES, "名单上的人是Ilse、Omar和Wen。", "correct"),
        (NAMES, "Ilse, Omar and Wen. Tomas is not on it.", "correct"),
        (NAMES, "Ilse, Omar and Wen joined; Tomas and Kofi did not.", "correct"),
        (NAMES, "Based on the text, Ilse, Omar and Wen are on it.", "correct"),
        (NAMES, "On it:\n- Ilse\n- Omar\n- Wen\n\n**Not on it:**\n- Tomas", "correct"),
        (NAMES, "| No | Name |\n|-|-|\n| 1 | Ilse |\n| 2 | Omar |\n| 3 | Wen |", "correct"),
        (NAMES, "Answer: Ilse, Omar, Wen\n\nTell me if the answer is unclear.", "correct"),
        (NAMES, "| Name |\n|-|\n| Ilse |\n| Omar |\n| Wen |\n| Kofi |", "wrong"),
        (NAMES, "Ilse and Omar. Wen is not on it.", "wrong"),
        (NAMES, "Ilse and Omar are on it; Wen was rejected.", "wrong"),
        (Reference(["Wen"], question="Who is not in?"), "Let me see. Wen is not in.", "correct"),
        (NAMES, "Ilse, Omar", "wrong"),
        (NAMES, "Ilse, Omar, Wen, Kofi", "wrong"),
        (NAMES, "Ilse Omar Wen Kofi", "wrong"),
        (NAMES, "Ilse\nOmar\nWen\nKofi", "wrong"),
        (NAMES, "Ilse, Omar, Wen (or Kofi)", "wrong"),
        (NAMES, "Ilse, Omar, Wendy", "wrong"),
        (NAMES, "none", "wrong"),
        (NAMES, "Ilse, Omar, Wen, Tomas", "decoy"),
        (NAMES, "The text does not give a roster.", "abstained"),
        (NAMES, "Ilse joined. Omar joined. Wen joined.\n\nWho is on the roster?", "abstained"),
        (CODES, "4,821 and 1,177", "correct"),
        (CODES, "4821,1177", "correct"),
        (CODES, "For record 7730015 I found 4821 and 1177.", "correct"),
        (CODES, "- 4821 (line 12)\n- 1177 (line 80)", "correct"),
        (CODES, "4821 6402\n1177", "wrong"),
        (CODES, "4821, 1177. Another code seems to be 6402.", "wrong"),
        (CODES, "48211, 1177", "wrong"),
        (Reference(["120", "450"]), "120,450", "correct"),
        (Reference(["Reed and Sons", "Kay, Inc."]), "Kay, Inc. and Reed and Sons", "correct"),
        (Reference(["York", "New York"]), "New York", "wrong"),
        (Reference(["2026-03-04", "$1,200"]), "1200 dollars, March 4, 2026", "correct"),
        (Reference("red; 4,821, blue"), "blue, red, 4821", "correct"),
        (Reference([]), "[]", "correct"),
        (Reference([]), "None.", "correct"),
        (Reference([]), "I could not find any.", "bad_format"),
        (Reference([]), "Ilse", "wrong"),
        (Reference([]), "None, except Ilse", "wrong"),
        (Reference([]), "The harbour opened at dawn and the ships came in.", "bad_format"),
    ],
)
def test_set_outcome(reference, text, outcome):
    assert score("set", text, reference).outcome == outcome


def test_set_measures_precision_and_recall():
    result = score("set", "Ilse, Ilse, Kofi", NAMES)
    assert result.metrics == {"precision": 1 / 2, "recall": 1 / 3}
    assert result.value == earns(0.4)
    assert result.reason == "misses Omar, Wen; adds Kofi"


@pytest.mark.parametrize("scorer", ["set", "sequence", "contains", "json"])
def test_a_long_list_with_one_miss_earns_under_half(scorer):
    names = [f"n{number}" for number in range(100)]
    assert 0.45 < score(scorer, json.dumps(names[1:]), Reference(names)).value < 0.5


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("Ilse -> Omar -> Wen", 1),
        ("First Ilse, then Omar, and finally Wen.", 1),
        ("1. Ilse\n2. Omar\n3. Wen", 1),
        ("Omar, Ilse, Wen", 2 / 3),
        ("Ilse, Omar, Omar, Wen", 3 / 4),
        ("Kofi", 0),
    ],
)
def test_sequence_credits_the_part_in_order(text, value):
    result = score("sequence", text, NAMES)
    assert (bool(result), result.value) == (value == 1, earns(value))


def test_sequence_credit_is_the_longest_common_subsequence():
    def common(a, b):
        if not a or not b:
            return 0
        return 1 + common(a[1:], b[1:]) if a[0] == b[0] else max(common(a[1:], b), common(a, b[1:]))

    dice = Dice("sequences")
    for _ in range(200):
        a, b = ([dice.pick("pqrs") for _ in range(dice.between(1, 6))] for _ in range(2))
        value = score("sequence", ", ".join(b), Reference(a, decoys=tuple("pqrs"))).value
        assert value == earns(common(a, b) / max(len(a), len(b)))
