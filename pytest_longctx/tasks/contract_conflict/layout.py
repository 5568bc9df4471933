"""Clauses planted in a numbered document, as if they had always been there."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from string import ascii_uppercase

from pytest_longctx.core.tokenizer import Tokenizer
from pytest_longctx.haystack.draft import Draft
from pytest_longctx.tasks.chat_layout import nearest
from pytest_longctx.tasks.contract_conflict.padding import Paragraph, label_of


@dataclass(frozen=True, slots=True)
class Group:
    """Clauses that keep their order. In a later one, `{number}` is the number of the first."""

    texts: Sequence[str]
    depths: Sequence[float]


@dataclass(frozen=True, slots=True)
class Placed:
    number: str
    text: str
    start: int
    """In tokens."""


@dataclass
class Layout:
    draft: Draft
    groups: list[list[Placed]]
    starts: dict[int, int] = field(default_factory=dict)
    """Where each paragraph that had to be kept starts."""


def lay_out(
    paragraphs: Sequence[Paragraph],
    count: int,
    kept: Collection[int],
    groups: Sequence[Group],
    tokenizer: Tokenizer,
) -> Layout:
    """The first `count` paragraphs and those `kept`, with the groups at their depths.

    A planted clause takes the place and the number of a generated one. In the team's own text it
    is put between two clauses and numbered as lawyers do it: 4.2A follows 4.2.
    """
    indexes = [*range(count), *sorted(index for index in kept if index >= count)]
    parts = [paragraphs[index] for index in indexes]
    held = {at: index for at, index in enumerate(indexes) if index in kept}
    inside = {at for at in held if at - 1 in held and parts[at - 1].own == parts[at].own}
    slots = _slots(parts, groups, inside)
    planted: dict[int, list[tuple[int, str]]] = {}
    for which, (group, chosen) in enumerate(zip(groups, slots, strict=True)):
        for text, slot in zip(group.texts, chosen, strict=True):
            planted.setdefault(slot, []).append((which, text))

    layout = Layout(Draft(tokenizer), [[] for _ in groups])
    draft, numbers = layout.draft, {each.own for each in paragraphs}
    for start, end in pairwise([*sorted({0, *planted, *held}), len(parts)]):
        inserted = _is_own(parts, start)
        for which, text in planted.get(start, ()):
            if inserted:
                before = (parts[start - 1].own if start else "") or "1"
                options = (before.rstrip(ascii_uppercase) + each for each in ascii_uppercase)
                number = next(each for each in options if each not in numbers)
                numbers.add(number)
                label = "\n" * bool(draft.size and not draft.tail.endswith("\n")) + f"{number} "
            else:
                label = label_of(parts[start])
                number = label.split()[-1]
            placed = layout.groups[which]
            text = text.replace("{number}", placed[0].number) if placed else text
            placed.append(Placed(number, f"{number} {text}", draft.tokens))
            draft.add(f"{label}{text}\n\n")
        if start in held:
            layout.starts[held[start]] = draft.tokens
        run = parts[start + (start in planted and not inserted) : end]
        tokens = sum(each.tokens + each.seam for each in run) - (run[0].seam if run else 0)
        draft.add(
            "".join(each.text for each in run), tokens if all(p.adds_up for p in run) else None
        )
    return layout


def _is_own(parts: Sequence[Paragraph], slot: int) -> bool:
    """Whether the place before this paragraph is in the team's text, or at its end."""
    return parts[min(slot, len(parts) - 1)].own is not None


def _slots(
    parts: Sequence[Paragraph], groups: Sequence[Group], barred: set[int]
) -> list[list[int]]:
    """The paragraph at which each clause goes; where they compete, earlier groups choose first."""
    starts = list(accumulate((each.tokens + each.seam for each in parts), initial=0))
    total = starts[-1]
    places = len(parts) + _is_own(parts, len(parts))
    taken, slots = set(barred), []
    for group in groups:
        chosen = []
        for depth in group.depths:
            best = nearest(starts, depth * total)
            reach = len(taken) + 1
            near = range(max(best - reach, 0), min(best + reach + 1, places))
            slot = min(set(near) - taken, key=lambda at: (abs(starts[at] - depth * total), at))
            if not _is_own(parts, slot):
                taken.add(slot)
            chosen.append(slot)
        slots.append(sorted(chosen))
    return slots
