"""What a reply commits to, among all the values that it asserts.

One sentence decides: the last that is marked as the answer or as a correction; else one that tells
of an amendment; else a value on a line of its own; else a conclusion; else the first. Values
offered along with it are claimed too.
"""

import re
from collections.abc import Sequence

from pytest_longctx.scoring.candidates import Candidate
from pytest_longctx.scoring.sentences import Sentence, sentences
from pytest_longctx.scoring.text import LIST_MARK, answer_marks, is_abstention
from pytest_longctx.scoring.topic import DIRECT, Topic, word_count

_CORRECTION = (
    r"\b(?:actually,|(?:wait|correction|i mean|on second thought|no, sorry)[,:.! ])"
    r"|\bthe (?:right|correct|actual|real) [a-z]+ is\b(?! not\b)|更正|等等,|不对,"
)
_CHANGED_TO = (
    r"\b(?:amend|shorten|extend|reduc|increas|rais|lower|chang|revis|cut)\w* (?:\w+ ){0,3}to $"
)
_AMENDMENT = r"\b(?:amendment|amended|addendum|later|subsequently|since)\b|\bwas\b.*, but "
_NOT_IN_FORCE = r"\b(?:may|can|could|would|will|if|unless|not|never|propos\w+|draft|reject\w+)\b"
_THE_PAST = r"\b(?:was|were|did|original\w*|initial\w*|before|earlier|previous\w*|first|clause)\b"
_LABELLED = r"(?:\| |- )?[^:|]{1,40}(?::| \|) $"
_CONCLUSION = (
    r"^(?:so|therefore|thus|hence|in conclusion|in short|in total|that means|the correct)\b"
    r"|所以|因此|综上"
)
_HEDGE = (
    r"^\W*(?:or|alternatively|maybe|perhaps|possibly)\b|\b(?:could|might|may) (?:also |well )?be\b"
    r"(?! [a-z]+ed\b)"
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
    deciding = _marked(stated) or _amended(stated, question) or _unmarked(stated, text, topic)
    return [*_to_the_point(deciding, topic), *_offered_with(deciding, stated)] if deciding else []


def _marked(stated: Sequence[Sentence]) -> Sentence | None:
    for each in reversed(stated):
        own = each.text[: each.claims[-1].start - each.start]
        if ends := _mark_ends(own):
            each.claims = [found for found in each.claims if found.start >= each.start + ends[-1]]
        if ends or _mark_ends(each.lead_in):
            return each
    return None


def _mark_ends(text: str) -> list[int]:
    marks = (*answer_marks(text), *re.finditer(_CORRECTION, text))
    # A mark in a quotation is the material's, not the reply's.
    return sorted(mark.end() for mark in marks if text.count('"', 0, mark.start()) % 2 == 0)


def _amended(stated: Sequence[Sentence], question: str) -> Sentence | None:
    """The sentence that says what the first value was changed to, with the new value alone."""
    if re.search(_THE_PAST, question):
        return None
    for each in stated[:2]:
        text = each.text[:_REACH]
        new = [found for found in each.claims if re.search(_CHANGED_TO, each.before(found))]
        refers_back = each is stated[0] or re.search(r"\b(?:this|that|it) (?:to|was|has)\b", text)
        in_force = re.search(_AMENDMENT, text) and not re.search(_NOT_IN_FORCE, text)
        if new and refers_back and in_force:
            each.claims = [found for found in each.claims if found >= new[-1]]
            return each
    return None


def _unmarked(stated: Sequence[Sentence], text: str, topic: Topic) -> Sentence | None:
    first, last = stated[0], stated[-1]
    # Of the rows of a table or a labelled list, the one whose label was asked for.
    labels = [(each, each.before(each.claims[0])) for each in stated]
    rows = [(each, topic.coverage(label)) for each, label in labels if re.match(_LABELLED, label)]
    if rows and rows[0] == (first, 0) and (best := max(rows, key=lambda row: row[1]))[1]:
        return best[0]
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
        bar = 2 / 3 if topic.coverage(first.text) else 0.49
        fuller = (
            e for e in stated if topic.coverage(e.text) > bar and not re.search(_REMARK, e.text)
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
    if re.match(rf" ?{DIRECT}", sentence.clause(value)[0]):
        return False
    parts = re.split(r"; |, (?:but|though|although) ", sentence.text)[:9]
    return len(parts) > 1 and any(
        is_abstention(each) and topic.coverage(each) > own for each in parts
    )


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
    labelled = re.match(_LABELLED, frame)
    reached = deciding.end
    for each in stated:
        if each.start <= deciding.start:
            continue
        alone = each.bare and ": " not in each.text
        another_row = labelled and re.match(_LABELLED, each.frame(each.claims[0]))
        listed = not another_row and (alone or (listing and re.match(LIST_MARK, each.text)))
        if each.start == reached and (listed or re.search(_HEDGE, each.text)):
            offered += each.claims
            reached = each.end
        elif len(frame) > 5:
            offered += [found for found in each.claims if each.frame(found) == frame]
    return offered
