"""The `longctx_grid` marker, which runs a test function once for each cell."""

from dataclasses import replace
from itertools import product

import pytest
from pydantic import ValidationError

from pytest_longctx.core.grid import Cell, CellKey
from pytest_longctx.core.spec import Spec
from pytest_longctx.plugin.project import relative_path
from pytest_longctx.suite.fields import Depths, Lengths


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
    if not isinstance(cell := callspec.params.get("longctx"), Cell):
        return Cell(variant=callspec.id)
    return replace(cell, variant=f"-{callspec.id}-".replace(f"-{cell.id}-", "-", 1)[1:-1])


def key_of(test: pytest.Function) -> CellKey:
    classes = [each.name for each in test.listchain() if isinstance(each, pytest.Class)]
    name = "::".join([*classes, test.originalname])
    return CellKey(relative_path(test.config, test.path), name, cell_of(test).id)
