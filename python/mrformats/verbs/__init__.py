"""Sources made from other sources, one kind in each file."""
