"""The values in a reply that could be its answer: the reference, a decoy, or one of their sort."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Literal, NamedTuple

from pytest_longctx.scoring.amounts import UNITS, Amount
from pytest_longctx.scoring.dates import Date
from pytest_longctx.scoring.text import HAN, LIST_MARK, normalize, tidy
from pytest_longctx.scoring.values import Figure, Span, figure_of, figures, phrase_places

Role = Literal["right", "decoy", "rival"]

CODE = r"(?<![a-z\d])[a-z\d]++(?:[-_.:/][a-z\d]++)*+"
_YES = ("yes", "true", "是", "是的", "对")
_NO = ("no", "false", "否", "不是", "不对", "不")
_POLAR = (
    r"\b(?:yes|no|true|false)\b(?=$|[.,;:!)\"'/—–]| [-—–(]| (?:or|and|because|since|but)\b)"
    r"|(?:^|(?<=[ :\"。或是]))(?:是的|不是|不对|是|否|对|不)(?=$|[。,;!\"或])"
)
_CHOICE = r"(?<![\w'.-])(?:[B-HJ-Z]|[AI](?! (?!is\b|or\b|and\b)[a-z]))(?![\w'-])"
_NAME = r"[A-ZÀ-Þ][\w'-]{1,30}+(?: [A-ZÀ-Þ][\w'-]{0,30}+){0,5}"
_NOT_A_NAME = r"(?:the|sure|yes|no|ok|okay|certainly|hmm|well|answer|thanks|it|i|not|found)\b"
_COPULA = r"(?:\b(?:is|was|be|by)|[:是为]) ?\"?$"
_LOCATOR = (
    r"(?:\b(?:clause|section|article|paragraph|page|line|step|chapter|part|item|table|figure|note"
    r"|schedule|exhibit|appendix|document|passage|sentence|row|turn|option)s? #?|[§第\[] ?)$"
)
_YEAR_AFTER = r"\b(?:in|of|since|from|the|until|by|for|during|fy|year) $"
_NOUN = rf"[- ]([a-z]{{3,30}})|[个条份名位次项处页]([{HAN}]?)"
_NOT_A_NOUN = (
    "and|or|but|for|was|are|were|has|have|had|not|the|then|with|from|which|that|because|since|as"
    "|according|based|appears|seems|would|could|might|may|should|belongs|instead|maybe|perhaps|per"
)
_OR = r",? (?:or|or maybe|or possibly|or perhaps) | ?/ ?| ?或者?是? ?| ?还是 ?"
_ITEM = rf"[^\s,;.、。:()\"{HAN}]{{1,30}}(?: [^\s,;.、。:()\"]{{1,30}}){{0,2}}|[{HAN}]{{1,8}}"


class Candidate(NamedTuple):
    start: int
    end: int
    role: Role


def candidates(
    text: str,
    answers: Sequence[str],
    decoys: Sequence[str],
    question: str,
    tolerance: Decimal | None,
) -> list[Candidate]:
    """The possible answers in a tidied reply, in order. Of two that overlap, the longer stays."""
    asked = tidy(question)
    seen = figures(text) if any(map(figure_of, (*answers, *decoys))) else []
    right = [span for each in answers for span in _places(text, each, seen, asked)]
    if tolerance is not None and isinstance(amount := figure_of(answers[0]), Amount):
        right += [each[:2] for each in seen if amount.near(each.value, tolerance)]
    found = [Candidate(*span, "right") for span in right]
    found += [Candidate(*s, "decoy") for each in decoys for s in _places(text, each, seen, asked)]
    rivals = [Candidate(*span, "rival") for span in _rivals(text, answers[0], seen, right, asked)]
    kept: list[Candidate] = []
    for each in sorted(found, key=lambda each: (each.start, -each.end)):
        if not kept or each.start >= kept[-1].end:
            kept.append(each)
    taken = {position for each in kept for position in range(each.start, each.end)}
    kept += [each for each in rivals if taken.isdisjoint(range(each.start, each.end))]
    return sorted({each for each in kept if not _numbers_a_list(text, each)})


def _numbers_a_list(text: str, found: Candidate) -> bool:
    opens_line = text[max(0, found.start - 1) : found.start] in ("", "\n")
    rest = text[found.start : found.start + 8]
    # A reply may also open with its answer and a full stop: `45. That is in clause 9.`
    numbered = found.start > 0 or rest.startswith("1") and "\n2" in text
    return opens_line and numbered and re.match(rf"(?=\d){LIST_MARK}\S", rest) is not None


def _places(text: str, value: str, seen: Sequence[Figure], asked: str) -> list[Span]:
    word = normalize(value)
    if figure := figure_of(value):
        if isinstance(figure, Amount) and not figure.unit:
            figure = replace(figure, unit=_unit_asked(asked))
        versioned = re.search(r"\b(?:version|release|clause|section)\b|版本", asked.lower())
        return [
            each[:2]
            for each in seen
            if figure.accepts(each.value)
            and not (versioned and "." in word and not each.value.accepts(figure))
        ]
    if word in _YES + _NO:
        side = _YES if word in _YES else _NO
        return [m.span() for m in re.finditer(_POLAR, text.lower(), re.MULTILINE) if m[0] in side]
    if re.fullmatch("[a-z]", word):
        return [m.span() for m in re.finditer(_CHOICE, text) if m[0].lower() == word]
    return phrase_places(text, value)


def _unit_asked(question: str) -> str:
    found = re.search(
        r"how many ((?:business |working )?[a-z]+)|(?:多少|几)(个?.)", question.lower()
    )
    return UNITS.get(found[1] or found[2], "") if found else ""


def _rivals(
    text: str, answer: str, seen: Sequence[Figure], right: Sequence[Span], asked: str
) -> Iterator[Span]:
    """Other values of the answer's sort. What the question names is none, unless it is a choice."""
    figure, word, folded = figure_of(answer), normalize(answer), text.lower()
    if word in _YES + _NO:
        yield from (each.span() for each in re.finditer(_POLAR, folded, re.MULTILINE))
    elif re.fullmatch("[a-z]", word):
        yield from (each.span() for each in re.finditer(_CHOICE, text))
    elif figure:
        named = {_bare(each.value) for each in figures(asked)}
        named = set() if _bare(figure) in named else named
        others = [e for e in seen if type(e.value) is type(figure) and _bare(e.value) not in named]
        nouns = {_noun(folded, end) for _, end in right}
        for each in others:
            if isinstance(figure, Date) or not _aside(folded, each, figure, right, nouns, asked):
                yield each[:2]
    else:
        spans = [*_neighbours(text, right)]
        if re.fullmatch(CODE, word) and re.search(r"\d", word):
            spans += [m.span() for m in re.finditer(CODE, folded) if _alike(m[0], word)]
        elif answer[0].isupper():
            spans += _names(text, right[0][0] if right else len(text))
        named_words = "" if phrase_places(asked, answer) else asked.lower()
        yield from (span for span in spans if folded[slice(*span)] not in named_words)


