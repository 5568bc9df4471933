"""What OpenAI's two protocols have in common."""

import re
from typing import Any

from pytest_longctx.providers.draft import Draft
from pytest_longctx.providers.endpoint import OPENAI
from pytest_longctx.providers.remote import Json, Remote

_HOSTS = (".openai.com", ".azure.com", ".api.aws")
_PAID_CACHE = re.compile(r"gpt-(5\.[6-9]|[6-9]|[12]\d)")
_OWN_NAME = re.compile(r"gpt-\d|o\d\b")


class OpenAIBase(Remote):
    vendor = OPENAI

    def is_openai(self) -> bool:
        """Whether OpenAI's own software answers, even behind a gateway or a deployment's name."""
        return self.endpoint.host.endswith(_HOSTS) or bool(_OWN_NAME.match(self.model))

    def cache_options(self) -> Json:
        """Turns off the cache writes that newer models make, and charge for, unasked."""
        deployment = self.is_openai() and not _OWN_NAME.search(self.model)
        if deployment or _PAID_CACHE.search(self.model):
            return self.kept(prompt_cache_options={"mode": "explicit"})
        return {}

    def cache_mark(self) -> Json:
        if self.cache_options():
            return self.kept(prompt_cache_breakpoint={"mode": "explicit"})
        return {}


def schema_format(schema: Json) -> Json:
    return {"name": "answer", "schema": schema, "strict": _is_closed(schema)}


def _is_closed(schema: Any) -> bool:
    """Whether each object requires all its properties and allows no others, as `strict` needs."""
    if isinstance(schema, list):
        return all(map(_is_closed, schema))
    if not isinstance(schema, dict):
        return True
    properties = schema.get("properties", {})
    is_object = schema.get("type") == "object" or "properties" in schema
    closed = schema.get("additionalProperties") is False
    if is_object and not (closed and set(schema.get("required", ())) == set(properties)):
        return False
    others = [value for key, value in schema.items() if key != "properties"]
    return _is_closed([*properties.values(), *others])


def count(draft: Draft, usage: Json, given: str, written: str) -> None:
    """Take usage, whose fields each protocol names after its own words for input and output."""
    cache = usage.get(f"{given}_tokens_details") or {}
    draft.count(
        input_tokens=usage.get(f"{given}_tokens"),
        cached_tokens=cache.get("cached_tokens", usage.get("prompt_cache_hit_tokens")),
        cache_write_tokens=cache.get("cache_write_tokens"),
        output_tokens=usage.get(f"{written}_tokens"),
        reasoning_tokens=(usage.get(f"{written}_tokens_details") or {}).get("reasoning_tokens"),
    )
