"""Errors that users can act on."""

from collections.abc import Iterable


class LongctxError(Exception):
    """A problem shown as its message alone: where, what was found, and the fix."""


def suggest(word: str, known: Iterable[str]) -> str:
    """Name the known word that was probably meant, or else all of them."""
    from difflib import get_close_matches

    names = sorted(known)
    if close := get_close_matches(word.strip().lower(), names, n=1):
        return f"did you mean `{close[0]}`?"
    return f"choose from {', '.join(names)}"


def missing_extra(purpose: str, extra: str) -> LongctxError:
    """The error for an optional dependency that is not installed."""
    return LongctxError(f"{purpose} needs an extra: pip install 'pytest-longctx[{extra}]'")
