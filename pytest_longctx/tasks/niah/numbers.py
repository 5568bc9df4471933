"""Keys and values that cannot be mistaken for one another."""

from collections.abc import Callable

from pytest_longctx.core.digest import Dice
from pytest_longctx.core.errors import LongctxError

_TRIES = 2_000
_TRIES_PER_DIGIT = 20


class Numbers:
    """Draws numbers that are not in the padding, nor equal to or part of one drawn before."""

    def __init__(self, dice: Dice, padding: str = "") -> None:
        self._dice = dice
        self._padding = padding
        self._drawn = ""
        self._values: set[str] = set()

    def key(self) -> str:
        """Seven digits."""
        return self._fresh(lambda _: str(self._dice.between(1_000_000, 9_999_999)))

    def value(self) -> str:
        """Six digits."""
        value = self._fresh(lambda _: str(self._dice.between(100_000, 999_999)))
        self._values.add(value)
        return value

    def near(self, key: str) -> str:
        """A key that differs in one digit, or in more once those are running out."""

        def change(attempt: int) -> str:
            digits = list(key)
            for _ in range(1 + attempt // _TRIES_PER_DIGIT):
                digits[self._dice.between(1, len(key) - 1)] = str(self._dice.below(10))
            return "".join(digits)

        return self._fresh(change)

    def _fresh(self, make: Callable[[int], str]) -> str:
        for number in map(make, range(_TRIES)):
            holds_a_value = number[1:] in self._values or number[:-1] in self._values
            if not holds_a_value and number not in self._drawn and number not in self._padding:
                self._drawn += f"{number} "
                return number
        raise LongctxError(
            "the haystack files hold nearly every number that a needle could use; "
            "pad with other files, or plant your own text with `kind: custom`"
        )
