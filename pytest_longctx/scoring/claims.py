"""What a reply commits to, among all the values that it mentions.

A value that is denied, or given as another record's, is no claim. Of the rest, one marked as the
final answer or a correction decides; else a value on a line of its own; else a conclusion; else
the first. Values that are offered along with it are claimed too.
"""

import re
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field

from pytest_longctx.scoring.candidates import CODE, Candidate
from pytest_longctx.scoring.text import ANSWER_MARK, HAN, LIST_MARK, is_abstention

_SENTENCE_END = r"\n+|(?<!\bmr)(?<!\bms)(?<!\bdr)(?<!\bno)[.!?][\")]* |[。!?]\"?(?! )|。"
_CLAUSE_END = r"[,;] |;|[()—]| - |\b(?:but|while|whereas|although|though|however|and)\b|但|而"
_DENIED_BEFORE = (
    r"(?:(?:\bnot|n't|\bnever|\bneither|\bnor|\bno longer|\brather than|\binstead of|\bunlike)"
    r"(?: (?:be|been|to|the|a|an|in|on|by|of|for|as|with|confused?|it|equal|actually|value))*+"
    r"|不是|并非|而非|不为|不应是|不在) ?[\"(]?$"
)
_DENIED_AFTER = (
    r"\"?(?: (?:is|was|would be) (?:wrong|incorrect|a decoy|a distractor|outdated|superseded)"
    r"| (?:is|was)(?: not|n't) (?:it|right|correct|the)\b|\? no\b| ?(?:不对|不是|是错|不正确))"
)
_ELSEWHERE = (
    r"\b(?:another|other|different|similar|unrelated|earlier|previous|former|old|prior|original)"
    r"(?:[- ]\w+)? (?:record|id|key|entry|one|draft|version|value|account|item|agreement)"
    r"|\b(?:previously|formerly|originally|used to be)\b|\b(?:changed|up|down|\w+ed) from \W?$"
    r"|另一|其他|别的|原来|原先|此前|旧"
)
_CORRECTION = r"\b(?:actually|wait|correction|i mean|on second thought)\b[,:.! ]|更正|等等,|不对,"
_CONCLUSION = r"^(?:so|therefore|thus|hence|in conclusion|in short|that means)\b|所以|因此|综上"
_HEDGE = (
    r"^\W*(?:or|alternatively|maybe|perhaps|possibly)\b|\b(?:could|might|may) (?:also |well )?be\b"
    r"|\b(?:is|be) also\b|\balso (?:be|possible)\b|\banother possib|^或|也可能|也许"
)
_CONTRAST = r"\b(?:but|however|though|although)\b|但|不过"
_NEW_QUESTION = r"\n(?:question|q|user|human|问题?) ?\d?:"
_REACH = 600
"""An unmarked value further than this from both ends of a reply is buried in it, not given."""


@dataclass
class _Sentence:
    start: int
    text: str
    lead_in: str
    """The sentence before, if it ends by announcing this one."""
    claims: list[Candidate] = field(default_factory=list)
    others: list[Candidate] = field(default_factory=list)
    """Values that it gives to another record."""

    def around(self, found: Candidate) -> tuple[str, str]:
        start, end = found.start - self.start, found.end - self.start
        return self.text[max(0, start - 160) : start], self.text[end : end + 160]

    @property
    def bare(self) -> bool:
        """Whether it is its values and at most a word more, such as a unit."""
        before, after = self.around(self.claims[0])[0], self.around(self.claims[-1])[1]
        return len(re.findall(rf"[{HAN}]{{1,2}}|[a-z]+", before + " " + after)) <= 1

    def frame(self, found: Candidate) -> str:
        """The words that lead up to a value."""
        return re.sub(rf"^{LIST_MARK}", "", self.around(found)[0])[-24:]


def claims(text: str, found: Sequence[Candidate], question: str) -> list[Candidate]:
    """The candidates that a folded reply gives as its answer to a folded question."""
    sentences = _sentences(text, found)
    keys = [each for each in re.findall(CODE, question) if len(each) > 2 and not each.isalpha()]
    for sentence in sentences:
        _sift(sentence, keys)
    # Small models go on to ask themselves new questions, and answer those.
    first = next((each.start for each in sentences if each.claims), 0)
    more = re.search(_NEW_QUESTION, text[first:])
    stated = [s for s in sentences if s.claims and not (more and s.start > first + more.start())]
    if not stated:
        # With nothing else said, a value under a miscopied key is still the answer given.
        return [] if is_abstention(text) else [c for each in sentences for c in each.others]
    marked = [s for s in stated if re.search(f"{ANSWER_MARK}|{_CORRECTION}", _opening(s), re.M)]
    deciding = marked[-1] if marked else _unmarked(stated, text, question)
    if deciding is None:
        return []
    if marked:
        _drop_before_mark(deciding)
    return [*deciding.claims, *_offered_with(deciding, stated, text, bool(marked))]


