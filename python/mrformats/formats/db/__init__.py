"""Formats over SQL databases.

Imports run one way. `client` speaks portable SQL through SQLAlchemy. On it stand `query` (the rows
meant), `planner`, `arrow` and `loader`. `database` picks among those, and `sqlite`, `postgres` and
`mysql` refine it. Reading ends in `input`. Writing is `target` (the table, and how records fit it),
`writer`, `staging` and `output`.
"""

from .input import DBInputFormat
from .output import DBOutputFormat
from .splits import DBSplit

__all__ = ["DBInputFormat", "DBOutputFormat", "DBSplit"]
