"""Formats as users write them, which several tests share."""

import mrformats as mr


class Squares(mr.InputFormat):
    def __init__(self, *sizes, label="n"):
        self.sizes, self.label = sizes, label

    def get_splits(self):
        return [(sum(self.sizes[:i]), size) for i, size in enumerate(self.sizes)]

    def create_record_reader(self, split):
        return ((n, f"{self.label}{n * n}") for n in range(split[0], sum(split)))


class Listed(mr.InputFormat):
    def __init__(self, *splits):
        self.splits = splits

    def get_splits(self):
        return list(range(len(self.splits)))

    def create_record_reader(self, split):
        for record in self.splits[split]:
            if isinstance(record, Exception):
                raise record
            yield record


FORMAT = Squares(3, 0, 5, 1, 4)
RECORDS = [(n, f"n{n * n}") for n in range(13)]
