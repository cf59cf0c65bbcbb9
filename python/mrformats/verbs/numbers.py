"""Keys that are neither floats nor small integers, in the form in which the core orders numbers."""

import math
import numbers
from typing import Any
lazy from fractions import Fraction

from .._optional import is_instance

_SHORT = 1 << 15


def rounded(key: Any) -> tuple[float, int, bytes] | None:
    """The nearest float, the side of it that `key` is on, and bytes that order the numbers there.

    `None` if `key` is not a number.
    """
    if is_instance(key, "numpy", "timedelta64"):  # NumPy counts it among the integers.
        return None
    if isinstance(key, numbers.Integral) or is_instance(key, "numpy", "bool_"):
        key = int(key)
    if not (isinstance(key, numbers.Real) or is_instance(key, "decimal", "Decimal")):
        return None
    try:
        exact = Fraction(*key.as_integer_ratio())
    except OverflowError:
        return float(key), 0, b""
    except ValueError:
        return math.nan, 0, b""
    try:
        distance = exact - Fraction(nearest := float(exact))
        side = (distance > 0) - (distance < 0)
    except OverflowError:
        nearest, side, distance = (math.inf, -1, exact) if exact > 0 else (-math.inf, 1, exact)
    return nearest, side, _continued_fraction(*distance.as_integer_ratio())


def _continued_fraction(numerator: int, denominator: int) -> bytes:
    """Its terms, and an infinite one to end them. At odd places a greater term is a less number."""
    terms = []
    while denominator:
        term, remainder = divmod(numerator, denominator)
        terms.append(_ordered(term))
        numerator, denominator = denominator, remainder
    return b"".join(_inverted(it) if at % 2 else it for at, it in enumerate([*terms, b"\xff"]))


def _ordered(term: int) -> bytes:
    if -_SHORT <= term < _SHORT:
        return b"\x80" + (term + _SHORT).to_bytes(2)
    size = (abs(term).bit_length() + 7) // 8
    magnitude = b"\x81" + size.to_bytes(4) + abs(term).to_bytes(size)
    return magnitude if term > 0 else _inverted(magnitude)


def _inverted(data: bytes) -> bytes:
    return bytes(255 - byte for byte in data)
