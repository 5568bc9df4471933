"""The values in a reply that could be its answer: the reference, a decoy, or one of their sort."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from typing import Literal, NamedTuple

from pytest_longctx.scoring import rivals
from pytest_longctx.scoring.amounts import UNITS, Amount
from pytest_longctx.scoring.dates import Date
from pytest_longctx.scoring.text import LIST_MARK, normalize
from pytest_longctx.scoring.topic import Topic
from pytest_longctx.scoring.values import Figure, Span, figure_of, figures, phrase_places

_YES = ("yes", "true", "是", "是的", "对")
_NO = ("no", "false", "否", "不是", "不对", "不")
# `No` is an answer where it stands apart, and not in `no information`.
_POLAR = (
    r"(?m)\b(?:yes|no|true|false)\b"
    r"(?=$|[.,;:!)\"'/—–]| [-—–(]| (?:or|and|because|since|but|the|it|they|you|there)\b)|\Ayes\b"
    r"|(?:^|(?<=[ :\"。或是]))(?:是的|不是|不对|是|否|对|不)(?=$|[。,;!\"或])"
)
_NEGATED = r"[^.,;:\n]{0,60}?(?:\bno|\bnot|n't|\bcannot) ([^.\n]{1,200})"
_IDLE = r"\b(?:any|have|applies|(?:under|in) (?:the|this) [a-z]+$)"
_CHOICE = r"(?<![\w'.-])(?:[B-HJ-Z]|[AI](?! (?!is\b|or\b|and\b)[a-z]))(?![\w'+#-])"
_UNIT_ASKED = r"how many ((?:business |working )?[a-z]+)|(?:多少|几)(个?.)"
_PLACES = (
    "clause|section|article|paragraph|page|line|step|chapter|part|item|table|figure|note|schedule"
    "|exhibit|appendix|document|passage|sentence|row|turn|option"
)
_PLACE = rf"(?:\b(?:{_PLACES})s? #?|[§第] ?)$"
_PLACE_ASKED = (
    rf"\b(?:where|(?:which|what) (?:\w+ )?(?:{_PLACES})s?|(?:{_PLACES}) (?:number|no|id))\b|哪|第几"
)
_NUMBERED = r"\b(?:version|release|clause|section)\b|版本"


class Candidate(NamedTuple):
    start: int
    end: int
    role: Literal["right", "decoy", "rival"]


@dataclass
class Search:
    """A tidied reply to a tidied question."""

    text: str
    question: str

    def candidates(
        self, answers: Sequence[str], decoys: Sequence[str], tolerance: Decimal | None
    ) -> list[Candidate]:
        """The possible answers in order. Of two that overlap the longer stays, never a rival."""
        right = [span for each in answers for span in self._places(each)]
        if tolerance is not None and isinstance(amount := self._figure(answers[0]), Amount):
            right += [each[:2] for each in self._figures if amount.near(each.value, tolerance)]
        known = [Candidate(*span, "right") for span in sorted(right)]
        known += [Candidate(*span, "decoy") for each in decoys for span in self._places(each)]
        known.sort(key=lambda each: (each.start, -each.end))
        others = [Candidate(*span, "rival") for span in self._rivals(answers[0], sorted(right))]
        kept: list[Candidate] = []
        taken: set[int] = set()
        for each in known + others:
            if taken.isdisjoint(range(each.start, each.end)) and not self._is_label(each):
                kept.append(each)
                taken.update(range(each.start, each.end))
        if last := rivals.final_words(self.text, max(taken, default=0)):
            kept.append(Candidate(*last, "rival"))
        return sorted(kept)

    @cached_property
    def _folded(self) -> str:
        return self.text.lower()

    @cached_property
    def _figures(self) -> list[Figure]:
        return figures(self.text)

    def _figure(self, value: str) -> Amount | Date | None:
        """The date or amount that a value is, in the unit that the question asks for."""
        counted = re.fullmatch(r"(.*\d) [a-z]{3,}", value)
        figure = figure_of(value) or (figure_of(counted[1]) if counted else None)
        if isinstance(figure, Amount) and not figure.unit:
            return replace(figure, unit=self._unit_asked)
        return figure

    @cached_property
    def _unit_asked(self) -> str:
        """`3 years` does not say how many terms there are, nor `45 weeks` how many days."""
        question = self.question.lower()
        if not (asked := re.search(_UNIT_ASKED, question)):
            return ""
        counts_things = asked[1] and UNITS.keys().isdisjoint(re.findall(r"[a-z]+|%", question))
        return "things" if counts_things else UNITS.get(asked[1] or asked[2], "")

    def _places(self, value: str) -> Iterator[Span]:
        word = normalize(value)
        if word in _YES + _NO:
            side = _YES if word in _YES else _NO
            yield from (m.span() for m in re.finditer(_POLAR, self._folded) if m[0] in side)
            yield from self._denial() if side is _NO else ()
        elif re.fullmatch("[a-z]", word):
            yield from (m.span() for m in re.finditer(_CHOICE, self.text) if m[0].lower() == word)
        elif figure := self._figure(value):
            # In `3677 people` the noun may be left out, but not changed.
            noun = "" if figure_of(value) else rivals.noun_at(word, word.rindex(" "))
            # To a question about versions, 3.10 is not 3.1 with a needless zero.
            literal = "." in word and re.search(_NUMBERED, self.question.lower())
            for start, end, given in self._figures:
                if (
                    figure.accepts(given)
                    and (not literal or given.accepts(figure))
                    and (not noun or rivals.noun_at(self._folded, end) in ("", noun))
                ):
                    yield start, end
        else:
            yield from phrase_places(self.text, value)

    def _denial(self) -> Iterator[Span]:
        """An opening that negates the very words of the question, as `There is no cap` does."""
        question, found = self.question.lower(), re.match(_NEGATED, self._folded)
        if not found or re.search(_POLAR, self._folded) or re.search(r"\bnot?\b|n't", question):
            return
        if Topic(question).holds(re.sub(_IDLE, "", found[1])):
            yield 0, found.end()

    def _rivals(self, answer: str, right: Sequence[Span]) -> Iterator[Span]:
        word = normalize(answer)
        if word in _YES + _NO:
            return (each.span() for each in re.finditer(_POLAR, self._folded))
        if re.fullmatch("[a-z]", word):
            return (each.span() for each in re.finditer(_CHOICE, self.text))
        if figure := self._figure(answer):
            return rivals.of_figure(self._folded, self._figures, figure, right, self.question)
        return rivals.of_phrase(self.text, answer, right, self.question)

    def _is_label(self, found: Candidate) -> bool:
        """Whether a number only says where something is, or numbers a list."""
        if re.match(r"\[\d\d?\]", self.text[found.start - 1 : found.start + 3]) and found.start > 1:
            return found.role == "rival"
        place = re.search(_PLACE, self._folded[max(0, found.start - 16) : found.start])
        if place and self.text[found.start].isdigit():
            asked = self.question.lower()
            if found.role != "rival" and (not asked or place[0].rstrip(" #") in asked):
                return False
            return not re.search(_PLACE_ASKED, asked)
        if not re.match(rf"(?=\d){LIST_MARK}\S", self.text[found.start : found.start + 8]):
            return False
        if found.start > 0:
            return self.text[found.start - 1] == "\n"
        # A reply may also open with its answer and a full stop: `45. That is in clause 9.`
        return self.text.startswith("1") and "\n2" in self.text
