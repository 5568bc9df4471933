"""Field types that several kinds share."""

from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BeforeValidator

from pytest_longctx.suite.fields import comma_list
from pytest_longctx.suite.mistakes import refuse

T = TypeVar("T")


def require_english(language: str, otherwise: str = "") -> None:
    """Refuse another language for generated material; `otherwise` is a second way out."""
    if language != "en":
        fix = f"write `en`, or give {otherwise}" if otherwise else "write `en`"
        raise refuse(f"this kind is generated in English only, not `{language}`; {fix}", "language")


def axis_values(value: Any) -> Any:
    return [each.lower() if isinstance(each, str) else each for each in comma_list(value)]


def _distinct(values: tuple[Any, ...]) -> tuple[Any, ...]:
    if not values:
        raise ValueError("the list is empty; give a value or remove the key")
    if len(set(values)) < len(values):
        raise ValueError(f"{max(values, key=values.count)} is listed twice; keep one")
    return values


Axis = Annotated[tuple[T, ...], BeforeValidator(axis_values), AfterValidator(_distinct)]
"""Different values, each of which gives cells of its own."""
