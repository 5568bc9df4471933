"""The text of one file: plain, PDF or Word."""

import io
import logging
import zipfile
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import PurePosixPath

from pytest_longctx.core.digest import digest
from pytest_longctx.core.errors import LongctxError, missing_extra

MAX_FILE_BYTES = 200_000_000

_OCR = "if it is a scan, run it through OCR first"
_OTHER_DOCUMENTS = (".doc", ".odt", ".rtf", ".pages")
_OTHER_OFFICE_FILES = (*_OTHER_DOCUMENTS, ".xls", ".xlsx", ".ods", ".ppt", ".pptx", ".odp")


class Document:
    """One file of the user's material."""

    def __init__(self, name: str, data: bytes, way_out: str = "") -> None:
        """`way_out` ends the message if the text, which may be read later, cannot be had."""
        self._way_out = way_out
        self.name = name
        """Relative to the suite, with forward slashes."""
        if suffix(name) in _OTHER_OFFICE_FILES:
            raise LongctxError(
                f"{name} is in a format that is not read; save it as .docx, .pdf or text"
            )
        self._extract = _EXTRACTORS.get(suffix(name))
        self._content = data if self._extract else decode(data, name)

    @cached_property
    def digest(self) -> str:
        """Stands for the text, whatever the file's name, line endings or format."""
        return digest(self.text.rstrip())

    @property
    def text(self) -> str:
        """With newlines normalised. PDF and Word files are parsed on first use."""
        content = self._content
        if isinstance(content, bytes):
            try:
                content = self._content = self._extracted(content)
            except LongctxError as error:
                raise LongctxError(f"{error}{self._way_out}") from None
        return content

    def __repr__(self) -> str:
        return f"Document({self.name!r})"

    def _extracted(self, data: bytes) -> str:
        from importlib.metadata import PackageNotFoundError, version

        from pytest_longctx.core.cache import cache_dir

        assert self._extract
        library, extract = self._extract
        try:
            key = digest(data, version(library), version("pytest-longctx"))
        except PackageNotFoundError:
            raise missing_extra(f"Reading {self.name}", "documents") from None
        entry = cache_dir() / "documents" / key
        with suppress(OSError, UnicodeError):
            checksum, _, text = entry.read_bytes().decode().partition("\n")
            if checksum == digest(text):
                return text
        try:
            text = extract(data)
        except LongctxError as error:
            raise LongctxError(f"cannot read {self.name}: {error}") from None
        except Exception as error:  # Parsers raise many types for a damaged or locked file.
            raise LongctxError(f"cannot read {self.name}: {error}; save a new copy") from error
        # A PDF can hold half a surrogate pair, which no request can carry.
        text = _unix_lines(text).encode(errors="replace").decode().strip()
        if not text:
            raise LongctxError(f"{self.name} has no text; {_OCR}")
        with suppress(OSError):
            entry.parent.mkdir(parents=True, exist_ok=True)
            entry.write_bytes(f"{digest(text)}\n{text}".encode())
        return text


def suffix(name: str) -> str:
    return PurePosixPath(name).suffix.lower()


def decode(data: bytes, name: str) -> str:
    """UTF-8 text with normalised newlines."""
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise LongctxError(f"{name} is not UTF-8 text (line {line}); save it as UTF-8") from None
    if "\0" in text:
        raise LongctxError(f"{name} is not UTF-8 text (it has null bytes); save it as UTF-8")
    return _unix_lines(text)


def is_binary(name: str, start: bytes) -> bool:
    """Git's test on a file's first bytes, sparing documents that must not be lost unnoticed."""
    documents = (*_EXTRACTORS, *_OTHER_DOCUMENTS, ".txt", ".md")
    spared = suffix(name) in documents or start.startswith(b"\xff\xfe")
    return b"\0" in start and not spared


def check_size(name: str, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise LongctxError(
            f"{name} holds {size // 10**6:,} MB, and the limit is {MAX_FILE_BYTES // 10**6} MB"
        )


def open_archive(data: bytes) -> io.BytesIO:
    """An Office file, unless it would unpack to more than the limit."""
    stream = io.BytesIO(data)
    check_size("unpacked, it", sum(part.file_size for part in zipfile.ZipFile(stream).infolist()))
    return stream


def _unix_lines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _pdf_text(data: bytes) -> str:
    import pypdf

    logging.getLogger("pypdf").setLevel(logging.ERROR)  # It warns of each flaw that it mends.
    pages = [page.extract_text() for page in pypdf.PdfReader(io.BytesIO(data)).pages]
    # A typed cover before a scan must not pass for the whole document.
    if len(pages) / 2 < (blank := sum(not page.strip() for page in pages)) < len(pages):
        raise LongctxError(f"{blank} of its {len(pages)} pages have no text; {_OCR}")
    return "\n\n".join(pages)


def _word_text(data: bytes) -> str:
    from pytest_longctx.suite.word import word_text

    return word_text(open_archive(data))


_EXTRACTORS: dict[str, tuple[str, Callable[[bytes], str]]] = {
    ".pdf": ("pypdf", _pdf_text),
    ".docx": ("python-docx", _word_text),
}
