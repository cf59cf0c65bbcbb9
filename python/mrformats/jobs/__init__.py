"""Running work on splits: on this machine's processes, or on an engine that schedules them."""
