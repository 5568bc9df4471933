"""The `latent` kind: the question and its needle are linked only by everyday knowledge."""

from collections.abc import Mapping, Sequence
from typing import Annotated

from pydantic import Field

from pytest_longctx.core.score import Reference
from pytest_longctx.haystack.assemble import Plant
from pytest_longctx.scoring.match import Match
from pytest_longctx.suite.fields import Depths
from pytest_longctx.suite.item import Draw, Probe
from pytest_longctx.tasks.compose import reading_probe
from pytest_longctx.tasks.composite.item import CompositeItem
from pytest_longctx.tasks.composite.scatter import ending, spread
from pytest_longctx.tasks.fields import Axis
from pytest_longctx.tasks.latent.links import NAMES, TOPICS


class Latent(CompositeItem):
    """Name the person whom a question describes in none of the text's words.

    The padding is always the built-in prose: other text could hold a second answer.
    """

    depths: Depths = (0.1, 0.5, 0.9)
    """Where the sentence about the right person starts."""
    people: Axis[Annotated[int, Field(ge=2, le=12)]] = (6,)
    """How many people have a fact on the question's topic."""
    lures: Axis[Annotated[int, Field(ge=0, le=3)]] = (1,)
    """How many more are described in the question's own words, and ruled out by them."""

    def knobs(self) -> Mapping[str, Sequence[str | int]]:
        return {"people": self.people, "lures": self.lures}

    def probe(self, draw: Draw) -> Probe:
        dice, setting = draw.dice, self.setting(draw.cell)
        topic = dice.pick(TOPICS)
        subjects = dice.sample(list(topic.clues), setting["people"])
        patterns = [
            dice.pick(topic.facts).replace("{clue}", dice.pick(topic.clues[subject]))
            for subject in subjects
        ]
        patterns += dice.sample(topic.lures, setting["lures"])
        names = dice.sample(NAMES, len(patterns))
        depth = dice.random() if draw.cell.depth is None else draw.cell.depth
        depths = [depth, *dice.shuffled(spread(len(names) - 1, None, dice))]
        question = topic.question.format(subject=subjects[0])
        return reading_probe(
            self,
            draw,
            plants=[
                Plant(pattern.format(name=name, subject=subjects[0]), at)
                for pattern, name, at in zip(patterns, names, depths, strict=True)
            ],
            needles=[0],
            instruction="Read the text, then answer the question from it and common knowledge.",
            question=f"{question} {ending('a single name')}",
            reference=Reference(names[0], decoys=tuple(reversed(names[1:]))),
            rule=[Match()],
            answer_tokens=512,
        )
