"""Clauses that state facts: the pair asked about, and padding that agrees with itself."""

from dataclasses import dataclass

from pytest_longctx.core.digest import Dice
from pytest_longctx.tasks.contract_conflict import words
from pytest_longctx.tasks.contract_conflict.words import Genre

FACT_TYPES = ("date", "amount", "party")
_TOPICS = 10  # of each type, in every genre
_STRIDE = 48_271  # a prime, so that every number gives another subject


@dataclass(frozen=True, slots=True)
class Subject:
    """Something that has one true value, such as the set-up fee for one service."""

    genre: Genre
    type: str
    topic: int
    scope: str

    @property
    def name(self) -> str:
        if self.type == "amount":
            return self.genre.amounts[self.topic][0]
        return (self.genre.dates if self.type == "date" else self.genre.parties)[self.topic]

    def __str__(self) -> str:
        return f"{self.name} for {self.scope}"

    def values(self, count: int, dice: Dice) -> list[tuple[str, str]]:
        """Different values, each in two spellings."""
        if self.type == "party":
            firms = dice.sample(range(len(words.FIRMS)), count)
            endings = words.FIRM_ENDINGS
            return [(f"{words.FIRMS[n]} {endings[n % len(endings)]}",) * 2 for n in firms]
        if self.type == "amount":
            step = self.genre.amounts[self.topic][1] // 100
            sums = [step * n for n in dice.sample(range(100, 400), count)]
            return [(f"${each:,}", f"USD {each:,}") for each in sums]
        return [self._date(day) for day in dice.sample(range(4 * 28), count)]

    def _date(self, offset: int) -> tuple[str, str]:
        months, day = divmod(offset, 28)
        years, month = divmod(4 * self.topic + months, 12)
        name, year = words.MONTHS[month], self.genre.first_year + years
        return f"{day + 1} {name} {year}", f"{name} {day + 1}, {year}"

    def statements(self, values: list[str], dice: Dice) -> list[str]:
        """A clause for each value, no two worded alike."""
        frames = dice.sample(self.genre.statements[self.type], len(values))
        return [self._clause(*pair, dice) for pair in zip(frames, values, strict=True)]

    def amendment(self, value: str, dice: Dice) -> str:
        """A clause that replaces the one whose number is to fill `{number}`."""
        return self._clause(dice.pick(self.genre.amendments), value, dice)

    def _clause(self, frame: str, value: str, dice: Dice) -> str:
        return _clause(self.genre, frame.format(subject=self, value=value, number="{number}"), dice)


def draw_subjects(genre: Genre, fact_type: str | None, count: int, dice: Dice) -> list[Subject]:
    """One topic at one place, for different trades: subjects that are easily confused."""
    fact_type = fact_type or dice.pick(FACT_TYPES)
    topic, place = dice.below(_TOPICS), dice.pick(words.PLACES)
    scopes = (genre.scope.format(place=place, trade=t) for t in dice.sample(genre.trades, count))
    return [Subject(genre, fact_type, topic, scope) for scope in scopes]


def padding_clause(genre: Genre, index: int) -> str:
    """Three clauses in five state a fact, and some of them repeat one stated shortly before."""
    dice = Dice("clause", index)
    if dice.chance(0.4):
        return _duty(genre, index, dice)
    number = max(0, index - dice.between(1, 40)) if dice.chance(0.3) else index
    scope, topic = _scope(genre, number, len(FACT_TYPES) * _TOPICS)
    subject = Subject(genre, FACT_TYPES[topic // _TOPICS], topic % _TOPICS, scope)
    [spellings] = subject.values(1, Dice("value", number))
    return subject.statements([dice.pick(spellings)], dice)[0]


def remark(genre: Genre, index: int) -> str:
    """A sentence that states no fact, for the one clause of elastic length."""
    scope, duty = _scope(genre, -1 - index, len(genre.duties))
    return genre.duties[duty].format(scope=scope) + " "


def _duty(genre: Genre, index: int, dice: Dice) -> str:
    scope, duty = _scope(genre, index, len(genre.duties))
    return _clause(genre, genre.duties[duty].format(scope=scope), dice)


def _scope(genre: Genre, number: int, topics: int) -> tuple[str, int]:
    """A scope and a topic that no other number has."""
    combinations = topics * len(words.PLACES) * len(genre.trades)
    lap, rest = divmod(number, combinations)
    rest, topic = divmod(rest * _STRIDE % combinations, topics)
    place, trade = divmod(rest, len(genre.trades))
    site = f"{words.PLACES[place]} site {lap + 1}" if lap > 0 else words.PLACES[place]
    return genre.scope.format(place=site, trade=genre.trades[trade]), topic


def _clause(genre: Genre, sentence: str, dice: Dice) -> str:
    return " ".join([sentence, *dice.sample(genre.riders, dice.between(1, 2))])
