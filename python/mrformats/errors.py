"""What bad input raises."""


class InputError(Exception):
    """Input that cannot be read: `path` is the file and `offset` the record's byte, if known."""

    def __init__(self, message: str, path: str | None = None, offset: int | None = None) -> None:
        super().__init__(message)
        self.path = path
        self.offset = offset


class DecodeError(InputError, ValueError):
    """A record is not valid text in the format's `encoding`, or its file is not text at all."""


class CorruptInputError(InputError):
    """A file is truncated or damaged, or is not what its name or its format says."""


class RecordTooLargeError(InputError):
    """A record is longer than `max_record_size`."""


class InputChangedError(InputError):
    """A file is no longer the one that was listed when the format was made."""


class DatabaseError(Exception):
    """A database or HBase refused a request, or could not be reached."""
