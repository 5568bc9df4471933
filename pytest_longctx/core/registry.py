"""Kinds, scorers and providers by name, imported when first used."""

from collections.abc import Mapping
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, Literal

from pytest_longctx.core.errors import LongctxError, suggest

KINDS = {
    name: f"pytest_longctx.tasks.{name}:{name.title().replace('_', '')}"
    for name in (
        *("niah", "custom", "call_chain", "contract_conflict", "multi_turn", "structured_output"),
        *("multi_needle", "aggregate", "variable_tracking", "absent_needle", "latent"),
        *("turn_recall", "graph_walk"),
    )
}
SCORERS = {
    "match": "pytest_longctx.scoring.match:Match",
    "exact": "pytest_longctx.scoring.literal:Exact",
    "contains": "pytest_longctx.scoring.literal:Contains",
    "regex": "pytest_longctx.scoring.literal:Regex",
    "number": "pytest_longctx.scoring.number:Number",
    "set": "pytest_longctx.scoring.lists:Set",
    "sequence": "pytest_longctx.scoring.lists:Sequence",
    "json": "pytest_longctx.scoring.json:Json",
    "table": "pytest_longctx.scoring.table:Table",
    "tool_call": "pytest_longctx.scoring.tool_call:CalledTool",
    "python": "pytest_longctx.scoring.python:Python",
    "judge": "pytest_longctx.scoring.judge:Judge",
}
PROVIDERS = {
    "openai": "pytest_longctx.providers.openai_chat:OpenAIChat",
    "openai-responses": "pytest_longctx.providers.openai_responses:OpenAIResponses",
    "anthropic": "pytest_longctx.providers.anthropic:Anthropic",
    "gemini": "pytest_longctx.providers.gemini:Gemini",
    "ollama": "pytest_longctx.providers.ollama:Ollama",
    "python": "pytest_longctx.providers.python:PythonFunction",
    "sim": "pytest_longctx.providers.sim:Simulation",
}


@dataclass(frozen=True)
class Registry:
    """Each table maps a name to its implementation, or to `module:attribute`."""

    kind: Mapping[str, Any]
    scorer: Mapping[str, Any]
    provider: Mapping[str, Any]

    @staticmethod
    def builtin() -> "Registry":
        return Registry(KINDS, SCORERS, PROVIDERS)

    def find(self, table: Literal["kind", "scorer", "provider"], name: str) -> Any:
        entries = getattr(self, table)
        if name not in entries:
            raise LongctxError(f"unknown {table} `{name}`; {suggest(name, entries)}")
        entry = entries[name]
        return resolve_name(entry) if isinstance(entry, str) else entry
