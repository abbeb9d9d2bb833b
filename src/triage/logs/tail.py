"""A bare log that something else writes, as one stream that only ever grows."""

import contextlib
import os
import select
import stat
import tempfile
import threading
import time
from collections.abc import Iterable

from triage.logs.decompress import HEAD_BYTES, Unpacker, is_gzip, require_text, wide_encoding
from triage.text.errors import UserError

_PIECE = 1 << 20
_LANDMARK = 256
_CLOSE_CHECK_SECONDS = 0.1


class FollowedFile:
    """A Source. `size()` is what looks at the file again. Any thread may call it."""

    def __init__(self, name: str, descriptor: int) -> None:
        # Where the file was truncated or replaced. A break is always the start of a line.
        self.breaks: tuple[int, ...] = ()
        # True when no more can come.
        self.finished = False
        # Unix time of the last write.
        self.modified = time.time()
        # Whole sentences for the user.
        self.warnings: tuple[str, ...] = ()
        self._name = name
        self._descriptor = descriptor
        self._lock = threading.RLock()
        self._is_closed = False
        # A private copy, which holds history and whatever cannot be read in place.
        self._spool = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._spooled = 0

    def size(self) -> int:
        return self._spooled

    def read(self, offset: int, length: int) -> bytes:
        with self._lock:
            length = min(length, self._spooled - offset)
            return b"" if self._is_closed or length <= 0 else os.pread(self._spool.fileno(), length, offset)

    def wait(self) -> None:
        """Returns once a pipe has been closed by its writer; at once for a file."""

    def close(self) -> None:
        with self._lock:
            if not self._is_closed:
                self._is_closed = self.finished = True
                self._spool.close()
                os.close(self._descriptor)

    def _append(self, pieces: Iterable[bytes]) -> None:
        for piece in pieces:
            try:
                while piece:
                    written = os.pwrite(self._spool.fileno(), piece, self._spooled)
                    self._spooled += written
                    piece = piece[written:]
            except OSError as error:
                raise UserError(
                    f"cannot keep a copy of {self._name} ({error.strerror}); set TMPDIR to a roomier folder"
                ) from None

    def _end(self, unpacker: Unpacker) -> None:
        self._append([unpacker.finish()])
        if unpacker.is_damaged:
            self._warn(f"{self._name} is a damaged or incomplete gzip file; the part before that was read.")
        self.finished = True

    def _warn(self, sentence: str) -> None:
        if sentence not in self.warnings:
            self.warnings += (sentence,)


class _Pipe(FollowedFile):
    """Standard input or a named pipe, drained by a thread so that its writer never blocks."""

    def __init__(self, name: str, descriptor: int) -> None:
        super().__init__(name, descriptor)
        self._error: UserError | None = None
        self._thread = threading.Thread(target=self._drain, name="triage-pipe", daemon=True)
        self._thread.start()

    def wait(self) -> None:
        self._thread.join()
        if self._error:
            raise self._error

    def _drain(self) -> None:
        unpacker = Unpacker(self._name)
        try:
            while not self.finished:
                if select.select([self._descriptor], [], [], _CLOSE_CHECK_SECONDS)[0]:
                    self._take(unpacker)
        except (UserError, OSError) as error:
            # Closing the descriptor under `select` is how this thread is told to end.
            if not self._is_closed:
                self._error = UserError(str(error))
                self._warn(f"Reading stopped: {error}.")
            self.finished = True

    def _take(self, unpacker: Unpacker) -> None:
        with self._lock:
            if self._is_closed:
                return
            if data := os.read(self._descriptor, _PIECE):
                self._append(unpacker.feed(data))
                self.modified = time.time()
            else:
                self._end(unpacker)


class _Gzipped(FollowedFile):
    def unpack(self) -> None:
        self.modified = os.fstat(self._descriptor).st_mtime
        unpacker = Unpacker(self._name)
        while data := os.read(self._descriptor, _PIECE):
            self._append(unpacker.feed(data))
        self._end(unpacker)


