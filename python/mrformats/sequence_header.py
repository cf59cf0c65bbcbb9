"""What a SequenceFile says of itself."""

from typing import NamedTuple


class SequenceHeader(NamedTuple):
    """Java's class names, the codec's name, `"record"` or `"block"`, and the writer's metadata."""

    key_class: str
    value_class: str
    compression: str | None
    compression_type: str | None
    metadata: dict[str, str]
