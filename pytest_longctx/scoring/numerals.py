"""Whole numbers written out in English or Chinese."""

import re

_ONES = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_SMALL = {word: n for n, word in enumerate(_ONES.split())}
_SMALL |= {word: 20 + 10 * n for n, word in enumerate(_TENS.split())}
_LARGE = {"thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_HAN_DIGITS = {
    sign: n
    for row in ("零一二三四五六七八九", "〇壹贰叁肆伍陆柒捌玖")
    for n, sign in enumerate(row)
}
_HAN_DIGITS["两"] = 2
_HAN_PLACES = {"十": 10, "拾": 10, "百": 100, "佰": 100, "千": 1000, "仟": 1000}

_DIGIT = "|".join(_ONES.split()[1:10])
_BELOW_100 = rf"(?:(?:{_TENS.replace(' ', '|')})(?:[- ](?:{_DIGIT}))?|{_ONES.replace(' ', '|')})\b"
_SCALE = rf"(?:hundred|{'|'.join(_LARGE)})\b"
ENGLISH = (
    rf"\b(?:{_BELOW_100}|a(?= {_SCALE}))"
    rf"(?:(?: {_SCALE}){{1,2}}(?:(?:,| and)? {_BELOW_100})?){{0,8}}"
)
CHINESE = f"[{''.join(_HAN_DIGITS)}十拾][{''.join([*_HAN_DIGITS, *_HAN_PLACES])}万亿]{{0,24}}"


def read_english(words: str) -> int:
    """The value of text that fits `ENGLISH`."""
    total = group = 0
    for word in re.findall(r"[a-z]+", words):
        if word in _LARGE:
            total, group = total + (group or 1) * _LARGE[word], 0
        elif word == "hundred":
            group = (group or 1) * 100
        else:
            group += _SMALL.get(word, 0)
    return total + group


def read_chinese(signs: str) -> int:
    """The value of text that fits `CHINESE`, such as 四千八百二十一 or 二〇二四."""
    if all(sign in _HAN_DIGITS for sign in signs):
        return int("".join(str(_HAN_DIGITS[sign]) for sign in signs))
    total = group = digit = 0
    # A last digit right after a place takes the place below it: 一万二 is 12,000.
    last_place = 1
    for sign in signs:
        if sign in _HAN_DIGITS:
            digit = _HAN_DIGITS[sign]
            last_place = last_place if digit else 1
        elif sign in _HAN_PLACES:
            group, digit = group + (digit or 1) * _HAN_PLACES[sign], 0
            last_place = _HAN_PLACES[sign] // 10
        elif sign == "万":
            total, group, digit, last_place = total + (group + digit) * 10**4, 0, 0, 10**3
        else:
            total, group, digit, last_place = (total + group + digit) * 10**8, 0, 0, 10**7
    return total + group + digit * last_place
