"""The `turn_recall` kind: in a long chat of similar requests, repeat the reply to the nth."""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Annotated, ClassVar

from pydantic import Field

from pytest_longctx.core.score import Reference
from pytest_longctx.haystack.assemble import top_up
from pytest_longctx.haystack.corpus import generated
from pytest_longctx.haystack.draft import Draft
from pytest_longctx.haystack.length import length_of
from pytest_longctx.suite.item import Draw, Probe
from pytest_longctx.tasks.chat_layout import Turn, exchange, lay_out_chat
from pytest_longctx.tasks.compose import finish_probe, system_messages, too_short
from pytest_longctx.tasks.composite.item import CompositeItem
from pytest_longctx.tasks.composite.scatter import ending, spread
from pytest_longctx.tasks.fields import Axis
from pytest_longctx.tasks.turn_recall import writing
from pytest_longctx.tasks.turn_recall.scorer import Recital

_GREETING = "I am going to ask you for some short pieces of writing."
_WELCOME = "Go ahead."
_ORDINALS = (
    *("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth"),
    *("ninth", "tenth", "eleventh", "twelfth", "thirteenth", "fourteenth", "fifteenth"),
    "sixteenth",
)


class TurnRecall(CompositeItem):
    """Repeat one of several replies to the same request, told apart only by their order."""

    metrics: ClassVar[tuple[str, ...]] = Recital.metrics

    copies: Axis[Annotated[int, Field(ge=2, le=len(_ORDINALS))]] = (4,)
    """How many times the chat holds the request that is asked about."""

    def knobs(self) -> Mapping[str, Sequence[str | int]]:
        return {"copies": self.copies}

    def probe(self, draw: Draw) -> Probe:
        dice, tokenizer, cell = draw.dice, draw.tokenizer, draw.cell
        form, subject = dice.pick(writing.FORMS), dice.pick(writing.SUBJECTS)
        repeated, copies = writing.request(form, subject), self.setting(cell)["copies"]
        pieces = [writing.piece(subject, dice.random()) for _ in range(copies)]
        nth = dice.below(copies)
        question = (
            f"Repeat, word for word, the {_ORDINALS[nth]} {form} about {subject} "
            f"that you wrote in this chat. {ending('its text')}"
        )
        system, asking = system_messages(self), {"role": "user", "content": question}
        planted = [Turn.of(exchange(repeated, each), tokenizer) for each in pieces]
        frame = length_of([*system, asking], (), tokenizer)
        used = frame + sum(turn.tokens for turn in planted)
        greeting, *padding = self._padding(draw, repeated, used)
        places = zip(planted, spread(copies, cell.depth, dice), strict=True)
        chat = lay_out_chat(padding, [(greeting, 0.0), *places])
        depth = chat.depths[1 + nth]
        return finish_probe(
            self,
            draw,
            messages=[*system, *chat.messages, asking],
            tokens=frame + chat.tokens,
            question=question,
            reference=Reference(pieces[nth], decoys=(*pieces[:nth], *pieces[nth + 1 :])),
            rule=[Recital(depth=None if cell.control else depth)],
            documents="\n".join(message["content"] for message in chat.messages),
            depths=[depth],
            needles=[pieces[nth]],
            answer_tokens=512 + 64 * copies,
        )

    def _padding(self, draw: Draw, repeated: str, used: int) -> list[Turn]:
        """A greeting that takes up the odd tokens, and then other requests up to the length."""
        tokenizer, length = draw.tokenizer, draw.cell.length
        greeting = Draft(tokenizer).add(_GREETING)
        turns: list[Turn] = []
        if length is not None:
            used += tokenizer.count(_WELCOME)
            if used + greeting.tokens > length:
                raise too_short(self, draw, used + greeting.tokens)
            turns = _other_requests(draw, repeated, length - used - greeting.tokens)
            used += sum(turn.tokens for turn in turns)
            top_up(greeting, self.language, length - used, draw.dice, slack=12)
        return [Turn.of(exchange(greeting.text, _WELCOME), tokenizer), *turns]


def _other_requests(draw: Draw, repeated: str, room: int) -> list[Turn]:
    """Whole turns in the same forms and on the same subjects, but never the repeated request."""
    dice, tokenizer = draw.dice.fork("padding"), draw.tokenizer
    requests = {
        subject: [
            request
            for form in writing.FORMS
            if (request := writing.request(form, subject)) != repeated
        ]
        for subject in writing.SUBJECTS
    }
    blocks = generated("turn_recall", writing.padding_piece, tokenizer).blocks(0)
    pieces = enumerate(each for b in blocks for each in zip(b.units, b.counts, strict=True))
    turns = []
    for number, (piece, count) in islice(pieces, dice.below(256), None):
        request = dice.pick(requests[writing.padding_subject(number)])
        tokens = tokenizer.count(request) + count
        if (room := room - tokens) < 0:
            break
        turns.append(Turn(exchange(request, piece), tokens))
    return turns
