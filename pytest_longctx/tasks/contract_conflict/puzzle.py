"""The clauses that a generated item plants: the pair asked about, and pairs that are lawful."""

from dataclasses import dataclass

from pytest_longctx.core.digest import Dice
from pytest_longctx.tasks.contract_conflict.clauses import FACT_TYPES, Subject, draw_subjects
from pytest_longctx.tasks.contract_conflict.layout import Group
from pytest_longctx.tasks.contract_conflict.words import Genre


@dataclass(frozen=True, slots=True)
class Puzzle:
    groups: list[Group]
    """The pair at the cell's depth, then the decoys."""
    values: list[str]
    """What each clause of the first pair says."""


def far_apart(depth: float) -> tuple[float, float]:
    """A depth, and the one half the document away."""
    return depth, depth + 0.5 if depth <= 0.5 else depth - 0.5


def generated_puzzle(genre: Genre, variant: str, depth: float, padding: str, dice: Dice) -> Puzzle:
    """A pair that conflicts, agrees or is an amendment, on subjects that the padding lacks."""
    conflict = variant in FACT_TYPES
    while True:
        subject, look_alike = draw_subjects(genre, variant if conflict else None, 2, dice)
        others = [draw_subjects(genre, None, 1, dice)[0] for _ in range(2)]
        names = {str(each) for each in (subject, look_alike, *others)}
        if len(names) == 4 and not any(name in padding for name in names):
            break
    *spellings, (near_value, _) = subject.values(3, dice)
    texts, values = _pair(subject, "conflict" if conflict else variant, spellings, dice)
    groups = [Group(texts, far_apart(depth))]
    # Half of the conflicts come with an amendment, so that having one gives nothing away.
    relations = "amended" if conflict and dice.chance(0.5) else "clean", "clean"
    for other, relation in zip(others, relations, strict=True):
        lawful, _ = _pair(other, relation, other.values(2, dice), dice)
        groups.append(Group(lawful, far_apart(dice.random())))
    groups.append(Group(look_alike.statements([near_value], dice), [dice.random()]))
    return Puzzle(groups, values)


def _pair(
    subject: Subject, relation: str, spellings: list[tuple[str, str]], dice: Dice
) -> tuple[list[str], list[str]]:
    first, second = spellings[0], spellings[0 if relation == "clean" else 1]
    values = [dice.pick(first), dice.pick(second)]
    texts = subject.statements(values, dice)
    if relation == "amended":
        texts[1] = subject.amendment(values[1], dice)
    return texts, values
