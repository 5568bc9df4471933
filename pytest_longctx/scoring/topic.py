"""How closely a part of a folded reply takes up the question."""

import re

from pytest_longctx.scoring.text import HAN

NEAR = 160
"""How far from a value the words that bear on it are looked for."""
DIRECT = r"(?:it|that|this)(?:'s| is| was)\b"
"""The opening of an answer that needs none of the question's words."""

_CLAUSE_END = r"[,;.] |[;()—\n。]| - |\b(?:but|while|whereas|although|though|however|and)\b|[但而]"
_CONTENT = (
    r"\b(?!(?:wh\w+|how|many|much|does|did|the|that|this|with|for|are|was|can|may|has|and)\b)"
    rf"[a-z\d]{{3,}}|[{HAN}]"
)


class Topic:
    def __init__(self, question: str) -> None:
        # What follows the question mark says how to answer, not what about.
        asked = question.lower().rpartition("?")[0] or question.lower()
        self._stems = {word[:5] for word in re.findall(_CONTENT, asked)}

    def coverage(self, text: str) -> float:
        """The share of the question's words that a text repeats, whatever their endings."""
        spaced = " " + re.sub(f"[^a-z\\d{HAN}]|(?=[{HAN}])|(?<=[{HAN}])", " ", text)
        return sum(f" {stem}" in spaced for stem in self._stems) / max(len(self._stems), 1)


def clause(text: str, start: int, end: int) -> tuple[str, str]:
    """The words before and after a value that are in its own clause."""
    before, after = text[max(0, start - NEAR) : start], text[end : end + NEAR]
    return re.split(_CLAUSE_END, before)[-1], re.split(_CLAUSE_END, after)[0]


def word_count(text: str) -> int:
    return len(re.findall(rf"[a-z]+|[{HAN}]{{1,2}}", text))
