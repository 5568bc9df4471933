"""The `longctx_grid` marker, which runs a test function once for each cell."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import pytest
from pydantic import ValidationError

from pytest_longctx.core.grid import Cell
from pytest_longctx.core.spec import Spec
from pytest_longctx.suite.fields import Depths, Lengths

GRID = pytest.StashKey[tuple[Cell, ...]]()
"""On a test: the cells of all tests made from its function, selected or not."""


class _Grid(Spec):
    lengths: Lengths
    depths: Depths = (0.5,)


def _marked_cells(marker: pytest.Mark) -> list[Cell]:
    try:
        given = dict(zip(_Grid.model_fields, marker.args, strict=False)) | dict(marker.kwargs)
        grid = _Grid.model_validate(given)
    except ValidationError as error:
        mistakes = (f"{each['loc'][0]}: {each['msg']}" for each in error.errors())
        pytest.fail(f"longctx_grid: {'; '.join(mistakes)}", pytrace=False)
    return [Cell(*point) for point in product(grid.lengths, grid.depths)]


def parametrize(metafunc: pytest.Metafunc, marker: pytest.Mark) -> None:
    if "longctx" not in metafunc.fixturenames:
        pytest.fail("a test marked longctx_grid must take the `longctx` fixture", pytrace=False)
    cells = _marked_cells(marker)
    metafunc.parametrize("longctx", cells, ids=[cell.id for cell in cells], indirect=True)


def cell_of(test: pytest.Item) -> Cell:
    """A test function's other parameters are its variant."""
    if not (callspec := getattr(test, "callspec", None)):
        return Cell()
    cell: Cell = callspec.params.get("longctx") or Cell()
    return replace(cell, variant=callspec.id.replace(cell.id, "", 1).strip("-"))


def note_grids(tests: Sequence[pytest.Item]) -> None:
    """Call this before any test is deselected."""
    functions: dict[object, list[pytest.Item]] = {}
    for test in tests:
        if isinstance(test, pytest.Function) and "longctx" in test.fixturenames:
            functions.setdefault((test.parent, test.originalname), []).append(test)
    for siblings in functions.values():
        grid = tuple(map(cell_of, siblings))
        for test in siblings:
            test.stash[GRID] = grid
