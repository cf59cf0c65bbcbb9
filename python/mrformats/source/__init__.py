"""Where records come from: the `Source` protocol, and all that is written once over it.

`files` is the native source. The others are `parted`: a list of `parts`, which one `reader` walks.
"""
