"""How closely a part of a folded reply takes up the question."""

import re

from pytest_longctx.scoring.text import HAN

NEAR = 160
"""How far from a value the words that bear on it are looked for."""
DIRECT = r"(?:it|that|this|s?he)(?:'s| is| was)\b"
"""The opening of an answer that needs none of the question's words."""

_CLAUSE_END = r"[,;.] |[;()—\n。]| - |\b(?:but|while|whereas|although|though|however|and)\b|[但而]"
_ROLE = r'\((the "?[a-z]+"?)\)'
_CONTENT = (
    r"\b(?!(?:wh\w+|how|many|much|does|did|the|that|this|with|for|are|was|can|may|has|and)\b)"
    rf"[a-z\d]{{3,}}|[{HAN}]"
)
_ENDS = (
    r"\b(?:start|beg[aiu]n|commenc)|\bfrom $",
    r"\b(?:expir|end(?:s|ed|ing)?\b|terminat|clos)|\d (?:to|until|through) $",
    r"\bsign",
)
_PERIODS = ("year|annum|annual", "quarter", "month", "week")


class Topic:
    def __init__(self, question: str) -> None:
        # What follows the question mark says how to answer, not what about.
        self._asked = question.lower().rpartition("?")[0] or question.lower()
        # The verb counts twice: to have drafted the budget is not to have approved it.
        words = re.findall(_CONTENT, self._asked)
        self._stems = {word[:5]: 1 + (len(word) > 5 and word.endswith("ed")) for word in words}

    def coverage(self, text: str) -> float:
        """The share of the question's words that a text repeats, whatever their endings."""
        spaced = " " + re.sub(f"[^a-z\\d{HAN}]|(?=[{HAN}])|(?<=[{HAN}])", " ", text)
        repeated = sum(weight for stem, weight in self._stems.items() if f" {stem}" in spaced)
        return repeated / max(sum(self._stems.values()), 1)

    def holds(self, text: str) -> bool:
        """Whether a text says something, and only in the question's words."""
        words = re.findall(_CONTENT, text)
        return bool(words) and all(word[:5] in self._stems for word in words)

    def is_counterpart(self, lead: str, tail: str) -> bool:
        """Whether a value's clause gives a start for the end asked, or a month's for a year's."""
        if re.search(r"\b(?:when|date)\b", self._asked):
            last = re.search(r"(?:\d )?\b[a-z]+(?::| (?:on|date|is|was|from)\b)*+ $", lead)
            return last is not None and self._is_other(_ENDS, last[0])
        per = re.match(r"(?: per | an? | each |/)[a-z]+|(?= [a-z]+ly\b) [a-z]+", tail)
        return per is not None and self._is_other(_PERIODS, per[0])

    def _is_other(self, kinds: tuple[str, ...], text: str) -> bool:
        """Whether the question names one of the kinds, and the last that the text names differs."""
        asked = [each for each in kinds if re.search(each, self._asked)]
        named = [(found.start(), each) for each in kinds for found in re.finditer(each, text)]
        return len(asked) == 1 and bool(named) and max(named)[1] not in asked


def clause(text: str, start: int, end: int) -> tuple[str, str]:
    """The words before and after a value that are in its own clause."""
    before, after = text[max(0, start - NEAR) : start], text[end : end + NEAR]
    # Neither `(the Tenant)` nor the `and` of `between` ends a clause.
    before, after = (re.sub(_ROLE, r"\1", each) for each in (before, after))
    before = re.sub(r"(\bbetween [^,;]{1,80}?) and ", r"\1 & ", before)
    return re.split(_CLAUSE_END, before)[-1], re.split(_CLAUSE_END, after)[0]


def word_count(text: str) -> int:
    return len(re.findall(rf"[a-z]+|[{HAN}]{{1,2}}", text))
