"""A split's file as a binary file object, decompressed, on any store."""

import io
from typing import Any, BinaryIO, cast

from .._native import Files, FileSplit

_BUFFER_SIZE = 1 << 18


def open_decoded(files: Files, split: FileSplit) -> BinaryIO:
    return cast(BinaryIO, io.BufferedReader(_RawFile(files, split), _BUFFER_SIZE))


class _RawFile(io.RawIOBase):
    _file: Any = None  # until it has opened
    failure: OSError | None = None  # the store's, which a decoder may pass on among its own

    def __init__(self, files: Files, split: FileSplit) -> None:
        self._file = files.open_file(split)
        self._position, self._path = 0, split.path

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            data = self._file.read_at(self._position, len(buffer))
        except OSError as error:
            self.failure = error
            raise
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        offset += self._file.size() if whence == io.SEEK_END else self._position * whence
        if offset < 0:
            raise ValueError(f"{self._path}: cannot seek to {offset}")
        self._position = offset
        return offset

    def close(self) -> None:
        if self._file:
            self._file.close()
        super().close()
