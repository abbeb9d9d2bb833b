"""Records the interpreter, the files that it loads, and the variables that the user's code reads.

An audit hook would see more, but it slows every `id()` for the rest of the run. Each hook here returns before
the real work begins, so none is in a traceback. The recorder's half is in recorder/provenance/sightings.py.
"""

import _frozen_importlib_external as importer  # type: ignore[import-not-found,unused-ignore]
import os
import sys

# The script may replace those of `os` with mocks.
from posix import getcwd, stat

from .files import append

PATH = os.path.join(os.environ["TRIAGE_STACKS"], "inputs")
NOT_OWN = (os.path.dirname(os.__file__) + "/", "<")
MAPPING_FILES = ("os.py", "<frozen os>", "_collections_abc.py", "<frozen _collections_abc>")

make_spec = importer.spec_from_file_location
encode_name, decode_name = os.environ.encodekey, os.environ.decodekey
unread = set(os.environ)
# The very objects that iteration has given out. Copying the environment reads no variable in particular.
listed: "dict[str, str]" = {}
is_compiling: "type[bool]" = bool


def install() -> None:
    agent = os.path.dirname(os.path.dirname(__file__))
    record("python", sys.executable, *(entry for entry in sys.path if entry != agent))
    record_file(getattr(sys, "argv", [""])[0])
    for module in (importer, sys.modules.get("importlib.util")):
        if module:
            vars(module)["spec_from_file_location"] = spec_from_file_location
    vars(os.environ).update(encodekey=encodekey, decodekey=decodekey)
    watch_ctypes()


def spec_from_file_location(name: str, location: object = None, **options: object) -> object:
    """Every import from a file comes through here, and so do `python -m` and pytest."""
    global is_compiling
    record_file(location)
    if name == "ctypes._endian":
        watch_ctypes()
    elif name in ("torch", "ttnn"):
        record("framework", name)
    elif name == "torch._dynamo":
        is_compiling = getattr(sys.modules.get("torch.compiler"), "is_dynamo_compiling", bool)
    return make_spec(name, location, **options)  # type: ignore[arg-type,unused-ignore]


class LibraryName:
    """A CDLL is given its name just before it is loaded."""

    def __set__(self, library: object, name: object) -> None:
        vars(library)["_name"] = name
        record_file(name)


def watch_ctypes() -> None:
    library = getattr(sys.modules.get("ctypes"), "CDLL", None)
    if library:
        library._name = LibraryName()


def decodekey(name: str) -> str:
    text = decode_name(name)
    if not is_compiling():
        listed[text] = text
    return text


def encodekey(name: str) -> str:
    encoded = encode_name(name)
    # torch.compile traces this function too, and a look at the frames would break its graph.
    if not is_compiling() and name in unread and listed.pop(name, None) is not name:
        record_variable(name)
    return encoded


def record_variable(name: str) -> None:
    try:
        frame = sys._getframe(2)
        if frame.f_code.co_name != "__getitem__":
            return
        while frame.f_back and frame.f_code.co_filename.rpartition("/")[2] in MAPPING_FILES:
            frame = frame.f_back
        if frame.f_code.co_filename == "<string>" or is_own(frame.f_code.co_filename):
            unread.discard(name)
            record("variable", name)
    except Exception:
        return


def is_own(path: str) -> bool:
    return not path.startswith(NOT_OWN) and "-packages/" not in path


def record_file(location: object) -> None:
    try:
        path = os.fsdecode(location)  # type: ignore[arg-type]
        if is_own(path):
            record("file", os.path.join(getcwd(), path), str(stat(path).st_mtime_ns))
    except Exception:
        return


def record(*fields: str) -> None:
    try:
        append(PATH, os.fsencode("\0".join(fields)) + b"\0\n")
    except Exception:
        return
