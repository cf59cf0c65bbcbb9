"""What a suite needs. A suite is a file in `suites/` whose cells are written as:

    @cell("count/{kind}", kind=data.KINDS)      # "SUITE/count/english" and so on
    def count(run, kind):
        path = data.text(kind, run.scaled(250 * MB))
        run.race(
            lambda: mr.TextInputFormat(path).count(),
            Peer("Polars", lambda: ..., at_least=2.5),
            size=path.stat().st_size,
        )

See `Run` for the rest: memory, other bounds, scratch folders and servers.
"""

from .cells import Peer, Run, SelfTimed, Skip, cell, last, need
from .data import GB, KB, MB, MiB

__all__ = ["GB", "KB", "MB", "MiB", "Peer", "Run", "SelfTimed", "Skip", "cell", "last", "need"]
