"""The paragraphs among which clauses are planted: the team's own, then generated ones."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from itertools import dropwhile, repeat
from typing import NamedTuple

from pytest_longctx.core.digest import Dice
from pytest_longctx.core.errors import LongctxError
from pytest_longctx.core.tokenizer import Tokenizer
from pytest_longctx.haystack.corpus import Corpus, generated
from pytest_longctx.haystack.ruler import BATCH, Ruler, ruler
from pytest_longctx.scoring.text import HAN, mentions
from pytest_longctx.suite.files import Document
from pytest_longctx.tasks.contract_conflict.clauses import padding_clause, remark
from pytest_longctx.tasks.contract_conflict.scorer import CHINESE_CLAUSE, in_english, main_number
from pytest_longctx.tasks.contract_conflict.words import GENRES
from pytest_longctx.tasks.splitting import counted, split

_PER_SECTION = 9
"""So that there is no 3.10 to confuse with 3.1."""
_LONGEST = 2_000
_SECTION_TOKENS = 2_000
"""More than one section takes with any tokenizer."""
# A wrapped line that starts with `30 days` or `1.5 percent` does not open a clause.
_OPENING = (
    r"[ \t#*_>-]{0,12}(?P<word>(?i:clause|section|article|note) |§ ?)?"
    r"(?P<number>\d{1,4}(?P<dots>\.\d{1,3}){0,5}[A-Z]?)(?(word)|(?(dots)|[.)、]))"
    rf"[.):*_]{{0,4}}(?:\s++[^\sa-z]|\s*+$|(?![万亿元倍个天年])[{HAN}])"
)
_OPENING_SIZE = 200
_BEFORE_A_CLAUSE = rf"(?m)\n(?={_OPENING}|[ \t#*]{{0,12}}{CHINESE_CLAUSE})"


class Paragraph(NamedTuple):
    text: str
    tokens: int
    seam: int
    """What joining it to the paragraph before adds to their counts."""
    own: str | None = None
    """In the team's own text, the number of the clause that it is part of."""
    adds_up: bool = True
    """False where sums of counts may be a little out, so that only a recount will do."""


class OwnText:
    """The team's documents in paragraphs, each of which knows its clause."""

    def __init__(self, documents: Sequence[Document]) -> None:
        self.texts: list[str] = []
        self.numbers: list[str] = []
        for document in documents:
            text, number = document.text.strip() + "\n\n", ""
            for part in split(text, (_BEFORE_A_CLAUSE, r"\n\n"), _LONGEST):
                found = re.match(_OPENING, in_english(part[:_OPENING_SIZE]))
                number = found["number"] if found else number
                self.texts.append(part)
                self.numbers.append(number)

    def paragraphs(self, tokenizer: Tokenizer) -> Iterator[Paragraph]:
        measure, numbers, before = ruler(tokenizer), iter(self.numbers), ""
        for block in counted(self.texts, measure):
            seams = measure.seam(before, block.text), *block.seams[1:]
            adds_up = repeat(not block.has_run)
            yield from map(Paragraph, block.units, block.counts, seams, numbers, adds_up)
            before = block.text

    def find(self, number: str, value: str) -> range:
        """The paragraphs from the start of a clause to where it gives the value."""
        wanted, start = main_number(number), None
        for index, each in enumerate(self.numbers):
            if each.lower() == wanted:
                start = index if start is None or self.numbers[index - 1] != each else start
                if mentions("".join(self.texts[max(start, index - 1) : index + 1]), value):
                    return range(start, index + 1)
        if start is None:
            raise LongctxError(
                f"no line under `haystack` starts with the clause number {number}; mend `number`, "
                "or if Word numbers the clauses automatically, save the file as a PDF"
            )
        raise LongctxError(f"clause {number} under `haystack` does not say `{value}`; mend `value`")


own_text = lru_cache(8)(OwnText)


def generated_paragraphs(
    genre: str, prefix: str, tokens: int, tokenizer: Tokenizer, dice: Dice
) -> list[Paragraph]:
    """More than so many tokens of clauses, from the start of some section on."""
    pool = generated(f"{genre} clauses {prefix}", partial(_numbered, genre, prefix), tokenizer)
    units = pool.take(dice, tokens + 2 * _SECTION_TOKENS)
    paragraphs = map(Paragraph, units.texts, units.counts, units.seams)
    return list(dropwhile(lambda each: not each.text.startswith(GENRES[genre].section), paragraphs))


def label_of(paragraph: Paragraph) -> str:
    """What stands before the words of a generated clause: any heading, and its number."""
    start = paragraph.text.rfind("\n", 0, -2) + 1
    return paragraph.text[: paragraph.text.index(" ", start) + 1]


@lru_cache(8)
def remarks(genre: str, tokenizer: Ruler) -> Corpus:
    """Sentences without facts, which may be cut anywhere."""

    def make_block(block: int) -> list[str]:
        return [remark(GENRES[genre], block * BATCH + index) for index in range(BATCH)]

    return Corpus(make_block, tokenizer, "en", whole=False)


def _numbered(genre: str, prefix: str, index: int) -> str:
    return _section(genre, prefix, index // _PER_SECTION)[index % _PER_SECTION]


@lru_cache(2)
def _section(name: str, prefix: str, index: int) -> list[str]:
    genre, dice, number = GENRES[name], Dice("section", index), f"{prefix}{index + 1}"
    clauses = [
        f"{number}.{n + 1} {padding_clause(genre, index * _PER_SECTION + n, dice)}\n\n"
        for n in range(_PER_SECTION)
    ]
    heading = f"{genre.section} {number}: {genre.headings[index % len(genre.headings)]}\n\n"
    return [heading + clauses[0], *clauses[1:]]
