"""Options. Flags, Spark's options, `help()` and Hadoop's keys follow from `declared`."""
