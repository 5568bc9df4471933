"""OpenAI Chat Completions, and the many servers that speak it."""

from pytest_longctx.core.chat import Request
from pytest_longctx.providers.draft import Draft, Finish
from pytest_longctx.providers.failures import Complaint
from pytest_longctx.providers.openai_base import OpenAIBase, count, schema_format
from pytest_longctx.providers.remote import Json
from pytest_longctx.providers.turns import text_parts

_FINISHES: dict[str, Finish] = {
    **dict.fromkeys(("length", "max_tokens", "model_length"), "length"),
    "content_filter": "refusal",
}
_LIMIT_FIELDS = ("max_tokens", "max_completion_tokens")
_FAILURES = ("error", "abort", "aborted", "insufficient_system_resource")


class OpenAIChat(OpenAIBase):
    path = "/chat/completions"
    optional = (
        *("temperature", "stream_options", "store", *_LIMIT_FIELDS),
        *("prompt_cache_options", "prompt_cache_breakpoint", "cache_control"),
    )

    def defaults(self) -> Json:
        return {
            **self.sampling(),
            **self.kept(stream_options={"include_usage": True}),
            **(self.kept(store=False) if self.is_openai() else {}),
            **self.cache_options(),
            **self._no_compression(),
        }

    def body(self, request: Request, limit: int) -> Json:
        body: Json = {"messages": self._messages(request), self._limit_field(): limit}
        if request.tools:
            body["tools"] = list(request.tools)
        if request.schema is not None:
            schema = schema_format(request.schema)
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        return body

    def read(self, event: Json, draft: Draft) -> None:
        if event.get("error") or event.get("object") == "error":
            raise Complaint(event)
        draft.model = event.get("model") or draft.model
        if usage := event.get("usage"):
            count(draft, usage, "prompt", "completion")
            if draft.finish and not event.get("choices"):
                draft.ended = True  # not every server adds [DONE]
        for choice in (event.get("choices") or [])[:1]:
            _read_delta(choice.get("delta") or choice.get("message") or {}, draft)
            if (reason := choice.get("finish_reason")) in _FAILURES:
                raise Complaint(choice.get("error") or f"the server gave up ({reason})")
            if reason:
                draft.finish = _FINISHES.get(reason, "stop")

    def rejects(self, complaint: Complaint, name: str) -> bool:
        if name not in _LIMIT_FIELDS:
            return super().rejects(complaint, name)
        first_choice = name == _LIMIT_FIELDS[self.is_openai()]
        unknown = complaint.says(r"unsupported|not supported|unrecognized|unknown|not permitted")
        return first_choice and unknown and complaint.blames(name)

    def _limit_field(self) -> str:
        """OpenAI's reasoning models reject the older name, and Ollama ignores the newer."""
        older, newer = _LIMIT_FIELDS
        first, second = (newer, older) if self.is_openai() else (older, newer)
        return second if first in self.dropped else first

    def _messages(self, request: Request) -> list[Json]:
        messages = list(request.messages)
        # Only where a mark is needed: llama.cpp, for one, puts a newline between parts.
        claude = "claude-" in self.model
        mark = self.kept(cache_control={"type": "ephemeral"}) if claude else self.cache_mark()
        if mark and request.prefix:
            index = request.prefix[0]
            if parts := text_parts(request, index, "text", mark):
                messages[index] = {**messages[index], "content": parts}
        return messages

    def _no_compression(self) -> Json:
        """OpenRouter would otherwise drop the middle of a prompt that does not fit."""
        if self.endpoint.host != "openrouter.ai":
            return {}
        return {"plugins": [{"id": "context-compression", "enabled": False}]}


def _read_delta(delta: Json, draft: Draft) -> None:
    if thought := delta.get("reasoning_content") or delta.get("reasoning"):
        draft.think(thought)
    content = delta.get("content")
    for part in content if isinstance(content, list) else [{"type": "text", "text": content}]:
        if part["type"] == "text":
            draft.write(part["text"])
        else:
            draft.think(None)
    if refusal := delta.get("refusal"):
        draft.refused = True
        draft.write(refusal)
    for call in delta.get("tool_calls") or ():
        function = call.get("function") or {}
        # Some servers number every call 0, or not at all: a new id also begins a new call.
        index, identity = call.get("index"), call.get("id")
        name, arguments = function.get("name"), function.get("arguments")
        if index not in draft.state or (
            name and identity and (index, identity) != draft.state[index]
        ):
            draft.state[index] = (index, identity)
            draft.call(draft.state[index], name, None if isinstance(arguments, str) else arguments)
        if isinstance(arguments, str):
            draft.argue(draft.state[index], arguments)
