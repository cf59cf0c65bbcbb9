"""Formats over SQL databases.

`database` speaks portable SQL through SQLAlchemy, and `sqlite`, `postgres` and `mysql` refine it.
Reading is `source` (the rows meant), `splits`, `arrow` and `input`. Writing is `target` (the
table, and how records fit it), `staging` and `output`.
"""

from .input import DBInputFormat
from .output import DBOutputFormat
from .splits import DBSplit

__all__ = ["DBInputFormat", "DBOutputFormat", "DBSplit"]
