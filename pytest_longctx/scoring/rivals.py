"""Values in a reply that compete with the answer, told from those that say something else."""

import re
from collections.abc import Iterator, Sequence

from pytest_longctx.scoring.amounts import Amount
from pytest_longctx.scoring.dates import Date
from pytest_longctx.scoring.text import CODE, HAN, LIST_MARK, OR, answer_marks, normalize
from pytest_longctx.scoring.topic import DIRECT, NEAR, Topic, clause, word_count
from pytest_longctx.scoring.values import Figure, Span, figures, magnitude, phrase_places

_NOUN = r"[- ]([a-z]{3,30})|[个条份名位次项处页]"
_NOT_A_NOUN = (
    "and|but|for|was|are|were|has|have|had|not|the|then|with|from|which|that|because|since"
    "|according|based|appears|seems|would|could|might|may|should|belongs|instead|maybe|perhaps|per"
)
_BEFORE_A_YEAR = r"\b(?:in|of|since|from|the|until|by|for|during|fy|year) $"
_OPENS = r"(?:^|\n|[.!] |\bit(?: is|'s) )$"
_OPERATOR = r" ?[+×÷*] ?| [-/x] "
_NAME = r"(?!(?:Mrs?|Ms|Dr|Probably)\b)[A-ZÀ-Þ][\w'-]{1,30}+(?: [A-ZÀ-Þ][\w'-]{0,30}+){0,5}"
# A lone capital that opens a sentence shows nothing, and a name after `the` is seldom the answer.
_PROPER = rf"(?:(?<=[a-z,] )(?<![Tt]he )|(?<!\w )(?<!\w)(?=\w+ ?[A-Z])){_NAME}"
_PREDICATE = rf"(?:(?<=\bis )|(?<=\bwas ))[a-z]+(?=[,;.])|(?<=[在于是为])[{HAN}]{{2,8}}(?=[,;。]|$)"
_IDENTIFIER = r"\b[a-z\d]++(?:_[a-z\d]++)++\b"
_CHATTER = (
    r"(?:the|sure|yes|no|ok|okay|certainly|hmm|well|so|answer|thanks|it|i|not|found|source|done"
    r"|explanation|note|in|based|from|as|here|clear|simple|correct|right|however|therefore|great"
    r"|understood|summary|conclusion|analysis|reasoning|result|response|[a-z]{5,}ly)\b"
)
_COPULA = r"(?:\b(?:is|was|be|by|[Pp]robably|likely)|[:是为]) ?\"?$"
_OWN_SUBJECT = rf" ?(?:the \w+ (?:is|was) |$)|[{HAN}]"
_THEN_A_REMARK = r"$|[.\n]| \(|, (?:having|not|although|though)\b| and [A-Z]\w+\."
_ITEM = rf"[^\s,;.、。:()\"{HAN}]{{1,30}}(?: [^\s,;.、。:()\"]{{1,30}}){{0,2}}|[{HAN}]{{1,8}}"


def of_figure(
    text: str, seen: Sequence[Figure], answer: Amount | Date, right: Sequence[Span], question: str
) -> Iterator[Span]:
    """Other dates or amounts. What the question names is no rival, unless it offers a choice."""
    named = {magnitude(each.value) for each in figures(question)}
    if magnitude(answer) in named:
        named.clear()
    hits = set(right)
    labels = {_label(text, each) for each in seen if each[:2] in hits}
    for each in seen:
        if type(each.value) is not type(answer) or magnitude(each.value) in named:
            continue
        if isinstance(answer, Amount):
            label = _label(text, each)
            unrelated = label and label not in (*labels, answer.unit, *_nouns(question))
            if _incidental(text, each, answer) or (unrelated and _aside(text, each, answer, right)):
                continue
        yield each[:2]


