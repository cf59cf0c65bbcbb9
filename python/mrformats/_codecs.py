"""What the core needs from Python's codecs, so that every name means what it does in Python."""

import codecs
from collections.abc import Callable
from functools import cache

_NO_CHARACTER = "\ufffd"
_LEAST_TRAIL_BYTE = 0x30
_JAPANESE_EUC = ("euc_jp", "euc_jis_2004", "euc_jisx0213")
_STATELESS_MULTI_BYTE = (
    *("gb2312", "gbk", "gb18030", "big5", "big5hkscs", "cp950", "euc_kr", "cp949", "johab"),
    *("cp932", "shift_jis", "shift_jis_2004", "shift_jisx0213", *_JAPANESE_EUC),
)
# ISO-2022-KR names its character set once, at the top of the file, for all the lines below.
_PREAMBLES = {"iso2022_kr": b"\x1b$)C"}


class TextCodec:
    """An encoding and an error handler."""

    def __init__(self, encoding: str, errors: str) -> None:
        try:
            "\n".encode(encoding)
            codecs.lookup_error(errors)
        except LookupError as error:
            raise ValueError(f"encoding={encoding!r}, errors={errors!r}: {error}") from None
        self.name = codecs.lookup(encoding).name.removesuffix("-sig")
        self.errors = errors

    @property
    def table(self) -> tuple[str, str, bytes] | None:
        """The arguments of the core's `CharTable`, or `None` if the encoding has states."""
        return _table(self.name)

    def encode_delimiter(self, delimiter: str) -> bytes:
        def stands_for_itself(c: str) -> bool:
            return c <= " " and c not in "\x0e\x0f\x1b" and c.encode(self.name) == c.encode()

        if self.table is None and not all(map(stands_for_itself, delimiter)):
            raise ValueError(
                f"in {self.name} the bytes of this delimiter depend on the text before it; "
                "one of spaces, tabs and line ends would work"
            )
        return delimiter.encode(self.name)

    def decoder(self, big_endian: bool) -> Callable[[bytes, str], tuple[str, int]]:
        """What decodes one record, given the handler, as `codecs.getdecoder` does."""
        name = self.name
        if name in ("utf-16", "utf-32"):
            name += "-be" if big_endian else "-le"
        decode = codecs.getdecoder(name)
        if preamble := _PREAMBLES.get(name):
            return lambda record, errors: decode(preamble + record, errors)
        return decode


@cache
def _table(name: str) -> tuple[str, str, bytes] | None:
    multi_byte = name in _STATELESS_MULTI_BYTE
    decoder = codecs.getincrementaldecoder(name)
    try:
        singles = [decoder("replace").decode(bytes([byte]), multi_byte) for byte in range(256)]
    except UnicodeError:
        return None
    if set(map(len, singles)) != {1}:
        return None
    double = "".join(_row(name, lead) for lead in range(0x80, 0x100)) if multi_byte else ""
    return "".join(singles), double, b"\x8f" if name in _JAPANESE_EUC else b""


def _row(name: str, lead: int) -> str:
    """The character that `lead` makes with each second byte."""
    trails = bytes(range(_LEAST_TRAIL_BYTE, 0x100))
    lines = bytearray([lead, 0, ord("\n")]) * len(trails)
    lines[1::3] = trails
    # The padding keeps a long sequence that is cut short from swallowing the last line ends.
    pairs = (lines + b"\n" * 8).decode(name, "replace").split("\n")[: len(trails)]
    row = "".join([pair if len(pair) == 1 else _NO_CHARACTER for pair in pairs])
    return _NO_CHARACTER * _LEAST_TRAIL_BYTE + row