def _sentences(text: str, found: Sequence[Candidate]) -> list[_Sentence]:
    inside = {position for each in found for position in range(each.start + 1, each.end)}
    ends = [
        each.end()
        for each in re.finditer(_SENTENCE_END, text)
        if each.end() not in inside
        and not re.search(r"(?:^|\n)\d\d?\. $", text[max(0, each.end() - 5) : each.end()])
        or each.start() in {c.end for c in found[:1]}
    ]
    starts = [0, *ends]
    sentences: list[_Sentence] = []
    for start, end in zip(starts, [*ends, len(text)], strict=True):
        last = sentences[-1].text.rstrip()[-160:] if sentences else ""
        announces = last.endswith((":", " is", "answer", "wait.", "wait!"))
        sentences.append(_Sentence(start, text[start:end], last if announces else ""))
    for each in found:
        sentences[bisect_right(starts, each.start) - 1].claims.append(each)
    return sentences


def _sift(sentence: _Sentence, keys: Sequence[str]) -> None:
    """Leave in a sentence's claims only what it asserts of the thing asked about."""
    mentioned, sentence.claims = sentence.claims, []
    for found in mentioned:
        before, after = sentence.around(found)
        value = sentence.text[found.start - sentence.start : found.end - sentence.start]
        lead = re.split(_CLAUSE_END, before)[-1]
        tail = re.split(_CLAUSE_END, after)[0]
        if found.role == "rival" and _other_key(value, keys) and len(mentioned) > 1:
            continue
        if re.search(_DENIED_BEFORE, before) or re.match(_DENIED_AFTER, after):
            continue
        if is_abstention(lead) and not lead.endswith(": ") and found.role != "rival":
            continue
        owners = re.findall(CODE, f"{lead} {tail}")
        if not any(each in keys or _other_key(each, keys) for each in owners):
            owners = [e for e in re.findall(CODE, before) if e in keys or _other_key(e, keys)][-1:]
        ours = any(each in keys for each in owners)
        elsewhere = found.role != "right" and (
            re.search(_ELSEWHERE, lead) or re.search(_ELSEWHERE, tail)
        )
        foreign = not ours and (elsewhere or any(_other_key(each, keys) for each in owners))
        (sentence.others if foreign else sentence.claims).append(found)


def _other_key(token: str, keys: Sequence[str]) -> bool:
    """Whether a token is a near miss of a key that the question names."""
    return token not in keys and any(
        len(token) == len(key)
        and sum(a != b for a, b in zip(token, key, strict=True)) <= len(key) / 2
        for key in keys
    )


def _opening(sentence: _Sentence) -> str:
    return f"{sentence.lead_in}\n{sentence.text[: sentence.claims[-1].start - sentence.start]}"


def _drop_before_mark(sentence: _Sentence) -> None:
    own = sentence.text[: sentence.claims[-1].start - sentence.start]
    marks = [each.end() for each in re.finditer(f"{ANSWER_MARK}|{_CORRECTION}", own)]
    start = sentence.start + (marks[-1] if marks else 0)
    sentence.claims = [each for each in sentence.claims if each.start >= start]


def _unmarked(stated: Sequence[_Sentence], text: str, question: str) -> _Sentence | None:
    first, last = stated[0], stated[-1]
    if first.bare:
        return first
    closes = not text[last.start + len(last.text) :].strip()
    own_line = text[last.start - 1] == "\n" and not re.match(rf"\"|{LIST_MARK}", last.text)
    if last.bare and closes and own_line:
        return last
    topic = set(re.findall(rf"[a-z\d]{{5,}}|[{HAN}]{{2}}", question))
    for each in reversed(stated):
        on_topic = len(each.text) < 30 or any(word in each.text for word in topic)
        if on_topic and re.search(_CONCLUSION, _opening(each).strip()):
            return each
    if is_abstention(text[: first.start]) and not re.search(_CONTRAST, first.text):
        return None
    position = first.claims[0].start
    return first if min(position, len(text) - position) <= _REACH else None


def _offered_with(
    deciding: _Sentence, stated: Sequence[_Sentence], text: str, marked: bool
) -> list[Candidate]:
    """Values in other sentences that hedge the answer, list more, or say the same of another."""
    offered = []
    frame = deciding.frame(deciding.claims[0])
    listing = deciding.bare or re.match(LIST_MARK, deciding.text)
    reached = deciding.start + len(deciding.text)
    for each in stated:
        if each.start <= deciding.start:
            continue
        adjacent = each.start == reached
        listed = each.bare or (listing and re.match(LIST_MARK, each.text))
        if adjacent and (listed or re.search(_HEDGE, each.text)):
            offered += each.claims
            reached = each.start + len(each.text)
        elif len(frame) > 5:
            offered += [found for found in each.claims if each.frame(found) == frame]
    return offered
