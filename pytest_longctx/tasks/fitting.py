"""The error for a length that is too short, with a length that is not."""

from dataclasses import replace
from itertools import islice, product

from pytest_longctx.core.errors import LongctxError
from pytest_longctx.suite.item import Draw, Item

_TRIALS = 100
"""The most cells and repeats in which a length is tried."""


class TooShort(LongctxError):
    def __init__(self, item: Item, draw: Draw, needed: int) -> None:
        super().__init__(
            f"item `{item.id}`: a length of {draw.cell.length} cannot hold its instructions, "
            "question and planted text, which are never cut; "
            f"the smallest length that fits is {needed}"
        )
        self.needed = needed


def too_short(item: Item, draw: Draw, needed: int) -> TooShort:
    """The error for a cell whose length cannot hold what must go in whole.

    Other draws and cases may need more than this one, so the advice is tried before it is given.
    """
    cells = [cell for cell in item.cells() if cell.length == draw.cell.length]
    repeats = range(_TRIALS if item.fresh else item.repeats or item.default_repeats())
    trials = [(cell, draw.case, n) for n, cell in islice(product(repeats, cells), _TRIALS)]
    trials += [(cell, case, 0) for cell in cells[:1] for case in item.cases()]
    tried = None
    while tried != needed:
        tried = needed
        for cell, case, repeat in trials:
            try:
                item.probe(item.draw(replace(cell, length=needed), case, repeat, draw.tokenizer))
            except TooShort as error:
                needed = error.needed
    return TooShort(item, draw, needed)
