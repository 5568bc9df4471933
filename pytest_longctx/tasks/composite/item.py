"""Items whose difficulty knobs are axes of the grid."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any, Self

from pydantic import model_validator

from pytest_longctx.core.grid import Cell
from pytest_longctx.suite.fields import Depths
from pytest_longctx.suite.item import Item
from pytest_longctx.tasks.fields import require_english

Setting = dict[str, Any]
"""One value for each knob."""


class CompositeItem(Item):
    """A generated task in English, with a variant for each setting of its knobs."""

    depths: Depths = ()
    """Gather the material around these depths. If left out, it is spread over the whole text."""

    @model_validator(mode="after")
    def _check_language(self) -> Self:
        require_english(self.language)
        return self

    @abstractmethod
    def knobs(self) -> Mapping[str, Sequence[str | int]]:
        """The values of each knob, under the name of its key."""

    def settings(self) -> list[Setting]:
        knobs = self.knobs()
        return [dict(zip(knobs, values, strict=True)) for values in product(*knobs.values())]

    def setting(self, cell: Cell) -> Setting:
        return next(each for each in self.settings() if _variant(each) == cell.variant)

    def variants(self) -> Sequence[str]:
        return list(dict.fromkeys(map(_variant, self.settings())))

    def material(self) -> dict[str, Any]:
        # The cell's id holds the knobs, so a further value leaves the other cells as they are.
        return {key: value for key, value in super().material().items() if key not in self.knobs()}


def _variant(setting: Setting) -> str:
    return "-".join(v if isinstance(v, str) else f"{knob}{v}" for knob, v in setting.items())
