"""Token counts kept on disk between runs."""

import hashlib
import struct
import threading
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from io import FileIO
from pathlib import Path

_TAG = 12
_CHECKSUM = 4
_WAYS = 8
"""Records in a bucket. A full bucket forgets one of them."""


class Store:
    """A hash table in one file of bounded size, with up to `width` integers for each key.

    Every record carries a checksum, so one that is damaged, or torn by two processes writing at
    once, is merely computed again. That is why there is no lock file and nothing to flush.
    """

    def __init__(self, path: Path, *, width: int, buckets: int) -> None:
        self._numbers = struct.Struct(f"<{width}i")
        self._width = width
        self._size = _TAG + self._numbers.size + _CHECKSUM
        self._buckets = buckets
        self._lock = threading.Lock()
        self._file: FileIO | None = None
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
            self._file = FileIO(path, "r+")

    def __del__(self) -> None:
        if self._file:
            self._file.close()

    def recall(self, key: str, compute: Callable[[], Sequence[int]]) -> tuple[int, ...]:
        """The key's numbers, padded with zeros, computed only if they are not on disk."""
        sha = hashlib.sha256(key.encode(errors="surrogatepass")).digest()
        tag = sha[:_TAG]
        start = int.from_bytes(sha[-8:]) % self._buckets * _WAYS * self._size
        bucket = self._read(start)
        at = bucket.find(tag)
        if at >= 0:
            record = bucket[at : at + self._size]
            if len(record) == self._size and record == _sealed(record[:-_CHECKSUM]):
                return self._numbers.unpack_from(record, _TAG)
        numbers = tuple(compute())
        numbers += (0,) * (self._width - len(numbers))
        way = at // self._size if at >= 0 else self._vacancy(bucket, sha[_TAG] % _WAYS)
        self._write(start + way * self._size, _sealed(tag + self._numbers.pack(*numbers)))
        return numbers

    def _vacancy(self, bucket: bytes, otherwise: int) -> int:
        for way in range(_WAYS):
            record = bucket[way * self._size : (way + 1) * self._size]
            if record != _sealed(record[:-_CHECKSUM]):
                return way
        return otherwise

    def _read(self, start: int) -> bytes:
        if self._file:
            with self._lock, suppress(OSError):
                self._file.seek(start)
                return self._file.read(_WAYS * self._size)
        return b""

    def _write(self, start: int, record: bytes) -> None:
        if self._file:
            with self._lock, suppress(OSError):
                self._file.seek(start)
                self._file.write(record)


def _sealed(body: bytes) -> bytes:
    return body + zlib.crc32(body).to_bytes(_CHECKSUM)
