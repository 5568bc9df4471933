"""Keeps keys out of everything that is shown or stored."""

import json
import os
import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote

HIDDEN = "[hidden]"
_SECRET_NAME = re.compile(r"key|token|secret|auth|cookie|passw|credential|^(sig|code)$", re.I)


def is_secret(name: str) -> bool:
    """Whether a header, variable or field of this name is likely to hold a credential."""
    return bool(_SECRET_NAME.search(name))


class Secrets:
    def __init__(self, values: Iterable[str]) -> None:
        spellings = {
            spelling
            for value in values
            if len(value) >= 4
            for spelling in (value, quote(value, safe=""), json.dumps(value)[1:-1])
        }
        self._values = sorted(spellings, key=len, reverse=True)

    @staticmethod
    def in_environment() -> "Secrets":
        names = (name for name in os.environ if re.search(r"KEY$|TOKEN$|SECRET|PASSWORD", name))
        return Secrets(os.environ[name].strip() for name in names)

    def hide(self, message: str) -> str:
        for value in self._values:
            message = message.replace(value, HIDDEN)
        return message

    def hide_in_answer(self, text: str) -> str:
        """Spares stand-in keys such as `none` or `1234`, which an honest answer may contain."""
        for value in self._values:
            if len(value) >= (16 if value.isalpha() or value.isdigit() else 8):
                text = text.replace(value, HIDDEN)
        return text


def secret_values(value: Any, name: str = "") -> list[str]:
    """The text of every secret-looking field in JSON."""
    if isinstance(value, dict):
        return [found for key, each in value.items() for found in secret_values(each, key)]
    if isinstance(value, list):
        return [found for each in value for found in secret_values(each, name)]
    # The last word, for a header's value may start with `Bearer`.
    return value.split()[-1:] if isinstance(value, str) and is_secret(name) else []


def masked(value: Any, name: str = "") -> Any:
    """JSON with the text of every secret-looking field hidden."""
    if isinstance(value, dict):
        return {key: masked(each, key) for key, each in value.items()}
    if isinstance(value, list):
        return [masked(each, name) for each in value]
    return HIDDEN if isinstance(value, str) and is_secret(name) else value
