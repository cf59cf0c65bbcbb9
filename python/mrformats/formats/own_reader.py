"""What a user's reader does with its split, which decides how its files may be planned.

A reader that ignores its range would give a file once for each split. One that keeps to it would
stop at a compressed file's stored size. Where the code does not tell, files are kept whole and are
measured, which is right for both.
"""

from functools import lru_cache
from typing import Any, NamedTuple

from ..source.inspection import PASSED_ON, Code, is_ours, uses_of_argument

_METHOD = "create_record_reader"


class OwnReader(NamedTuple):
    uses: set[str]  # the split's attributes, and the methods that it is given to
    names: set[str]  # all that the reader and its helpers name

    @property
    def opens_the_file(self) -> bool:
        return "open" in self.uses and _METHOD not in self.uses

    @property
    def calls_a_reader(self) -> bool:
        return _METHOD in self.uses | self.names

    @property
    def ignores_range(self) -> bool:
        """Certainly so."""
        return bool(self.uses) and self.uses <= {"open", "path", "length"}

    @property
    def keeps_to_range(self) -> bool:
        """Evidently so: it takes both ends, and seeks in any file that it opens."""
        ends = self.uses | (self.names if PASSED_ON in self.uses else set())
        seeks = "seek" in self.names or "open" not in self.names
        return not self.uses or _METHOD in self.uses or ({"start", "length"} <= ends and seeks)

    @property
    def may_use_length(self) -> bool:
        return not self.uses <= {"open", "path", "start"}


def own_reader(cls: type) -> OwnReader:
    return _inspected(cls, *(vars(base)[_METHOD] for base in cls.__mro__ if _METHOD in vars(base)))


@lru_cache(16)
def _inspected(cls: type, *methods: Any) -> OwnReader:
    uses = {_METHOD}
    for method in methods:
        if _METHOD in uses and not is_ours(method):  # Each hands the split on to `super()`'s.
            uses = (uses - {_METHOD}) | uses_of_argument(method, 1, ("open", _METHOD))
    return OwnReader(uses, Code(methods[:1], cls).names)
