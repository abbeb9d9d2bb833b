"""Opens whatever the user names: a session, a bundle or a bare log."""

from contextlib import closing
from pathlib import Path

from triage.analysis.answer.summary import Summary, summarise
from triage.logs.reader import DEFAULT_STALL, BareLogReader
from triage.session.layout import HEADER, MANIFEST, sessions_folder
from triage.session.reader import Reader, SessionReader
from triage.session.unzip import looks_like_zip
from triage.text.errors import UserError


def locate(name: str | Path, sessions: str | None = None) -> Path:
    """A path, or the name of something in the sessions folder."""
    path = Path(name).expanduser()
    try:
        if path.name in (HEADER, MANIFEST) and path.exists() and (path.parent / HEADER).is_file():
            return path.parent
        if str(name) == "-" or path.exists():
            return path
        if (sessions_folder(sessions) / path).exists():
            return sessions_folder(sessions) / path
    except OSError as error:
        raise UserError(
            f"Cannot read {name}: {error.strerror}. Check the path and its permissions."
        ) from None
    raise UserError(
        f"{name} does not exist. Name a session, a bundle or a log; `triage list` shows sessions."
    )


def open_reader(
    path: Path,
    maps: tuple[str, ...] = (),
    pattern: str | None = None,
    stall: float = DEFAULT_STALL,
    follow: bool = True,
) -> Reader:
    """`stall` and `follow` matter only for a bare log, which has no plan and no recorder."""
    if path.is_dir() or looks_like_zip(path):
        return SessionReader(path, maps, pattern)
    return BareLogReader(path, maps, pattern, stall, follow)


def read_summary(path: Path, maps: tuple[str, ...] = (), pattern: str | None = None) -> Summary:
    with closing(open_reader(path, maps, pattern, follow=False)) as reader:
        return summarise(reader.read_all())
