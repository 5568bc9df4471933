"""A folded reply as sentences, each with the values that it asserts of what was asked."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field

from pytest_longctx.scoring.candidates import Candidate
from pytest_longctx.scoring.text import CODE, HAN, LIST_MARK, OR, is_abstention
from pytest_longctx.scoring.topic import NEAR, Topic, clause, word_count

_END = r"\n+|(?<!\bmr)(?<!\bmrs)(?<!\bms)(?<!\bdr)[.!?][\")]* |。\"?|(?<=[^\x00-\x7f])[!?]"
_DENIED_BEFORE = (
    r"(?:(?:\bnot|n't|\bnever|\bneither|\bnor|\binstead of|\bunlike"
    r"|\bno longer(?: (?!than)[a-z]+)?|\b(?:do|does|did)(?: not|n't) (?!exceed)[a-z]+"
    r"|(?<!\bno )(?<!\bnot )\b(?:[a-z]+er|more|less) than)"
    r"(?: (?:be|been|to|the|a|an|in|on|by|of|for|as|with|confused?|it|equal|actually|value))*+"
    r"|不是|并非|而非|不为|不应是|不在) ?[\"(]?$"
)
_DENIED_AFTER = (
    r"\"?(?: (?:is|was|would be) (?:wrong|incorrect|a decoy|a distractor|outdated|superseded)"
    r"| (?:is|was)(?: not|n't) (?:it|right|correct|the)\b| (?:did not|didn't|never)\b|\? no\b"
    r"| ?(?:不对|不是|是错|不正确))"
)
_ELSEWHERE = (
    r"\b(?:another|other|different|similar|unrelated|earlier|previous|former|old|prior|original)"
    r"(?:[- ]\w+)? (?:record|id|key|entry|one|draft|version|value|account|item|agreement)"
    r"|\b(?:previously|formerly|originally|used to be|former [a-z]+ was)\b"
    r"|\b(?:changed|up|down|raised|reduced|increased|decreased|moved|amended|migrated|switched)"
    r" from $"
    r"|另一|其他|别的|原来|原先|此前|旧"
)
_CONDITION = r"\b(?:within|until|before|after|unless|if)\b"
_PREPOSITIONS = ("", "in", "of", "for", "on", "at", "to", "is", "or", "and", "the", "than")
_MOST = 30
"""A sentence that asserts this many values is a list, and is not sifted further."""


@dataclass
class Sentence:
    start: int
    text: str
    lead_in: str
    """The end of the sentence before, if it announces this one."""
    claims: list[Candidate] = field(default_factory=list)
    others: list[Candidate] = field(default_factory=list)
    """Values that it gives to another record."""

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def bare(self) -> bool:
        """Whether it is its values and at most one word more, such as a unit."""
        return word_count(f"{self.before(self.claims[0])} {self.after(self.claims[-1])}") <= 1

    def before(self, found: Candidate) -> str:
        return self.text[max(0, found.start - self.start - NEAR) : found.start - self.start]

    def after(self, found: Candidate) -> str:
        return self.text[found.end - self.start : found.end - self.start + NEAR]

    def value(self, found: Candidate) -> str:
        return self.text[found.start - self.start : found.end - self.start]

    def clause(self, found: Candidate) -> tuple[str, str]:
        """The words of a value's own clause, before and after it."""
        return clause(self.text, found.start - self.start, found.end - self.start)

    def frame(self, found: Candidate) -> str:
        """The words that lead up to a value."""
        return re.sub(f"^{LIST_MARK}", "", self.before(found))[-48:]


class _Subject:
    """What the question asks about, known by the keys that it names."""

    def __init__(self, question: str) -> None:
        keys = re.findall(rf"(?=([a-z]+ |[{HAN}]{{2}})?#?({CODE}))", question)
        keys = [(label, key) for label, key in keys if len(key) > 2 and not key.isalpha()]
        self.keys = {key for _, key in keys}
        self.labels = tuple(label for label, _ in keys if label.strip() not in _PREPOSITIONS)
        self.topic = Topic(question)
        self.about_the_past = re.search(_ELSEWHERE, question) is not None

    def owners(self, text: str) -> list[bool]:
        """For each key in a text, whether it is the one asked about."""
        return [
            each[0] in self.keys
            for each in re.finditer(CODE, text)
            if each[0] in self.keys or self.is_other_key(text[: each.start()], each[0])
        ]

    def is_other_key(self, before: str, token: str) -> bool:
        """Whether a token is labelled as the question's key is, or differs from it by little."""
        if token in self.keys or token.isalpha():
            return False
        alike = [key for key in self.keys if len(key) == len(token)]
        if alike and before.endswith((*self.labels, "record ", "id ")):
            return True
        slips = (sum(a != b for a, b in zip(token, key, strict=True)) for key in alike)
        return min(slips, default=len(token)) <= (len(token) - 1) // 3


def sentences(text: str, found: Sequence[Candidate], question: str) -> list[Sentence]:
    """Split a reply, leaving out of each sentence's claims what it denies or says of another."""
    inside = {position for each in found for position in range(each.start + 1, each.end)}
    ends = [
        each.end()
        for each in re.finditer(_END, text)
        if each.end() not in inside and not _numbers_a_line(text, each.end(), found)
    ]
    starts = [0, *ends]
    split: list[Sentence] = []
    for start, end in zip(starts, [*ends, len(text)], strict=True):
        last = split[-1].text[-NEAR:].rstrip() if split else ""
        announces = last.endswith((":", " is", "answer", "wait.", "wait!"))
        split.append(Sentence(start, text[start:end], last if announces else ""))
    subject = _Subject(question)
    for each in found:
        sentence = split[bisect_right(starts, each.start) - 1]
        if len(sentence.claims) < _MOST:
            _place(each, sentence, subject)
        else:
            sentence.claims.append(each)
    # A value under a miscopied key still answers, unless the reply knows the real key too.
    if not any(each.claims for each in split) and not is_abstention(text):
        knows_key = any(key in text for key in subject.keys)
        for sentence in split:
            sentence.claims = [e for e in sentence.others if not (knows_key and e.role == "right")]
    return split


def _numbers_a_line(text: str, end: int, found: Sequence[Candidate]) -> bool:
    opening = re.search(r"(?:^|\n)\d\d?\. \Z", text[max(0, end - 5) : end])
    return opening is not None and not (found and found[0].end == end - 2)


def _place(found: Candidate, sentence: Sentence, subject: _Subject) -> None:
    before, after = sentence.before(found), sentence.after(found)
    lead, tail = sentence.clause(found)
    offered = re.search(rf"(?:{OR})$", before) or re.match(OR, after)
    if (
        found.role == "rival"
        and not offered
        and subject.is_other_key(before, sentence.value(found))
    ):
        return
    if re.search(_DENIED_BEFORE, before) or re.match(_DENIED_AFTER, after):
        return
    if not lead.endswith(": ") and is_abstention(lead) and not re.search(_CONDITION, lead):
        return
    if subject.topic.is_counterpart(lead, tail):
        return
    owners = subject.owners(f"{lead} {tail}") or subject.owners(before)[-1:]
    elsewhere = not subject.about_the_past and any(re.search(_ELSEWHERE, e) for e in (lead, tail))
    foreign = not any(owners) and not offered and (owners or elsewhere)
    (sentence.others if foreign else sentence.claims).append(found)
