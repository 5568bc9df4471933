"""Where the files of a chain go."""

from pytest_longctx.core.errors import LongctxError
from pytest_longctx.core.units import format_tokens
from pytest_longctx.haystack.assemble import Plant
from pytest_longctx.suite.item import Draw
from pytest_longctx.tasks.call_chain.puzzle import File, Puzzle, places


def spread(puzzle: Puzzle, gap: int | None, room: int, draw: Draw) -> list[Plant]:
    """The definition at its depth, then its call site, and the rest wherever there is room."""
    count, dice = draw.tokenizer.count, draw.dice.fork("places")
    lead = definition_lead(puzzle, draw)
    starts = {puzzle.definition: (draw.cell.depth or 0) * room - lead}
    if gap:
        starts = _apart(puzzle, starts[puzzle.definition], lead, gap, room, draw)
    taken = [(start, start + count(file.text)) for file, start in starts.items()]
    plants = [Plant(file.text, _share(start, room), True) for file, start in starts.items()]
    free = _free_spans(taken, room)
    for file in filter(None, [puzzle.call_site, *puzzle.others]):
        if file not in starts:
            starts[file] = _settle(count(file.text), dice.below(room), free)
            plants.append(Plant(file.text, _share(starts[file], room)))
    for file, start in starts.items():
        if file.rival:
            near = start + dice.pick((-1, 1)) * dice.between(300, 900)
            at = _settle(count(file.rival), near, free)
            plants.append(Plant(file.rival, _share(at, room)))
    return plants


def _apart(
    puzzle: Puzzle, start: float, lead: int, gap: int, room: int, draw: Draw
) -> dict[File, float]:
    """Where both files start. The definition leaves its depth only if the gap needs that."""
    if puzzle.call_site is None:
        raise LongctxError(
            f"`gap` needs `{puzzle.function}` to be defined in one file under `code` and called "
            f"by `{puzzle.path[-2]}` in another"
        )
    own, other = (draw.tokenizer.count(each.text) for each in (puzzle.definition, puzzle.call_site))
    options = []
    for side in (-gap, gap):
        shift = lead + side - call_lead(puzzle, draw)
        low, high = max(0, -shift), min(room - own, room - other - shift)
        if low <= high and not -other < shift < own:
            options.append((min(max(start, low), high), shift))
    if not options:
        raise LongctxError(
            f"files of {own:,} and {other:,} tokens cannot be placed whole with a gap of "
            f"{format_tokens(gap)} in a length of {draw.cell.length}; change `gap` or `lengths`"
        )
    at, shift = min(options, key=lambda option: abs(option[0] - start))
    return {puzzle.definition: at, puzzle.call_site: at + shift}


def definition_lead(puzzle: Puzzle, draw: Draw) -> int:
    """The tokens of the defining file before the definition."""
    text = puzzle.definition.text
    return draw.tokenizer.count(text[: places(puzzle.function, text)[0]])


def call_lead(puzzle: Puzzle, draw: Draw) -> int:
    """The tokens of the calling file before the call."""
    text = puzzle.call_site.text if puzzle.call_site else ""
    return draw.tokenizer.count(text[: max(places(puzzle.function, text), default=0)])


def _free_spans(taken: list[tuple[float, float]], room: int) -> dict[tuple[float, float], float]:
    """The stretches between the fixed files, each with the tokens that it can still take."""
    edges = [0, *(min(max(edge, 0), room) for span in sorted(taken) for edge in span), room]
    return {(a, b): b - a for a, b in zip(edges[::2], edges[1::2], strict=True)}


def _settle(size: int, wish: float, free: dict[tuple[float, float], float]) -> float:
    """Where a file starts: as near its wish as it can without pushing a fixed one aside."""
    roomy = [span for span in free if free[span] >= size] or [max(free, key=free.__getitem__)]
    spots = {(a, b): max(min(wish, b - size), a + 1) for a, b in roomy}
    span = min(spots, key=lambda span: abs(spots[span] - wish))
    free[span] -= size
    return spots[span]


def _share(start: float, room: int) -> float:
    return min(max(start / room, 0), 1)
