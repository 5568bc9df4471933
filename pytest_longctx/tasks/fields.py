"""Field types that several kinds share."""

from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BeforeValidator

from pytest_longctx.suite.fields import Language, comma_list

T = TypeVar("T")


def _english(language: str) -> str:
    if language != "en":
        raise ValueError(f"this kind is written in English only, not `{language}`; write `en`")
    return language


def axis_values(value: Any) -> Any:
    return [each.lower() if isinstance(each, str) else each for each in comma_list(value)]


def _distinct(values: tuple[Any, ...]) -> tuple[Any, ...]:
    if not values:
        raise ValueError("the list is empty; give a value or remove the key")
    if len(set(values)) < len(values):
        raise ValueError(f"{max(values, key=values.count)} is listed twice; keep one")
    return values


English = Annotated[Language, AfterValidator(_english)]
Axis = Annotated[tuple[T, ...], BeforeValidator(axis_values), AfterValidator(_distinct)]
"""Different values, each of which gives cells of its own."""
