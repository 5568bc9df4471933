"""The `niah` kind: one fact to find in a long text."""

from dataclasses import replace
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from pytest_longctx.core.digest import Dice
from pytest_longctx.core.grid import Case, Cell, Slot
from pytest_longctx.core.score import Reference
from pytest_longctx.core.tokenizer import Tokenizer
from pytest_longctx.haystack.assemble import Plant
from pytest_longctx.scoring.match import Match
from pytest_longctx.suite.item import Draw, Probe
from pytest_longctx.suite.mistakes import refuse
from pytest_longctx.tasks.compose import PaddedItem, reading_probe
from pytest_longctx.tasks.fields import Axis
from pytest_longctx.tasks.niah.numbers import Numbers
from pytest_longctx.tasks.niah.wording import (
    FORMS,
    Form,
    check_needle,
    check_question,
    fill,
    topical,
)

_TOKENS_PER_TOPICAL = 400
_OWN_NEEDLE_SHARED = (
    "With `share_haystack` the item's own needle takes turns with built-in ones of unrelated kinds."
)


class Niah(PaddedItem):
    """Find the value that belongs to a key, among filler, related sentences or decoys."""

    not_material: ClassVar[frozenset[str]] = PaddedItem.not_material | {"distractors"}
    can_share_haystack: ClassVar[bool] = True

    distractors: Axis[Literal["filler", "topical", "decoy"]] = ("filler",)
    """The tiers to test: filler, topical (the same subject) and decoy (a near-identical key)."""
    decoys: int = Field(default=4, ge=1, le=200)
    """How many decoys the decoy tier plants."""
    needle: str | None = None
    """Your own sentence, with {key} and {value} in it."""
    question: str | None = None
    """Your own question, with {key} in it."""

    @field_validator("needle")
    @classmethod
    def _check_needle(cls, needle: str | None) -> str | None:
        return None if needle is None else check_needle(needle)

    @field_validator("question")
    @classmethod
    def _check_question(cls, question: str | None) -> str | None:
        return None if question is None else check_question(question)

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if (self.needle is None) != (self.question is None):
            has, lacks = ("needle", "question") if self.needle else ("question", "needle")
            raise refuse(f"your own `{has}` needs a `{lacks}` to go with it", has)
        keyless = [name for name, text in self._forms()[0]._asdict().items() if "{key}" not in text]
        if len(keyless) == 1:
            raise refuse("has no {key}; the needle and the question must both name it", keyless[0])
        if keyless and self.distractors != ("filler",):
            raise refuse("has no {key}, which is all that tells it from a distractor", "needle")
        if self.share_haystack and len(self.depths) > (most := len(self._forms())):
            raise refuse(f"one haystack can hold {most} depths, not {len(self.depths)}", "depths")
        return self

    def variants(self) -> tuple[str, ...]:
        return self.distractors

    def material(self) -> dict[str, Any]:
        depths = {"depths": sorted(self.depths)} if self.share_haystack else {}
        return super().material() | depths

    def shared_prefix(self, slot: Slot, cell: Cell) -> str | None:
        if self._shares(cell):
            return f"{slot.suite}::{self.id}::{cell.length}-{cell.variant}-{slot.repeat}"
        return None

    def draw(self, cell: Cell, case: Case, repeat: int, tokenizer: Tokenizer) -> Draw:
        haystack = replace(cell, depth=None) if self._shares(cell) else cell
        return replace(super().draw(haystack, case, repeat, tokenizer), cell=cell)

    def probe(self, draw: Draw) -> Probe:
        cell, dice = draw.cell, draw.dice.fork("needles")
        shared = self._shares(cell)
        own_depth = 0.5 if cell.depth is None else cell.depth
        depths = sorted(self.depths) if shared else [own_depth]
        asked = depths.index(own_depth)
        numbers = Numbers(dice, self.own_padding(draw))
        forms = self._rotated_forms(draw, len(depths))
        facts = [(form, numbers.key(), numbers.value()) for form in forms]

        plants = [
            Plant(fill(form.needle, key, value), depth, anchored=True)
            for (form, key, value), depth in zip(facts, depths, strict=True)
        ]
        decoys = []
        for form, key, _ in facts:
            sentences, values = self._distractors(cell, form, key, numbers, dice, len(facts))
            plants += [Plant(sentence, dice.random()) for sentence in sentences]
            decoys.append(values)

        questions = [fill(form.question, key) for form, key, _ in facts]
        probe = reading_probe(
            self,
            draw,
            plants=plants,
            needles=[asked],
            question=questions[asked],
            reserve=max(map(draw.tokenizer.count, questions)) if shared else 0,
            reference=Reference(facts[asked][2], decoys=decoys[asked], question=questions[asked]),
            rule=(Match(),),
        )
        if shared and self.needle:
            return replace(probe, notes=(*probe.notes, _OWN_NEEDLE_SHARED))
        return probe

    def _shares(self, cell: Cell) -> bool:
        return self.share_haystack and cell.depth is not None and len(self.depths) > 1

    def _forms(self) -> list[Form]:
        first, *others = FORMS[self.language]
        return [Form(self.needle or first.needle, self.question or first.question), *others]

    def _rotated_forms(self, draw: Draw, count: int) -> list[Form]:
        """A form for each depth, moved on with every repeat so that no depth keeps the easiest."""
        forms = self._forms()[:count]
        if count == 1:
            return forms
        turn = (Dice(draw.cell.length, draw.cell.variant).below(count) + draw.repeat) % count
        return forms[turn:] + forms[:turn]

    def _distractors(
        self, cell: Cell, form: Form, key: str, numbers: Numbers, dice: Dice, needles: int
    ) -> tuple[list[str], tuple[str, ...]]:
        """The sentences that the cell's tier adds for one needle, and the values in them."""
        if cell.variant == "decoy":
            values = tuple(numbers.value() for _ in range(self.decoys))
            return [fill(form.needle, numbers.near(key), value) for value in values], values
        if cell.variant == "topical":
            count = min(max((cell.length or 0) // (_TOKENS_PER_TOPICAL * needles), 2), 16)
            sentences = dice.sample(topical(form.needle, self.language), count)
            return [fill(sentence, numbers.key()) for sentence in sentences], ()
        return [], ()
