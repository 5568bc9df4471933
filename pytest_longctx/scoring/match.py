"""The `match` scorer: the answer that a reply gives, in whatever words, is the reference."""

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


class Match(Scorer):
    """The reply gives the answer, in any words, and no rival to it."""

    def score(self, reply: Reply, reference: Reference) -> Score:
        answers = spellings(reference, "match")
        if len(reply.text) < _READ and normalize(reply.text) in map(normalize, answers):
            return scored(Outcome.CORRECT, reply.text, "the reply is the expected answer")
        return read_answer(reply, reference, answers)

    def ideal(self, reference: Reference) -> Reply:
        answers = spellings(reference, "match")
        if "/" in answers[0] or "-" in answers[0]:
            from pytest_longctx.scoring.values import require_unambiguous

            require_unambiguous(*answers)
        return Reply(answers[0])


def read_answer(
    reply: Reply, reference: Reference, answers: Sequence[str], tolerance: Decimal | None = None
) -> Score:
    """Score what a reply commits to, given the spellings that are right."""
    from pytest_longctx.scoring.candidates import candidates
    from pytest_longctx.scoring.claims import claims

    whole = tidy(reply.text)
    text = without_echo(whole, reference.question)
    if text != whole and normalize(whole.partition("\n")[0]) in map(normalize, answers):
        text = whole
    if not text:
        said = "repeats the prompt" if whole else "holds no text"
        return scored(Outcome.WRONG, "", f"the reply {said} and gives no answer")
    if len(text) > 2 * _READ:
        text = f"{text[:_READ].rpartition(' ')[0]}\n\n{text[-_READ:].partition(' ')[2]}"
    found = candidates(text, answers, reference.decoys, reference.question, tolerance)
    given = claims(text.lower(), found, tidy(reference.question).lower())
    roles = {each.role for each in given}
    values = list(dict.fromkeys(text[each.start : each.end] for each in given))
    extracted, expected = ", ".join(values), f"`{clip(answers[0])}`"
    if roles == {"right"}:
        return scored(Outcome.CORRECT, values[0], "the reply gives the expected answer")
    if "decoy" in roles:
        decoy = next(text[each.start : each.end] for each in given if each.role == "decoy")
        verb = "beside" if "right" in roles else "in place of"
        return scored(Outcome.DECOY, extracted, f"gives the decoy `{decoy}` {verb} {expected}")
    if "right" in roles:
        return scored(Outcome.WRONG, extracted, f"offers several values, not {expected} alone")
    if is_abstention(text):
        if is_abstention(answers[0]) and not given:
            return scored(Outcome.CORRECT, answer_line(text), "finds no answer, as expected")
        return scored(Outcome.ABSTAINED, "", "says that it does not have the answer")
    if given:
        return scored(Outcome.WRONG, extracted, f"gives `{clip(extracted)}`, not {expected}")
    named = any(each.role == "right" for each in found)
    reason = f"names {expected}, but not as its answer" if named else f"does not give {expected}"
    return scored(Outcome.WRONG, answer_line(text), reason)
