"""The repros that can be run by name: those shipped, and the user's own in ./repros."""

from dataclasses import dataclass
from pathlib import Path

from triage.planning.settings import Settings, parse_plan_file, parse_script_block
from triage.text.errors import UserError
from triage.text.source import FileSource

_PACKAGE = Path(__file__).resolve().parents[1]
_BLOCK_BYTES = 1 << 20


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


def read_repro(path: Path) -> Repro:
    try:
        with path.open("rb") as file:
            data = file.read(_BLOCK_BYTES)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Name a script or a plan.toml.") from None
    settings = (
        parse_plan_file(data, str(path)) if is_plan_file(path) else parse_script_block(data, str(path)) or {}
    )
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
