"""The keys that apply to a whole suite: how the baseline gate decides, and limits."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, PlainValidator

from pytest_longctx.core.grid import Limit, SuitePlan
from pytest_longctx.core.spec import Share, Spec
from pytest_longctx.core.units import parse_share
from pytest_longctx.suite.fields import comma_list
from pytest_longctx.suite.mistakes import describe

_AMOUNT = r"(\d{1,12}(?:\.\d{1,12})?|\.\d{1,12}) ?"
_DEFAULTS = SuitePlan("", ())


def _limit(absolute: str | None, example: str) -> PlainValidator:
    """Read an amount that matches `absolute` (a share if None), a multiple, or one of each."""

    def amount(text: str) -> float | None:
        if absolute is None:
            return parse_share(text)
        return float(found[1]) if (found := re.fullmatch(absolute, text)) else None

    def read(value: Any) -> Limit:
        parts: dict[str, float] = {}
        for written in comma_list(value) or [""]:
            text = str(written).strip().lower()
            multiple = re.fullmatch(_AMOUNT + "[x×]", text)
            name = "relative" if multiple else "absolute"
            number = float(multiple[1]) if multiple else amount(text)
            if number is None or name in parts:
                raise ValueError(
                    f"found {describe(written)}; write {example}, a multiple of the baseline "
                    f"such as 1.5x, or both as [{example}, 1.5x]"
                )
            parts[name] = number
        return Limit(**parts)

    return PlainValidator(read, json_schema_input_type=str | list[str])


class Limits(Spec):
    cost_usd: Annotated[Limit | None, _limit(rf"\$?{_AMOUNT}(?:usd)?", "5")] = None
    """The most that the suite may cost: 5, 1.5x the baseline's cost, or [5, 1.5x]."""
    first_token_seconds: Annotated[Limit | None, _limit(f"{_AMOUNT}s?", "5")] = None
    """The longest time to first token: 5, 1.5x the baseline's, or [5, 1.5x]."""
    truncation_rate: Annotated[Limit | None, _limit(None, "2%")] = None
    """The share of replies that the output limit may cut: 2%, 1.5x, or [2%, 1.5x]."""


class BaselineRules(Spec):
    false_alarm_rate: Annotated[float, Field(gt=0, le=0.5), BeforeValidator(parse_share)] = (
        _DEFAULTS.false_alarm_rate
    )
    """How often an unchanged model may fail the gate by chance."""
    tolerance: Annotated[Share, Field(lt=1)] = _DEFAULTS.tolerance
    """A drop in accuracy that the team accepts, such as 5%."""


class Policy(Spec):
    baseline: BaselineRules = Field(default_factory=BaselineRules.model_construct)
    """How the baseline gate decides."""
    limits: Limits = Field(default_factory=Limits.model_construct)
    """Ceilings on cost, latency and truncation, each of which is a test."""
