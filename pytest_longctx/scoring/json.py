"""The `json` scorer: the reply is strict JSON with the expected fields."""

import json
from functools import reduce
from itertools import islice
from operator import getitem
from typing import Any

from pydantic import Field

from pytest_longctx.core.chat import Reply
from pytest_longctx.core.errors import LongctxError
from pytest_longctx.core.score import Reference
from pytest_longctx.core.spec import Plain, typed
from pytest_longctx.scoring.base import clip
from pytest_longctx.scoring.records import check_values
from pytest_longctx.scoring.schema import JsonSchema, describe, violations
from pytest_longctx.scoring.structured import FormatError, Structured, strict_json


class Json(Structured):
    """The reply is JSON and nothing else, fits the schema, and has the answer's fields."""

    json_schema: JsonSchema | None = Field(None, alias="schema")
    """A JSON Schema that the reply must fit, or the path of its file."""

    def expected(self, reference: Reference) -> Any:
        answer = reference.answer
        if answer is None and self.json_schema is None:
            raise LongctxError("`json` has nothing to go by; give an `answer` or a `schema`")
        if isinstance(answer, str) and answer.lstrip().startswith(("{", "[")):
            try:
                return strict_json(answer)
            except FormatError as error:
                raise LongctxError(f"the answer `{clip(answer)}` {error}") from None
        return answer

    def parse(self, text: str, expected: Any) -> Any:
        data = strict_json(text)
        if isinstance(expected, dict) and not isinstance(data, dict):
            raise FormatError("is JSON, but not an object")
        if isinstance(expected, list | tuple) and not isinstance(data, list):
            raise FormatError("is JSON, but not an array")
        for each in violations(data, self.json_schema) if self.json_schema else ():
            # An expected field that is left out counts as missing, not as a format error.
            if each.validator != "required" or expected is None:
                raise FormatError(f"breaks the schema at {describe(each)}")
        return data

    def ideal(self, reference: Reference) -> Reply:
        expected = self.expected(reference)
        if expected is None and self.json_schema:
            if not self.json_schema.get("examples"):
                raise LongctxError("give an `answer`, or one that fits in the schema's `examples`")
            expected = self.json_schema["examples"][0]
        check_values(expected)
        self.check_key(expected)
        data = typed(expected)
        if self.json_schema:
            # An unquoted 12345 in YAML is text where the schema wants text.
            for each in list(violations(data, self.json_schema)):
                path = list(each.absolute_path)
                if path and isinstance(typed_as := reduce(getitem, path, expected), Plain):
                    reduce(getitem, path[:-1], data)[path[-1]] = str(typed_as)
            for each in islice(violations(data, self.json_schema), 1):
                raise LongctxError(f"the answer breaks its own schema at {describe(each)}")
        return Reply(json.dumps(data, ensure_ascii=False))
