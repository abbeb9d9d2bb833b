"""The repros that can be run by name: those shipped, and the user's own in ./repros."""

import contextlib
from dataclasses import dataclass, replace
from pathlib import Path

from triage.planning.settings import Settings, parse_plan_file, parse_script_block
from triage.text.errors import UserError
from triage.text.source import FileSource

_PACKAGE = Path(__file__).resolve().parents[1]
_BLOCK_BYTES, _MOST_SCRIPTS = 1 << 20, 12
# Run as scripts, these would pass without doing anything.
_NO_SCRIPTS = ("test_*.py", "*_test.py", "conftest.py", "setup.py")


@dataclass(frozen=True)
class Repro:
    name: str
    path: Path
    description: str
    settings: Settings
    shipped: bool


def shipped_folder() -> Path:
    """In the package once installed, and beside src/ in a checkout."""
    return _PACKAGE / "repros" if (_PACKAGE / "repros").is_dir() else _PACKAGE.parents[1] / "repros"


def find_repros() -> list[Repro]:
    own = Path("repros").resolve()
    paths = sorted(shipped_folder().glob("*.py"), key=lambda path: (path.stem != "demo", path.name))
    if own != shipped_folder():
        paths += sorted(own.glob("[!_.]*.py"))
    return [_listed(path) for path in (*paths, *sorted(own.glob("*.toml"))) if path.is_file()]


def folder_scripts() -> list[Repro]:
    """Return the scripts in the working folder that were changed last, in the order of their names."""
    changed: dict[Path, float] = {}
    for path in (*Path().glob("[!_.-]*.py"), *Path().glob("[!_.-]*.sh")):
        with contextlib.suppress(OSError):
            if path.is_file() and not any(map(path.match, _NO_SCRIPTS)):
                changed[path] = path.stat().st_mtime
    newest = sorted(changed, key=changed.__getitem__)[-_MOST_SCRIPTS:]
    return [replace(_listed(path), name=path.name, shipped=False) for path in sorted(newest)]


def read_repro(path: Path) -> Repro:
    try:
        with path.open("rb") as file:
            data = file.read(_BLOCK_BYTES)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Name a script or a plan.toml.") from None
    parse = parse_plan_file if is_plan_file(path) else parse_script_block
    settings = parse(data, str(path)) or {}
    shipped = path.resolve().parent == shipped_folder() and not is_plan_file(path)
    return Repro(path.stem.replace("_", "-"), path, settings.get("description", ""), settings, shipped)


def is_plan_file(path: Path) -> bool:
    """An editor may have saved it as plan.toml.txt, whereas read.toml.py is a script."""
    if ".toml" not in path.name.lower() or path.suffix in (".py", ".sh"):
        return False
    return path.suffix.lower() == ".toml" or not FileSource(path).read(0, 4).startswith((b"#!", b"\x7fELF"))


def _listed(path: Path) -> Repro:
    try:
        return read_repro(path)
    except UserError as error:
        return Repro(path.stem.replace("_", "-"), path, str(error), {}, shipped=False)
