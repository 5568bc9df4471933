"""The rest of the code base: generated modules, or the team's own repository."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

from pytest_longctx.core.digest import Dice
from pytest_longctx.haystack.corpus import Corpus, generated
from pytest_longctx.haystack.ruler import Ruler
from pytest_longctx.haystack.stretch import Block, Stretch
from pytest_longctx.suite.files import Document
from pytest_longctx.tasks.call_chain.source import heading, padding_file
from pytest_longctx.tasks.splitting import counted, split

# In any language, a definition starts after a blank line: unindented, or once for a method.
_DEFINITIONS = (r"\n\n(?=[^\s)\]}])", r"\n\n(?=(?: {1,4}|\t)[^\s)\]}])")
_LONGEST = 3_000
_SHORTEST = 500
"""Characters under one heading, so that headings stay a small share of the text."""


class Repository(Corpus):
    """Own files in whole definitions, from a seeded file on; then generated modules."""

    def __init__(self, documents: Sequence[Document], filler: Corpus) -> None:
        self.ruler, self.language, self.whole = filler.ruler, filler.language, True
        self._documents = documents
        self._filler = filler
        self._files: dict[Document, list[Block]] = {}

    def stretch(self, dice: Dice, tokens: int) -> Stretch:
        first = dice.fork("start").below(len(self._documents))
        stretch = Stretch(self.ruler)
        stretch.extend(self.blocks(first), tokens)
        stretch.adds_up = not any(block.has_run for block in stretch.blocks)
        if stretch.tokens <= tokens:
            stretch.own_size = stretch.size
            stretch.extend(self._filler.seeded_blocks(dice), tokens)
        return stretch

    def blocks(self, first: int) -> Iterator[Block]:
        for document in (*self._documents[first:], *self._documents[:first]):
            if document not in self._files:
                self._files[document] = list(counted(_parts(document), self.ruler))
            yield from self._files[document]


@lru_cache(8)
def code_base(documents: tuple[Document, ...], tokenizer: Ruler) -> Corpus:
    modules = generated("call_chain modules", padding_file, tokenizer)
    return Repository(documents, modules) if documents else modules


def listing(name: str, code: str) -> str:
    return f"{heading(name)}{code.rstrip()}\n\n\n"


def _parts(document: Document) -> list[str]:
    """Each part names its file and line, so that another file can stand between any two."""
    parts: list[str] = []
    for definition in split(document.text, _DEFINITIONS, _LONGEST):
        if parts and len(parts[-1]) < _SHORTEST:
            definition = parts.pop() + definition
        parts.append(definition)
    listings: list[str] = []
    line = 1
    for part in parts:
        listings.append(listing(f"{document.name}:{line}" if listings else document.name, part))
        line += part.count("\n")
    return listings
