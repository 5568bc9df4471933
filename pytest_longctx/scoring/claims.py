"""What a reply commits to, among all the values that it asserts.

One sentence decides: the last that is marked as the answer or as a correction; else a value on a
line of its own; else a conclusion; else the first. Values offered along with it are claimed too.
"""

import re
from collections.abc import Sequence

from pytest_longctx.scoring.candidates import Candidate
from pytest_longctx.scoring.sentences import Sentence, sentences
from pytest_longctx.scoring.text import ANSWER_MARK, LIST_MARK, is_abstention
from pytest_longctx.scoring.topic import DIRECT, Topic, word_count

_CORRECTION = (
    r"\b(?:actually,|(?:wait|correction|i mean|on second thought|no, sorry)[,:.! ])"
    r"|\bthe (?:right|correct|actual|real) [a-z]+ is\b(?! not\b)|更正|等等,|不对,"
)
_MARK = rf"(?m){ANSWER_MARK}|{_CORRECTION}"
_CONCLUSION = (
    r"^(?:so|therefore|thus|hence|in conclusion|in short|in total|that means|the correct)\b"
    r"|所以|因此|综上"
)
_HEDGE = (
    r"^\W*(?:or|alternatively|maybe|perhaps|possibly)\b|\b(?:could|might|may) (?:also |well )?be\b"
    r"|\b(?:is|be) also\b|\balso (?:be|possible)\b|\banother possib|^或|也可能|也许"
)
_TORN = (
    r"\b(?:or|but|also|another|elsewhere|depending|maybe|perhaps|possibly|conflict\w*|says?)\b"
    r"|[或但也]"
)
_REMARK = r"\"|\b(?:says?|states?|reads?|also|note|however)\b"
_PUT_FORWARD = r"(?:\b(?:is|are|was|be)|'s|[:是为])(?: \w+)? ?\"?$"
_NEW_QUESTION = r"\n(?:question|q|user|human|问题?) ?\d?:"
_REACH = 600
"""An unmarked value further than this from both ends of a reply is buried in it, not given."""


def claims(text: str, found: Sequence[Candidate], question: str) -> list[Candidate]:
    """The candidates that a folded reply gives as its answer to a folded question."""
    stated = [each for each in sentences(text, found, question) if each.claims]
    if not stated:
        return []
    # Small models go on to ask themselves new questions, and answer those.
    if more := re.search(_NEW_QUESTION, text[stated[0].start :]):
        stated = [each for each in stated if each.start <= stated[0].start + more.start()]
    topic = Topic(question)
    deciding = _marked(stated) or _unmarked(stated, text, topic)
    return [*_to_the_point(deciding, topic), *_offered_with(deciding, stated)] if deciding else []


def _marked(stated: Sequence[Sentence]) -> Sentence | None:
    for each in reversed(stated):
        own = each.text[: each.claims[-1].start - each.start]
        # A mark in a quotation is the material's, not the reply's.
        marks = re.finditer(_MARK, own)
        if ends := [mark.end() for mark in marks if own.count('"', 0, mark.start()) % 2 == 0]:
            each.claims = [found for found in each.claims if found.start >= each.start + ends[-1]]
        if ends or re.search(_MARK, each.lead_in):
            return each
    return None


def _unmarked(stated: Sequence[Sentence], text: str, topic: Topic) -> Sentence | None:
    first, last = stated[0], stated[-1]
    if first.bare and not re.match(LIST_MARK, first.text):
        return first
    own_line = text[last.start - 1] == "\n" and not re.match(rf"\"|{LIST_MARK}", last.text)
    if last.bare and own_line and last.end == len(text):
        return last
    for each in reversed(stated):
        concludes = any(re.search(_CONCLUSION, part) for part in (each.lead_in, each.text))
        if concludes and (len(each.text) < 30 or topic.coverage(each.text)):
            return each
    # Working may come first, and the sentence that takes up the question after it.
    deciding = first
    if not re.match(DIRECT, first.text) and topic.coverage(first.text) <= 1 / 2:
        fuller = (
            e for e in stated if topic.coverage(e.text) > 2 / 3 and not re.search(_REMARK, e.text)
        )
        deciding = next(fuller, first)
    value = deciding.claims[0]
    if _disowned(deciding, text, topic):
        return None
    return deciding if min(value.start, len(text) - value.end) <= _REACH else None


def _disowned(sentence: Sentence, text: str, topic: Topic) -> bool:
    """Whether the reply says that it has no answer, and names this value only by the way."""
    value = sentence.claims[0]
    if is_abstention(text[: sentence.start]):
        return not re.search(_PUT_FORWARD, sentence.before(value))
    # `X is the treasurer; no auditor is named` gives no auditor.
    own = topic.coverage(sentence.value(value).join(sentence.clause(value)))
    parts = sentence.text.split("; ")[:9] if "; " in sentence.text else []
    return any(is_abstention(each) and topic.coverage(each) > own for each in parts)


def _to_the_point(sentence: Sentence, topic: Topic) -> list[Candidate]:
    """A sentence's claims, less those in a clause or parenthesis that tells of something else."""
    if len(sentence.claims) > 4 or re.search(f"{_HEDGE}|{_TORN}", sentence.text):
        return sentence.claims
    clauses = {each: sentence.value(each).join(sentence.clause(each)) for each in sentence.claims}
    best = max(topic.coverage(each) for each in clauses.values())

    def in_passing(found: Candidate) -> bool:
        wordy = word_count(" ".join(sentence.clause(found))) >= 2
        bracketed = found != sentence.claims[0] and re.search(r"\([^()]*$", sentence.before(found))
        return wordy and (bool(bracketed) or topic.coverage(clauses[found]) < best)

    return [each for each in sentence.claims if not in_passing(each)] or sentence.claims


def _offered_with(deciding: Sentence, stated: Sequence[Sentence]) -> list[Candidate]:
    """Later values that hedge the answer, continue its list, or are given in the same words."""
    offered = []
    frame = deciding.frame(deciding.claims[0])
    listing = deciding.bare or re.match(LIST_MARK, deciding.text)
    reached = deciding.end
    for each in stated:
        if each.start <= deciding.start:
            continue
        alone = each.bare and ": " not in each.text
        listed = alone or (listing and re.match(LIST_MARK, each.text))
        if each.start == reached and (listed or re.search(_HEDGE, each.text)):
            offered += each.claims
            reached = each.end
        elif len(frame) > 5:
            offered += [found for found in each.claims if each.frame(found) == frame]
    return offered
