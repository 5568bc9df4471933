"""The keys that every item has, and the interface of a kind."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, ClassVar

from pytest_longctx.core.chat import Request
from pytest_longctx.core.digest import Dice, digest
from pytest_longctx.core.grid import Case, Cell, ItemPlan, Slot, Thresholds
from pytest_longctx.core.score import Reference
from pytest_longctx.core.spec import Many, Share, Spec, Tokens
from pytest_longctx.core.tokenizer import Tokenizer
from pytest_longctx.scoring.base import Scorer


@dataclass(frozen=True, slots=True)
class Draw:
    """All that a prompt may depend on, beside its item."""

    cell: Cell
    case: Case
    repeat: int
    tokenizer: Tokenizer
    dice: Dice


@dataclass(frozen=True, slots=True)
class Probe:
    """One prompt, and how to grade the reply."""

    request: Request
    reference: Reference
    rule: Sequence[Scorer]
    """All must pass."""
    depths: tuple[float, ...] = ()
    """Where the needles really are."""
    needles: tuple[str, ...] = ()
    """The passages that hold the answer, exactly as the prompt has them."""
    excerpt: str = ""
    """A few hundred characters around the first needle."""
    notes: tuple[str, ...] = ()


class Item(Spec):
    """One entry of a suite. A kind is a subclass: its fields are its keys in YAML."""

    revision: ClassVar[int] = 1
    """Raised whenever a kind's prompts or scoring change, which makes baselines stale."""
    metrics: ClassVar[tuple[str, ...]] = ()
    """The names that `thresholds` may hold beside the common ones."""
    not_material: ClassVar[frozenset[str]] = frozenset(
        {"id", "lengths", "depths", "control", "repeats", "max_repeats", "thresholds", "marks"}
        | {"critical", "tokenizer", "system", "max_output_tokens"}
    )
    """Fields whose change leaves existing cases as they are: grid axes, setup and policy."""

    id: str
    kind: str
    lengths: Many[Tokens] = ()
    depths: Many[Share] = (0.0, 0.25, 0.5, 0.75, 1.0)
    control: bool = False
    repeats: int | None = None
    max_repeats: int | None = None
    seed: int = 0
    tokenizer: str | None = None
    language: str = "en"
    system: str | None = None
    max_output_tokens: Tokens | None = None
    share_haystack: bool = False
    critical: bool = False
    marks: Many[str] = ()
    thresholds: Thresholds = Thresholds()

    @abstractmethod
    def probe(self, draw: Draw) -> Probe:
        """Build one prompt, taking all randomness from `draw.dice`."""

    @property
    def fresh(self) -> bool:
        """Whether each repeat is a new instance, not an authored question asked again."""
        return True

    def default_repeats(self) -> int:
        """One where repeats would be identical."""
        return 3

    def variants(self) -> Sequence[str]:
        return ("",)

    def cells(self) -> list[Cell]:
        """The grid, without building any prompt."""
        grid = product(self.lengths or [None], self.depths or [None], self.variants())
        controls = [Cell(variant=each, control=True) for each in self.variants() if self.control]
        return controls + [Cell(*point) for point in grid]

    def cases(self) -> Sequence[Case]:
        return (Case(),)

    def material(self) -> dict[str, Any]:
        """What all cases share, as JSON. Files stand in it by their content."""
        return self.model_dump(mode="json", exclude=set(self.not_material), exclude_defaults=True)

    def setup(self) -> dict[str, str]:
        """What is under test beside the model, by a name that reports can show."""
        setup = {"system prompt": self.system and digest(self.system)}
        setup["max_output_tokens"] = self.max_output_tokens and str(self.max_output_tokens) or None
        return {name: value for name, value in setup.items() if value}

    def judged(self) -> int:
        """How many requests to the judge each sample takes."""
        return 0

    def shared_prefix(self, slot: Slot, cell: Cell) -> str | None:
        """A key that is equal for prompts that begin with the same long text."""
        return None

    def draw(self, cell: Cell, case: Case, repeat: int, tokenizer: Tokenizer) -> Draw:
        dice = Dice(self.seed, self.id, cell.id, case.id, repeat)
        return Draw(cell, case, repeat, tokenizer, dice)

    def plan(self, suite: str, tokenizer: str, judge: str | None = None) -> ItemPlan:
        graded_by = judge if self.judged() else None
        return ItemPlan(
            suite=suite,
            id=self.id,
            kind=self.kind,
            tokenizer=tokenizer,
            cells=tuple(self.cells()),
            material=digest(self.revision, self.material(), tokenizer, graded_by),
            cases=tuple(self.cases()),
            repeats=self.repeats or self.default_repeats(),
            max_repeats=self.max_repeats,
            fresh=self.fresh,
            critical=self.critical,
            share_haystack=self.share_haystack,
            thresholds=self.thresholds,
            setup=self.setup(),
        )
