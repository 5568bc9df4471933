"""The `match` scorer: the answer that a reply gives, in whatever words, is the reference."""

import string
from collections.abc import Sequence
from decimal import Decimal

from pytest_longctx.core.chat import Reply
from pytest_longctx.core.score import Outcome, Reference, Score
from pytest_longctx.scoring.base import Scorer, clip, scored, spellings
from pytest_longctx.scoring.text import (
    answer_line,
    is_abstention,
    normalize,
    tidy,
    without_echo,
)

_READ = 8_000
"""Characters read at each end of a longer reply."""
_WORD = string.ascii_letters + string.digits + ".,:-"


class Match(Scorer):
    """The reply gives the answer, in any words, and no rival to it."""

    def score(self, reply: Reply, reference: Reference) -> Score:
        if reference.answer in ([], (), "[]"):
            from pytest_longctx.scoring.lists import Set

            return Set().score(reply, reference)
        answers = spellings(reference, "match")
        if len(reply.text) < _READ and normalize(reply.text) in map(normalize, answers):
            return scored(Outcome.CORRECT, reply.text, "the reply is the expected answer")
        return read_answer(reply, reference, answers)

    def ideal(self, reference: Reference) -> Reply:
        answers = ("[]",) if reference.answer in ([], ()) else spellings(reference, "match")
        if "/" in answers[0] or "-" in answers[0]:
            from pytest_longctx.scoring.values import require_unambiguous

            require_unambiguous(*answers)
        return Reply(answers[0])


def read_answer(
    reply: Reply, reference: Reference, answers: Sequence[str], tolerance: Decimal | None = None
) -> Score:
    """Score what a reply commits to, given the spellings that are right."""
    from pytest_longctx.scoring.candidates import Search
    from pytest_longctx.scoring.claims import claims

    text, question = _own_words(reply.text, reference.question, answers), tidy(reference.question)
    if not text:
        said = "only repeats the prompt" if reply.text else "holds no text"
        return scored(Outcome.WRONG, "", f"the reply {said}")
    found = Search(text, question).candidates(answers, reference.decoys, tolerance)
    given = claims(text.lower(), found, question.lower())
    roles = {each.role: text[each.start : each.end] for each in reversed(given)}
    extracted = ", ".join(dict.fromkeys(text[each.start : each.end] for each in given))
    expected = f"`{clip(answers[0])}`"
    if set(roles) == {"right"}:
        return scored(Outcome.CORRECT, roles["right"], "the reply gives the expected answer")
    if "decoy" in roles:
        how = "beside" if "right" in roles else "in place of"
        reason = f"gives the decoy `{clip(roles['decoy'])}` {how} {expected}"
        return scored(Outcome.DECOY, extracted, reason)
    if "right" in roles:
        return scored(Outcome.WRONG, extracted, f"offers several values, not {expected} alone")
    if is_abstention(extracted or text):
        if is_abstention(answers[0]):
            return scored(Outcome.CORRECT, answer_line(text), "finds no answer, as expected")
        return scored(Outcome.ABSTAINED, "", "says that it does not have the answer")
    if given:
        return scored(Outcome.WRONG, extracted, _mismatch(extracted, expected))
    named = any(each.role == "right" for each in found)
    reason = f"names {expected}, but not as its answer" if named else f"does not give {expected}"
    return scored(Outcome.WRONG, answer_line(text), reason)


def _own_words(reply: str, question: str, answers: Sequence[str]) -> str:
    """The tidied reply without an echo of the prompt, or the middle of a very long one."""
    answers_first = normalize(reply[:_READ].partition("\n")[0]) in map(normalize, answers)
    text = tidy(reply) if answers_first else without_echo(reply, question)
    if len(text) <= 2 * _READ:
        return text
    # The cuts fall between words, so that they make no new value.
    head, tail = text[:_READ].rstrip(_WORD), text[-_READ:].lstrip(_WORD)
    return f"{head}\n…\n{tail}"


def _mismatch(given: str, expected: str) -> str:
    from pytest_longctx.scoring.values import is_ambiguous

    if is_ambiguous(given):
        return f"`{given}` can be read two ways; if it means {expected}, add it to `aliases`"
    return f"gives `{clip(given)}`, not {expected}"