class _Growing(FollowedFile):
    """A file on disk. Plain text is read in place, and copied as it is read in case it is truncated."""

    def __init__(self, name: str, descriptor: int, keep_history: bool) -> None:
        super().__init__(name, descriptor)
        self._keep_history = keep_history
        self._start_over()

    def size(self) -> int:
        with self._lock:
            if not self.finished:
                try:
                    self._look_again()
                except (UserError, OSError) as error:
                    self._warn(f"Reading stopped: {error}.")
                    self.finished = True
            return self._spooled if self._unpacker else self._base + self._length

    def read(self, offset: int, length: int) -> bytes:
        with self._lock:
            if self._is_closed or self._unpacker or offset + length <= self._spooled:
                return super().read(offset, length)
            kept = super().read(offset, length)
            return kept + self._read_in_place(offset + len(kept), length - len(kept))

    def _start_over(self) -> None:
        self._base = self._spooled
        self._length = 0
        self._head = self._tail = b""
        self._unpacker: Unpacker | None = None

    def _look_again(self) -> None:
        if self._was_rewritten():
            self._mark_break("truncated")
        self._take_growth()
        if (replacement := self._open_replacement()) is not None:
            self._keep_ahead(self._length)
            os.close(self._descriptor)
            self._descriptor = replacement
            self._mark_break("replaced")
            self._take_growth()

    def _was_rewritten(self) -> bool:
        """A file that is truncated and regrown between two looks need not be shorter, so compare bytes."""
        return (
            os.pread(self._descriptor, len(self._head), 0) != self._head
            or os.pread(self._descriptor, len(self._tail), self._length - len(self._tail)) != self._tail
        )

    def _open_replacement(self) -> int | None:
        with contextlib.suppress(OSError):
            status = os.stat(self._name)
            if stat.S_ISREG(status.st_mode) and not os.path.samestat(status, os.fstat(self._descriptor)):
                return os.open(self._name, os.O_RDONLY)
        return None

    def _take_growth(self) -> None:
        status = os.fstat(self._descriptor)
        self.modified = status.st_mtime
        if status.st_size <= self._length:
            return
        if len(self._head) < _LANDMARK:
            self._head = os.pread(self._descriptor, _LANDMARK, 0)
            if self._length == 0 and wide_encoding(self._head):
                self._unpacker = Unpacker(self._name)
        if self._unpacker:
            for at in range(self._length, status.st_size, _PIECE):
                piece = os.pread(self._descriptor, min(_PIECE, status.st_size - at), at)
                self._append(self._unpacker.feed(piece))
        self._length = status.st_size
        tail_length = min(_LANDMARK, self._length)
        self._tail = os.pread(self._descriptor, tail_length, self._length - tail_length)
        self._keep_ahead(_PIECE)

    def _keep_ahead(self, length: int) -> None:
        if self._keep_history and not self._unpacker:
            for _ in range(0, length, _PIECE):
                self._read_in_place(self._spooled, _PIECE)

    def _read_in_place(self, offset: int, length: int) -> bytes:
        length = min(length, self._base + self._length - offset)
        try:
            data = os.pread(self._descriptor, length, offset - self._base) if length > 0 else b""
            if not data or self._was_rewritten():
                return b""
        except OSError:
            return b""
        if self._keep_history and offset == self._spooled:
            try:
                self._append([data])
            except UserError:
                # With no room for a copy the file can still be followed, only not looked back on.
                self._keep_history = False
        return data

    def _mark_break(self, how: str) -> None:
        if not self._keep_history and not self._unpacker:
            self._spooled = self._base + self._length
            self._spool.truncate(self._spooled)
        if self._spooled > self._base:
            if super().read(self._spooled - 1, 1) != b"\n":
                self._append([b"\n"])
            self.breaks += (self._spooled,)
            self._warn(f"{self._name} was {how} while it was being read; what came before is kept.")
        self._start_over()


def follow_file(path: str | os.PathLike[str], *, keep_history: bool = True) -> FollowedFile:
    """Opens a log, or standard input for `-`. A caller that reads it once needs no history."""
    name = os.fspath(path)
    try:
        if name == "-":
            return _Pipe("standard input", os.dup(0))
        if os.path.isdir(name):
            raise UserError(f"{name} is a folder; give a log or a JSONL file inside it")
        return _follow_descriptor(name, os.open(name, os.O_RDONLY), keep_history)
    except FileNotFoundError:
        raise UserError(f"{name} does not exist; check the path") from None
    except OSError as error:
        raise UserError(
            f"cannot read {name} ({error.strerror}); check the path and its permissions"
        ) from None


def _follow_descriptor(name: str, descriptor: int, keep_history: bool) -> FollowedFile:
    mode = os.fstat(descriptor).st_mode
    if stat.S_ISFIFO(mode):
        return _Pipe(name, descriptor)
    if not stat.S_ISREG(mode):
        os.close(descriptor)
        raise UserError(f"{name} is a device; give a log or a JSONL file, or - for standard input")
    head = os.pread(descriptor, HEAD_BYTES, 0)
    log = _Gzipped(name, descriptor) if is_gzip(head) else _Growing(name, descriptor, keep_history)
    try:
        if isinstance(log, _Gzipped):
            log.unpack()
        elif not wide_encoding(head):
            require_text(head, name)
    except UserError:
        log.close()
        raise
    log.size()
    return log