def _bare(figure: Amount | Date) -> object:
    return figure.value if isinstance(figure, Amount) else figure


def _noun(text: str, end: int) -> str:
    found = re.match(_NOUN, text[end : end + 32])
    word = (found[1] or found[0]) if found else ""
    return "" if re.fullmatch(_NOT_A_NOUN, word) else word.removesuffix("s")


def _aside(
    text: str, found: Figure, expected: Amount, right: Sequence[Span], nouns: set[str], asked: str
) -> bool:
    """Whether a number plainly tells something else: a place, a year, a count of other things."""
    start, end, amount = found
    assert isinstance(amount, Amount)
    before, after = text[max(0, start - 24) : start], text[end : end + 24]
    if re.search(rf"(?:{_OR})$", before) or re.match(rf"{_OR}| to ", after):
        return False
    if re.search(_LOCATOR, before):
        return not re.search(_LOCATOR, f"{asked.lower()} ".replace("?", " "))
    if _is_year(amount) and not _is_year(expected):
        if amount.unit == "year" or re.search(_YEAR_AFTER, before):
            return True
    if amount.value <= 10 < expected.value / 2 and not re.search(r"\d", text[start:end]):
        return not amount.unit
    if amount.unit:
        wanted = expected.unit or _unit_asked(asked)
        beside = any(0 < start - last < 120 or 0 < first - end < 120 for first, last in right[:9])
        apart = bool(wanted) and not amount.fits(wanted)
        return (
            beside
            and apart
            and not re.match(r"[.。\n]", after)
            or (apart and bool(right) and right[0][0] < start)
        )
    noun = _noun(text, end)
    return bool(noun) and noun not in nouns and noun not in asked.lower() and bool(right)


def _is_year(amount: Amount) -> bool:
    return 1900 <= amount.value <= 2100 and amount.unit in ("", "year")


def _alike(token: str, code: str) -> bool:
    """Whether a token could be taken for the code: about as long, with digits and the same signs."""
    signs = [set(re.sub(r"[a-z\d]", "", each)) for each in (token, code)]
    close = abs(len(token) - len(code)) <= max(1, len(code) // 4)
    return close and signs[0] == signs[1] and re.search(r"\d", token) is not None


def _names(text: str, limit: int) -> Iterator[Span]:
    """Names that are put forward before the limit: alone in a sentence, or after `is`."""
    for found in re.finditer(_NAME, text[:limit]):
        start, end = found.span()
        before, after = text[max(0, start - 8) : start], text[end : end + 2]
        alone = re.search(rf"(?:^|\n|\. ){LIST_MARK}?$", before) and re.match(r"\.|\n|$", after)
        offered = alone or re.search(_COPULA, before)
        if offered and end < limit - 1 + (limit == len(text)) * 2:
            if not re.match(_NOT_A_NAME, found[0].lower()):
                yield start, end


def _neighbours(text: str, right: Sequence[Span]) -> Iterator[Span]:
    """What is offered beside a phrase: after `or`, or with it in a list."""
    for start, end in right[:20]:
        offset = max(0, start - 100)
        before, after = text[offset:start], text[end : end + 100]
        name = text[start].isupper()
        joint = rf"{_OR}| ?、 ?" + (r"|,? and (?=[A-Z]|$)" if name else "")
        if found := re.match(rf"(?:{joint})({_ITEM})", after):
            yield end + found.start(1), end + found.end(1)
        elif found := re.search(rf"([\w-]{{1,30}})(?:{joint})$", before):
            if " and " not in found[0] or found[1][0].isupper():
                yield offset + found.start(1), offset + found.end(1)
        else:
            left = re.search(rf"(?:^|[\n:] ?)((?:(?:{_ITEM})[,;] ){{0,8}})$", before)
            more = re.match(rf"(?:[,;] (?:{_ITEM})(?=[,;.\n]|$)){{0,8}}", after)
            if left and more and len(re.findall("[,;]", left[1] + more[0])) >= 2:
                yield (end + 2, end + more.end()) if more[0] else (start - len(left[1]), start - 2)
        lines = re.match(rf"\n{LIST_MARK}({_ITEM})$", after, re.MULTILINE)
        if lines and re.search(rf"(?:^|\n){LIST_MARK}$", before):
            yield end + lines.start(1), end + lines.end(1)
