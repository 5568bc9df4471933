"""The form that an extraction must take: its schema, its wording in the prompt, and its scorer."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from pytest_longctx.core.spec import typed
from pytest_longctx.scoring.json import Json
from pytest_longctx.scoring.structured import Structured
from pytest_longctx.scoring.table import Table

Format = Literal["json", "markdown", "csv"]
Record = dict[str, Any]
Schema = dict[str, Any]

_WORDING = {
    "en": {
        "json": "Reply with one JSON object that fits this JSON Schema, and nothing else:",
        "markdown": "Reply with one Markdown table and nothing else: a header row, then a row for "
        "each record. Leave a cell empty if the text gives no value. The columns are:",
        "csv": "Reply with CSV and nothing else: a header row, then a row for each record. Quote "
        "a value that has a comma, and leave a cell empty if the text gives no value. The "
        "columns are:",
        "fenced": "You may put the reply in one code fence.",
        "bare": "Do not put the reply in a code fence.",
    },
    "zh": {
        "json": "只回复一个符合以下 JSON Schema 的 JSON 对象，不要有其他内容：",
        "markdown": "只回复一个 Markdown 表格，不要有其他内容：先写表头，再每条记录一行。"
        "材料中没有的值留空。各列为：",
        "csv": "只回复 CSV，不要有其他内容：先写表头，再每条记录一行。"
        "含逗号的值加引号，材料中没有的值留空。各列为：",
        "fenced": "可以把回复放在一个代码块中。",
        "bare": "不要把回复放在代码块中。",
    },
}
_TYPES = {bool: "boolean", int: "integer", float: "number", dict: "object", list: "array"}
_ROOT_KEYS = ("$schema", "$id", "$defs", "definitions")


@dataclass(frozen=True)
class Layout:
    format: Format
    record: Schema
    """The JSON Schema of one record."""
    code_fence: bool
    key: str | None

    @property
    def columns(self) -> list[str]:
        return list(self.record["properties"])

    def schema(self) -> Schema:
        """The whole reply's. Strict modes want an object at the root, and no optional field."""
        required = self.record.get("required", ())
        properties = {
            name: each if name in required else {"anyOf": [each, {"type": "null"}]}
            for name, each in self.record["properties"].items()
        }
        record = {key: value for key, value in self.record.items() if key not in _ROOT_KEYS}
        root = {key: value for key, value in self.record.items() if key in _ROOT_KEYS}
        records = {"type": "array", "items": record | _closed(properties)}
        return root | _closed({"records": records})

    def instructions(self, language: str) -> str:
        wording = _WORDING[language]
        if self.format == "json":
            shape = json.dumps(self.schema(), ensure_ascii=False)
        else:
            shape = "\n".join(map(self._describe, self.columns))
        return (
            f"{wording[self.format]}\n{shape}\n{wording['fenced' if self.code_fence else 'bare']}"
        )

    def scorer(self) -> Structured:
        # Validation would check the schema again for every prompt.
        if self.format == "json":
            return Json.model_construct(
                schema=self.schema(), code_fence=self.code_fence, key=self.key
            )
        columns = tuple(self.columns)
        return Table(format=self.format, columns=columns, code_fence=self.code_fence, key=self.key)

    def answer(self, records: Sequence[Record]) -> Any:
        """The reference for these records, with null for each field that one leaves out."""
        rows = [dict.fromkeys(self.columns) | each for each in records]
        return {"records": rows} if self.format == "json" else rows

    def _describe(self, column: str) -> str:
        field = self.record["properties"][column]
        field = field if isinstance(field, dict) else {}
        facts = field.get("description"), " | ".join(map(str, field.get("enum", ())))
        return f"- {column}: {'; '.join(filter(None, facts))}".removesuffix(": ")


def infer_schema(values: Sequence[Any]) -> Schema:
    """The plainest schema that all the values fit."""
    present = [each for each in typed(list(values)) if each is not None]
    kinds = {_TYPES.get(type(each), "string") for each in present}
    if kinds == {"object"}:
        names = dict.fromkeys(name for each in present for name in each)
        schema = _closed({name: infer_schema([e.get(name) for e in present]) for name in names})
    elif kinds == {"array"}:
        schema = {"type": "array", "items": infer_schema([e for each in present for e in each])}
    elif kinds == {"integer", "number"}:
        schema = {"type": "number"}
    else:
        schema = {"type": kinds.pop() if len(kinds) == 1 else "string"}
    return schema if len(present) == len(values) else schema | {"type": [schema["type"], "null"]}


def _closed(properties: Schema) -> Schema:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }
