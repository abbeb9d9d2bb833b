"""A log's bytes as they were saved, gzipped or in UTF-16, into the UTF-8 that readers expect."""

import codecs
import json
import zlib
from collections.abc import Iterator

from triage.text.errors import UserError

UNPACKED_LIMIT = 4 << 30
HEAD_BYTES = 4096

_GZIP_MAGIC = b"\x1f\x8b"
_GZIP_WINDOW = 16 + zlib.MAX_WBITS
_PIECE = 1 << 20
_OTHER_ARCHIVES = {b"\xfd7zXZ": "xz", b"\x28\xb5\x2f\xfd": "zstd", b"BZh9": "bzip2", b"PK\x03\x04": "zip"}
# NUL is left out: a log that was truncated under its writer starts with a run of them.
_CONTROL_BYTES = bytes([*range(1, 7), *range(14, 27), *range(28, 32)])


def is_gzip(head: bytes) -> bool:
    return head.startswith(_GZIP_MAGIC)


def wide_encoding(head: bytes) -> str | None:
    """None for UTF-8, which is read as it is. A log truncated under its writer starts with NULs."""
    encoding = json.detect_encoding(head)
    return None if encoding.startswith("utf-8") or head.startswith(bytes(4)) else encoding


def require_text(head: bytes, name: str) -> None:
    for magic, kind in _OTHER_ARCHIVES.items():
        if head.startswith(magic):
            raise UserError(f"{name} is packed with {kind}; unpack it first")
    head = head[:HEAD_BYTES]
    controls = len(head) - len(head.translate(None, _CONTROL_BYTES))
    if controls > 4 and controls * 25 > len(head.replace(b"\0", b"")):
        raise UserError(f"{name} is a binary file; give a log, a JSONL file, a session or a bundle")


class Unpacker:
    """Takes a stream piece by piece, and learns from its first bytes what it is."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._inflated = 0
        self._packed_head: bytes | None = b""
        self._text_head: bytes | None = b""
        self._inflater: zlib._Decompress | None = None
        self._decoder: codecs.IncrementalDecoder | None = None
        self._is_broken = False

    @property
    def is_damaged(self) -> bool:
        """Whether the gzip data was corrupt, or has stopped before its end."""
        return self._is_broken or (self._inflater is not None and not self._inflater.eof)

    def feed(self, data: bytes) -> Iterator[bytes]:
        if self._packed_head is not None:
            data = self._packed_head + data
            if _GZIP_MAGIC.startswith(data):
                self._packed_head = data
                return
            self._packed_head = None
            self._inflater = zlib.decompressobj(_GZIP_WINDOW) if is_gzip(data) else None
        for piece in self._inflate(data) if self._inflater else [data]:
            yield self._recode(piece)

    def finish(self) -> bytes:
        """What was held back because it was too short to tell its encoding."""
        return self._text_head or b""

    def _inflate(self, data: bytes) -> Iterator[bytes]:
        while self._inflater is not None and not self._is_broken:
            if self._inflater.eof:
                # Files joined with cat hold several members, and tape tools pad the last with zeros.
                if not (data := data.lstrip(b"\0")):
                    return
                self._inflater = zlib.decompressobj(_GZIP_WINDOW)
            try:
                piece = self._inflater.decompress(data, _PIECE)
            except zlib.error:
                self._is_broken = True
                return
            data = self._inflater.unused_data if self._inflater.eof else self._inflater.unconsumed_tail
            self._inflated += len(piece)
            if self._inflated > UNPACKED_LIMIT:
                limit = UNPACKED_LIMIT >> 20
                raise UserError(f"{self._name} unpacks to over {limit} MiB; gunzip it and open that")
            yield piece
            if not data and len(piece) < _PIECE:
                return

    def _recode(self, data: bytes) -> bytes:
        if self._text_head is not None:
            data = self._text_head + data
            if len(data) < 4:
                self._text_head = data
                return b""
            self._text_head = None
            if encoding := wide_encoding(data):
                self._decoder = codecs.getincrementaldecoder(encoding)("replace")
                data = self._decoder.decode(data).encode()
            require_text(data, self._name)
            return data
        return self._decoder.decode(data).encode() if self._decoder else data
