"""Fetches the datasets' public originals, and checks them."""

import gzip
import hashlib
import io
import os
import zipfile
import zlib
from collections.abc import Callable, Sequence
from http.client import HTTPException
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote
from urllib.request import urlopen

from streamad import StreamadError, track

BLOCK = 1 << 20


class Original(NamedTuple):
    url: str
    sha256: str
    """Of the content: unpacked, if the file is gzipped or zipped."""
    content: Callable[[bytes], bytes] = bytes
    """Picks what is hashed, where that is not the whole file."""

    @property
    def name(self) -> str:
        return unquote(self.url.rpartition("/")[2])

    def read(self, folders: Sequence[Path]) -> bytes:
        """The checked content, from one of the folders, or else downloaded into the last."""
        for path in (folder / (self.name + end) for folder in folders for end in ("", ".gz")):
            if path.exists():
                return self._checked(path.read_bytes(), str(path))
        mirror = os.environ.get("STREAMAD_DATA_MIRROR")
        url = f"{mirror.rstrip('/')}/{quote(self.name)}" if mirror else self.url
        try:
            data = _download(url, self.name)
        except (OSError, HTTPException, ValueError) as error:
            raise StreamadError(
                f"cannot download {url} ({error}); fetch {self.url} and put it in {folders[0]}"
            ) from error
        content = self._checked(data, url)
        write_whole(folders[-1] / self.name, data)
        return content

    def _checked(self, data: bytes, source: str) -> bytes:
        try:
            content = self.content(_unpacked(data, self.name))
        except (
            OSError,
            EOFError,
            LookupError,
            ValueError,
            zipfile.BadZipFile,
            zlib.error,
        ) as error:
            raise StreamadError(f"{source} is damaged, or is not {self.name}: {error}") from error
        if (found := hashlib.sha256(content).hexdigest()) != self.sha256:
            raise StreamadError(f"{source} has the sha256 {found}, and should have {self.sha256}")
        return content


def _download(url: str, name: str) -> bytes:
    with urlopen(url, timeout=30) as response:
        blocks = iter(lambda: response.read(BLOCK), b"")
        total = int(response.headers.get("Content-Length", 0)) // BLOCK + 1
        return b"".join(track(blocks, f"Downloading {name}", total))


def _unpacked(data: bytes, name: str) -> bytes:
    if data.startswith(b"\x1f\x8b"):
        data = gzip.decompress(data)
    if name.endswith(".zip"):
        archive = zipfile.ZipFile(io.BytesIO(data))
        return archive.read(max(archive.infolist(), key=lambda member: member.file_size))
    return data


def write_whole(path: Path, data: bytes) -> None:
    """Write a file so that an interruption leaves all of it or none."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.{os.getpid()}.partial")
    partial.write_bytes(data)
    partial.replace(path)
