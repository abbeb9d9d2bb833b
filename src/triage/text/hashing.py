"""SHA-256. hashlib is imported only on use, since OpenSSL would add 3 MB to the recorder."""

from collections.abc import Iterable
from pathlib import Path


def sha256_of(blocks: Iterable[bytes]) -> str:
    import hashlib

    digest = hashlib.sha256()
    for block in blocks:
        digest.update(block)
    return digest.hexdigest()


def sha256_of_file(path: Path) -> str:
    with path.open("rb") as file:
        return sha256_of(iter(lambda: file.read(1 << 18), b""))
