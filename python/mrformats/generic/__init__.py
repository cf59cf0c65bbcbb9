"""What a format inherits when it defines only its splits and their records.

A format is a list of `parts`. A `selection` of them is a share, or what is left after a stop, and
the `reader` walks a selection. The file formats do the same things natively.
"""
