"""Reads a server's complaint: is it an overflow, and can another attempt succeed?"""

import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from pytest_longctx.core.chat import Reply, Usage
from pytest_longctx.providers.base import CallError, FatalError, TransientError

_N = r"(\d[\d,]{0,14})"
_OVERFLOW = (
    r"context_length_exceeded|exceed_context_size|ContextWindowExceeded|string_above_max_length"
    r"|maximum context length|maximum (prompt|model) length|(prompt|input) is too long"
    r"|exceeds? (the )?(model's |available )?(maximum )?context (window|length|size|limit)"
    r"|longer than the model's context|exceed the configured limit|request_too_large"
    r"|exceeds the maximum number of tokens allowed|the model takes at most"
    r"|reduce the length of the messages|`inputs` tokens \+ `max_new_tokens`"
)
_WINDOWS = (
    rf"(?:context (?:length|size|window)|(?:prompt|model) length)(?: is(?: only)?| of)? \(?{_N}",
    rf"(?:configured limit of|tokens allowed|takes at most|must be <=|\d >|tokens >) \(?{_N}",
)
_COUNTS = (
    rf"{_N} (?:in the messages|in your prompt|of text input)",
    rf"(?<!at least ){_N} input tokens",
    rf"(?:resulted in|too long:|prompt has|request contains|context limit:) {_N}",
    rf"(?:request|input|token count|input length) \({_N}",
)
_FILTERED = (
    r"content_filter|content_policy_violation|(input|prompt) was flagged"
    r'|"code": "(safety|recitation|prohibited_content|blocklist|spii|content_blocked)"'
)
_NO_CREDIT = (
    r"insufficient_quota|credit[_ ]balance|spend[_ ]limit|usage_limit|API usage limits"
    r"|payment_required|\bquota_exceeded"
)
_BAD_KEY = r"api_key_invalid|api key not valid|invalid[_ ]api[_ ]key|authentication_error"
_NO_MODEL = (
    r"model_not_found|model\b.{0,120}(not found|does not exist)|is pinned to"
    r"|(invalid|unknown|not a valid) model"
)
_THROTTLED = r"rate_limit|slow_down|overloaded|resource_exhausted"


@dataclass(eq=False)
class Complaint(Exception):
    """An error from the server: a response with this status, or with 200 an event in a stream."""

    body: Any
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"Complaint({self.status})"  # the body may echo a key

    __str__ = __repr__

    @property
    def message(self) -> str:
        """The part that was written for people."""
        part = self.body[0] if isinstance(self.body, list) and self.body else self.body
        while isinstance(part, dict) and (
            inner := part.get("error") or part.get("message") or part.get("detail")
        ):
            part = part["message"] if isinstance(part.get("message"), str) else inner
        return part if isinstance(part, str) else json.dumps(part, ensure_ascii=False)

    def says(self, pattern: str) -> bool:
        """Whether the message or any code beside it matches."""
        return bool(re.search(pattern, self._text(), re.I))

    def blames(self, name: str) -> bool:
        """Whether a field of the request is named."""
        return bool(re.search(rf"\b{re.escape(name)}\b", self._text()))

    def reply(self) -> Reply | None:
        """The reply that this stands for, when it is about the prompt and not the call."""
        if self.status in (401, 402, 429) or self.says(r"tokens per min"):
            return None
        if self.says(_OVERFLOW):
            usage = Usage(self._number(_COUNTS))
            return Reply(
                self.message, finish="overflow", usage=usage, window=self._number(_WINDOWS)
            )
        if self.status in (200, 400, 403) and self.says(_FILTERED):
            return Reply(self.message, finish="refusal")
        return None

    def error(self, said: str, key_fix: str) -> CallError:
        """The error to raise, which starts with `said` and ends with the fix."""
        status = self._stated_status()
        billed = self.status == 200 or (self.status >= 500 and self.status not in (501, 503, 529))
        wait = self._wait()
        if 300 <= status < 400:
            return FatalError(
                f"{said}; redirects are not followed: mend the base URL", billed=False
            )
        if status in (401, 403) or self.says(_BAD_KEY):
            return FatalError(f"{said}; {key_fix}", billed=False)
        if (status == 402 and wait is None) or (status != 402 and self.says(_NO_CREDIT)):
            return FatalError(f"{said}; add credit or raise the account's limit", billed=billed)
        if status in (404, 405, 501) or (status in (400, 422) and self.says(_NO_MODEL)):
            return FatalError(f"{said}; check the model's name and the base URL", billed=False)
        if status == 413 or self.says(r"request too large for"):
            fix = "raise the gateway's or the account's limit, or test shorter lengths"
            return CallError(f"{said}; {fix}", billed=billed)
        retry = status in (402, 408, 409, 425, 429) or status >= 500
        retry |= status == 200 and not self.says(r"invalid_(request|prompt|argument)")
        if {"true": True, "false": False}.get(self.headers.get("x-should-retry", ""), retry):
            throttled = status in (402, 429, 529) or self.says(_THROTTLED)
            return TransientError(said, billed=billed, retry_after=wait, throttled=throttled)
        return CallError(said, billed=billed)

    def _text(self) -> str:
        """The message and its codes, without the copy of the request that validators append."""
        parts = (self.message[:4000], json.dumps(self.body)[:4000])
        return " ".join(re.split(r"""\binput\\?["']:""", part)[0] for part in parts)

    def _number(self, patterns: tuple[str, ...]) -> int | None:
        for pattern in patterns:
            if found := re.search(rf"(?<![\d,]){pattern}", self._text(), re.I):
                return int(found[1].replace(",", ""))
        return None

    def _stated_status(self) -> int:
        """Gateways put the status of an error in mid-stream into its code."""
        code = re.search(r'"code": "?([45]\d\d)\b', self._text())
        return int(code[1]) if code and self.status == 200 else self.status

    def _wait(self) -> float | None:
        from email.utils import mktime_tz, parsedate_tz

        after = self.headers.get("retry-after", "")
        in_body = re.search(r'"retryDelay": "([\d.]+)s"', self._text())
        for text, scale in (
            (self.headers.get("retry-after-ms", ""), 1000),
            (after, 1),
            (in_body[1] if in_body else "", 1),
        ):
            if re.fullmatch(r"\d{1,12}(\.\d+)?", text.strip()):
                return float(text) / scale
        with suppress(ValueError, OverflowError):
            if date := parsedate_tz(after):
                return max(mktime_tz(date) - time.time(), 0.0)
        return None


def brief(text: str) -> str:
    """Foreign text as one short, printable line."""
    line = " ".join("".join(c if c.isprintable() else " " for c in text[:2000]).split())
    return line if len(line) <= 400 else f"{line[:400]}…"
