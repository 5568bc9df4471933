"""JSON Schemas that users supply. Nothing that one refers to is ever fetched."""

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BeforeValidator, ValidationInfo

from pytest_longctx.core.spec import Origin, typed
from pytest_longctx.scoring.base import clip

if TYPE_CHECKING:
    from jsonschema import ValidationError


def violations(data: Any, schema: dict[str, Any]) -> Iterator["ValidationError"]:
    from jsonschema import Draft202012Validator, FormatChecker
    from jsonschema.validators import validator_for
    from referencing import Registry

    # An empty registry retrieves nothing. Most other formats are checked only where optional
    # packages are installed, which would make scores differ between machines.
    cls = validator_for(schema, Draft202012Validator)
    validator = cls(schema, registry=Registry(), format_checker=FormatChecker(["date"]))
    return iter(validator.iter_errors(data))


def describe(violation: "ValidationError") -> str:
    return f"{violation.json_path}: {clip(violation.message, 160)}"


def _read(value: Any, info: ValidationInfo) -> Any:
    from jsonschema import Draft202012Validator, SchemaError
    from jsonschema.validators import validator_for
    from referencing import Registry
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    if isinstance(value, str):
        try:
            inline = value.lstrip().startswith("{")
            value = json.loads(value if inline else (Origin.of(info).folder / value).read_bytes())
        except OSError as error:
            raise ValueError(f"cannot read the schema file `{value}`: {error.strerror}") from None
        except ValueError as error:
            raise ValueError(f"the schema `{clip(str(value), 200)}` is not JSON: {error}") from None
    if not isinstance(schema := typed(value), dict):
        raise ValueError("expected a JSON Schema as a mapping, or the path of a .json file")
    try:
        validator_for(schema, Draft202012Validator).check_schema(schema)
    except SchemaError as error:
        raise ValueError(f"not a JSON Schema at {error.json_path}: {error.message}") from None
    for target in _references(schema):
        if not target.startswith("#"):
            raise ValueError(f"`$ref: {target}` is never fetched; copy that part under `$defs`")
        try:
            Registry().resolver_with_root(DRAFT202012.create_resource(schema)).lookup(target)
        except Unresolvable:
            raise ValueError(f"`$ref: {target}` points at nothing in the schema") from None
    return schema


def _references(data: Any) -> Iterator[str]:
    if isinstance(data, dict) and isinstance(data.get("$ref"), str):
        yield data["$ref"]
    if isinstance(data, dict | list):
        for each in data.values() if isinstance(data, dict) else data:
            yield from _references(each)


JsonSchema = Annotated[
    dict[str, Any], BeforeValidator(_read, json_schema_input_type=dict[str, Any] | str)
]
"""A schema written in place, or the path of its file."""
