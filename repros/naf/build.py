"""Building our CUDA kernel on first use."""

import hashlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from reprokit.errors import SetupError

SOURCES = Path(__file__).resolve().parent / "cuda"
SYMBOL = "makepad_cuda_pixal_naf_sample_f32"
FLAGS = ("-O3", "-std=c++17", "-shared", "-Xcompiler", "-fPIC")


def find_nvcc() -> str | None:
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
    return shutil.which("nvcc") or shutil.which("nvcc", path=toolkit / "bin")


def build_kernel(capability: tuple[int, int]) -> Path:
    """The library for this compute capability, cached by its sources, flags and compiler."""
    nvcc = find_nvcc()
    if nvcc is None:
        raise SetupError("the CUDA kernel needs nvcc; put it on PATH, set CUDA_HOME, or use --sampler sparse")
    flags = (*FLAGS, "-arch=sm_{}{}".format(*capability))
    library = _cache_folder() / f"libnaf-{_fingerprint(nvcc, flags)}.so"
    if not library.exists():
        _compile(nvcc, flags, library)
    return library


def _cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "triage" / "naf"


def _fingerprint(nvcc: str, flags: tuple[str, ...]) -> str:
    digest = hashlib.sha256(" ".join((_run_nvcc(nvcc, "--version"), *flags)).encode())
    for source in sorted(SOURCES.glob("*.cu*")):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:16]


def _compile(nvcc: str, flags: tuple[str, ...], library: Path) -> None:
    try:
        library.parent.mkdir(parents=True, exist_ok=True)
        # Renamed into place, so that an interrupted or concurrent build never leaves half a library.
        with tempfile.TemporaryDirectory(dir=library.parent) as folder:
            built = Path(folder) / library.name
            _run_nvcc(nvcc, *flags, str(SOURCES / "sampler.cu"), "-o", str(built))
            built.replace(library)
    except OSError as error:
        raise SetupError(
            f"cannot write {library.parent} ({error.strerror}); set XDG_CACHE_HOME to a writable folder"
        ) from error


def _run_nvcc(nvcc: str, *arguments: str) -> str:
    process = subprocess.run([nvcc, *arguments], capture_output=True, text=True, errors="replace")
    if process.returncode:
        lines = process.stderr.strip().splitlines() or [f"status {process.returncode}"]
        cause = next((line for line in lines if "error" in line or "fatal" in line), lines[-1])
        raise SetupError(f"nvcc failed ({cause}); use a CUDA toolkit for this GPU, or --sampler sparse")
    return process.stdout
