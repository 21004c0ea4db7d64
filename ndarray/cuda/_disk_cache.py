"""Compiled kernels and tuned choices on disk. The cache is disposable: any trouble is only a miss.

An entry is the SHA-256 of its key and contents, followed by the contents, so that neither a damaged
file nor one under the wrong name reaches the driver.
"""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import os
import re
import uuid
from pathlib import Path

DIGEST_BYTES = 32
MAX_BYTES, CHECKED_EVERY = 1 << 30, 64  # writes; the oldest entries then make way
OURS = re.compile(r"[0-9a-f]{64}\.(cubin|algorithm)|[0-9a-f]{32}\.part")

_writes = itertools.count()


def _digest(key: str, contents: bytes) -> bytes:
    return hashlib.sha256(key.encode() + contents).digest()


def has(directory: Path, key: str) -> bool:
    """Whether there is a cubin, which may yet be damaged."""
    return os.path.exists(os.path.expanduser(directory / f"{key}.cubin"))


def read(directory: Path, key: str, suffix: str = "cubin") -> bytes | None:
    try:
        entry = (directory.expanduser() / f"{key}.{suffix}").read_bytes()
    except (OSError, RuntimeError):
        return None
    contents = entry[DIGEST_BYTES:]
    return contents if entry[:DIGEST_BYTES] == _digest(key, contents) else None


def write(directory: Path, key: str, contents: bytes, suffix: str = "cubin") -> None:
    """Write under another name and rename, so that no reader sees half an entry."""
    with contextlib.suppress(OSError, RuntimeError):
        directory = directory.expanduser()
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft = directory / f"{uuid.uuid4().hex}.part"
        try:
            draft.write_bytes(_digest(key, contents) + contents)
            os.replace(draft, directory / f"{key}.{suffix}")
        finally:
            draft.unlink(missing_ok=True)
        if not next(_writes) % CHECKED_EVERY:
            shrink(directory, MAX_BYTES)


def entries(directory: Path) -> list[tuple[float, int, str]]:
    """The time, size and path of each of our files, oldest first."""
    found = []
    with contextlib.suppress(OSError, RuntimeError), os.scandir(directory.expanduser()) as files:
        for file in files:
            with contextlib.suppress(OSError):  # another process may have removed it
                if OURS.fullmatch(file.name):
                    found.append((file.stat().st_mtime, file.stat().st_size, file.path))
    return sorted(found)


def shrink(directory: Path, limit: int) -> None:
    found = entries(directory)
    total = sum(size for _, size, _ in found)
    for _, size, path in found:
        if total <= limit and limit:
            return
        total -= size
        with contextlib.suppress(OSError):
            os.unlink(path)