def of_phrase(text: str, answer: str, right: Sequence[Span], question: str) -> Iterator[Span]:
    """Codes of the answer's shape, names put forward before it, and whatever is listed with it."""
    word = normalize(answer)
    spans = [span for start, end in right[:20] for span in _beside(text, start, end)]
    if re.fullmatch(CODE, word) and _has_digit(word):
        spans += [each.span() for each in re.finditer(CODE, text.lower()) if _alike(each[0], word)]
    elif answer[0].isupper():
        spans += _names(text, right[0][0] if right else len(text))
        spans += _upstaging(text, _PROPER, right, question)
    elif re.fullmatch(_IDENTIFIER, word):
        spans += _upstaging(text, _IDENTIFIER, right, question)
    elif right and text[: right[0][0]].count('"') % 2:
        # The reply's own answer, before a quotation that has the right one.
        own = re.match(r"(?:[^.\n\"]{0,80} (?:is|was|are) )?([\w-]+)[.\n]", text)
        spans += [own.span(1)] if own else []
    elif right and re.match(_OWN_SUBJECT, clause(text.lower(), *right[0])[0]):
        spans += _upstaging(text, _PREDICATE, right, question)
        spans += [own.span(1)] if (own := re.match(r"([A-Z][a-z]+)\. ", text)) else []
    named = "" if phrase_places(question, answer) else question
    for start, end in spans:
        value = text[start:end].lower()
        asked = all(word[:5] in named.lower() for word in value.split()) and not _has_digit(value)
        if not re.match(_CHATTER, value) and not asked and value not in named.lower():
            yield start, end


def final_words(text: str, after: int) -> Span | None:
    """What follows a last `Answer:` that comes after every other candidate."""
    following = re.compile(r"[:\s]*+([^\n.。]{1,200})")
    for mark in reversed(answer_marks(text)):
        if found := following.match(text, mark.end()):
            announced = re.search(r"final|[:答]", mark[0])
            short = len(found[1].split()) <= 3 and not re.match(_CHATTER, found[1].lower())
            return found.span(1) if mark.start() >= after and (announced or short) else None
    return None


def noun_at(text: str, position: int) -> str:
    """What a number that ends at the position counts, in the singular."""
    found = re.match(_NOUN, text[position : position + 32])
    word = (found[1] or found[0]) if found else ""
    return "" if re.fullmatch(_NOT_A_NOUN, word) else word.removesuffix("s")


def _nouns(question: str) -> list[str]:
    return [each.removesuffix("s") for each in re.findall(r"[a-z]+|.", question.lower())]


def _label(text: str, found: Figure) -> str:
    return getattr(found.value, "unit", "") or noun_at(text, found.end)


def _sides(text: str, found: Figure) -> tuple[str, str]:
    return text[max(0, found.start - 24) : found.start], text[found.end : found.end + 24]


def _incidental(text: str, found: Figure, answer: Amount) -> bool:
    """Whether a number is a year, a term of a sum, or a small count or day in passing."""
    amount, (before, after) = found.value, _sides(text, found)
    assert isinstance(amount, Amount)
    if re.search(rf"(?:{OR})$", before) or re.match(rf"{OR}| to ", after):
        return False
    if _is_year(amount) and not _is_year(answer):
        return amount.unit == "year" or re.search(_BEFORE_A_YEAR, before) is not None
    summed = re.search(rf"\d(?:{_OPERATOR})$", before) or re.match(rf"(?:{_OPERATOR})\W?\d", after)
    if summed and "=" in text[found.end : found.end + 200].partition("\n")[0]:
        return True
    typed = text[found.start : found.end]
    small = not amount.unit and amount.value <= 10 and not _has_digit(typed)
    return (answer.value > 31 or bool(answer.unit)) and (
        small or re.fullmatch(r"\d\d?(?:st|nd|rd|th)", typed) is not None
    )


def _aside(text: str, found: Figure, answer: Amount, right: Sequence[Span]) -> bool:
    """Whether an amount of something else is said in passing, not in the answer's place."""
    amount, (before, after) = found.value, _sides(text, found)
    assert isinstance(amount, Amount)
    if not right or re.search(rf"(?:{OR})$", before) or re.match(OR, after):
        return False
    if found.start > right[0][0] or not re.search(r"[.!] |[。\n]", text[found.end : right[0][0]]):
        return True
    alike = not amount.unit and answer.value / 3 < amount.value < answer.value * 3
    return not alike and not re.search(_OPENS, before)


