"""Labels such as KT482 and six-digit values: easy to tell from prose, hard to tell apart."""

from pytest_longctx.core.digest import Dice

LABEL = r"(?<![A-Za-z\d])[A-Za-z]{2}\d{3}(?![A-Za-z\d])"
VALUE = r"(?<![\w.-])(?:\d{5,}+|\d{3},\d{3})(?!\w|\.\d)"

_LETTERS = "BCDFGHJKLMNPQRSTVWXZ"
_STEMS = [first + second for first in _LETTERS for second in _LETTERS]
_DIGITS = range(100, 1000)
LABEL_COUNT = len(_STEMS) * len(_DIGITS)
_STRIDE = 222_493
"""Shares no factor with `LABEL_COUNT`, so that its multiples reach every label."""


def label(number: int) -> str:
    """A different label for each number below `LABEL_COUNT`, in no visible order."""
    digits, stem = divmod(number * _STRIDE % LABEL_COUNT, len(_STEMS))
    return f"{_STEMS[stem]}{_DIGITS[digits]}"


def number_of(name: str) -> int:
    """The inverse of `label`."""
    position = _DIGITS.index(int(name[2:])) * len(_STEMS) + _STEMS.index(name[:2])
    return position * pow(_STRIDE, -1, LABEL_COUNT) % LABEL_COUNT


def families(dice: Dice, count: int, size: int) -> list[list[str]]:
    """Groups of labels that differ in their last two digits. No two groups share their letters."""
    return [_family(stem, dice, size) for stem in dice.sample(_STEMS, count)]


def values(dice: Dice, count: int) -> list[str]:
    return [str(value) for value in dice.sample(range(100_000, 1_000_000), count)]


def locker(key: str, code: str) -> str:
    return f"Locker {key} opens with code {code}."


def _family(stem: str, dice: Dice, size: int) -> list[str]:
    # As many as can be differ in the last digit alone.
    hundred, tens = dice.between(1, 9), dice.sample(range(10), -(-size // 10))
    endings = dice.sample([f"{ten}{unit}" for ten in tens for unit in range(10)], size)
    return [f"{stem}{hundred}{ending}" for ending in endings]
