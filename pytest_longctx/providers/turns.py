"""Steps that several protocols share in translating messages from OpenAI Chat form."""

import json
from collections.abc import Sequence
from typing import Any

from pytest_longctx.core.chat import Message, Request
from pytest_longctx.providers.base import CallError


def opening_instructions(messages: Sequence[Message]) -> int:
    """How many system messages come before the first turn."""
    turns = (at for at, each in enumerate(messages) if each["role"] not in ("system", "developer"))
    return next(turns, len(messages))


def text_parts(request: Request, index: int, kind: str, mark: dict[str, Any]) -> list[Any]:
    """A message's text as content parts, with the mark on the one that ends the shared prefix."""
    text = request.messages[index].get("content") or ""
    if not text.strip():
        return []
    if not (mark and request.prefix and request.prefix[0] == index):
        return [{"type": kind, "text": text}]
    shared, rest = text[: request.prefix[1]], text[request.prefix[1] :]
    if not rest.strip():  # services refuse a blank part
        return [{"type": kind, "text": text, **mark}]
    if not shared.strip():
        return [{"type": kind, "text": text}]
    return [{"type": kind, "text": shared, **mark}, {"type": kind, "text": rest}]


def calls_in(message: Message) -> list[tuple[str, str, dict[str, Any]]]:
    """The id, name and parsed arguments of each tool call in a message."""
    calls = []
    for call in message.get("tool_calls") or ():
        name, text = call["function"]["name"], call["function"].get("arguments") or "{}"
        try:
            arguments = json.loads(text)
        except ValueError:
            arguments = None
        if not isinstance(arguments, dict):
            problem = f"the history calls `{name}` with arguments that are not a JSON object"
            raise CallError(f"{problem}; mend the transcript", billed=False)
        calls.append((call["id"], name, arguments))
    return calls


def tool_names(messages: Sequence[Message]) -> dict[str, str]:
    """The tool behind each call's id."""
    calls = (call for message in messages for call in message.get("tool_calls") or ())
    return {call["id"]: call["function"]["name"] for call in calls}


def functions(request: Request, schema_key: str = "parameters") -> list[dict[str, Any]]:
    """Each tool's name, description and parameters, without the Chat envelope."""
    return [
        {
            **{key: function[key] for key in ("name", "description") if key in function},
            schema_key: function.get("parameters") or {"type": "object", "properties": {}},
        }
        for function in (tool["function"] for tool in request.tools)
    ]