def _is_year(amount: Amount) -> bool:
    return 1900 <= amount.value <= 2100 and amount.unit in ("", "year")


def _alike(token: str, code: str) -> bool:
    """Whether a token could be taken for the code: as long, with digits and the same signs."""
    signs = [set(re.sub(r"[a-z\d]", "", each)) for each in (token, code)]
    close = abs(len(token) - len(code)) <= max(1, len(code) // 4)
    return close and signs[0] == signs[1] and _has_digit(token)


def _has_digit(text: str) -> bool:
    return any(sign.isdigit() for sign in text)


def _names(text: str, limit: int) -> Iterator[Span]:
    """Names before the limit that stand alone or follow `is`."""
    for found in re.finditer(_NAME, text):
        start, end = found.span()
        if end > limit:
            return
        before, after = text[max(0, start - 12) : start], text[end : end + 24]
        opens = re.search(rf"(?:^|\n|\. ){LIST_MARK}?$", before)
        alone = opens and re.match(_THEN_A_REMARK if start == 0 else r"$|[.\n]", after)
        if (alone or re.search(_COPULA, before)) and not re.match(r":| \d", after):
            yield start, end


def _upstaging(text: str, pattern: str, right: Sequence[Span], question: str) -> Iterator[Span]:
    """Names in a clause that takes up the question more than any clause with the answer does."""
    folded, topic = text.lower(), Topic(question)
    own = [" ".join(clause(folded, *span)) for span in right[:20]]
    direct = any(re.fullmatch(f" ?{DIRECT} ", clause(folded, *span)[0]) for span in right[:20])
    if not own or direct or any(word_count(each) <= 1 and ": " not in each for each in own):
        return
    best = max(map(topic.coverage, own))
    for found in re.finditer(pattern, text[: right[0][1] + NEAR]):
        words = " ".join(clause(folded, *found.span()))
        if topic.coverage(words) > best and not re.match(r" ?(?:according to|based on) ", words):
            yield found.span()


def _beside(text: str, start: int, end: int) -> Iterator[Span]:
    """What is offered beside a phrase: after `or`, or with it in a list."""
    offset = max(0, start - 100)
    before, after = text[offset:start], text[end : end + 100]
    joint = rf"{OR}| ?、 ?" + (r"|,? and (?=[A-Z]|$)" if text[start].isupper() else "")
    if re.search(r"\b(?:moved|migrated|switched|changed) from $", before):
        joint += "| to "
    if "_" in text[start:end]:
        joint += rf"|,? (?:and )?(?={_IDENTIFIER})"
    if found := re.match(rf"(?:{joint})({_ITEM})", after):
        yield end + found.start(1), end + found.end(1)
    found = re.search(rf"([\w-]{{1,30}})(?:{joint})$", before)
    if found and (" and " not in found[0] or found[1][0].isupper()):
        yield offset + found.start(1), offset + found.end(1)
    item = rf"(?![a-z])(?:{_ITEM})" if text[start].isupper() and start else rf"(?!an? )(?:{_ITEM})"
    left = re.search(rf"(?:^|\n|: )((?:{item}[,;] ){{0,8}})$", before)
    more = re.match(rf"(?:[,;] {item}(?=[,;.\n]|$)){{0,8}}", after)
    if left and more and len(re.findall("[,;]", left[1] + more[0])) >= 2:
        yield (end + 2, end + more.end()) if more[0] else (start - len(left[1]), start - 2)
    if mark := re.search(rf"(?:^|\n)({LIST_MARK})?\Z", before):
        below = re.match(rf"\n{LIST_MARK if mark[1] else ''}({_ITEM})(?<![!?])(?:\n|\Z)", after)
        if below:
            yield end + below.start(1), end + below.end(1)
