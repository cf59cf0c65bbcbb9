"""Random chains of all the verbs over `(key, text)`, with what plain Python makes of them."""

from collections import defaultdict
from operator import add

import mrformats as mr


def pairs(folder, rng, count=600, name="in"):
    (folder := folder / name).mkdir()
    for part in "ab":
        keys = rng.choices(["", "a", "a\0", "é", "long" * 5, *map(str, range(150))], k=count)
        (folder / part).write_text("".join(f"{key}\t{rng.randrange(99)}\n" for key in keys))
    return mr.KeyValueTextInputFormat(folder, max_split_size=rng.choice([None, 3 * count]))


def grouped(records):
    groups = defaultdict(list)
    for key, value in records:
        groups[key].append(value)
    return dict(sorted(groups.items()))


def first_of_each(records, key=lambda record: record):
    firsts = {}
    for record in records:
        firsts.setdefault(key(record), record)
    return list(firsts.values())


def joined(left, right, how):
    left, right = grouped(left), grouped(right)
    keys = {"inner": left.keys() & right, "left": left, "outer": left.keys() | right}[how]
    return [
        (key, (one, other))
        for key in sorted(keys)
        for one in left.get(key, [None])
        for other in right.get(key, [None])
    ]


class Listed(mr.InputFormat):
    def __init__(self, records):
        self.records = records

    def get_splits(self):
        return [0, 1, 2]

    def create_record_reader(self, split):
        return self.records[len(self.records) * split // 3 : len(self.records) * (split + 1) // 3]


def permuted(records, seed):
    return [records[number] for number in Listed(range(len(records))).shuffle(seed)]


def rekey(record):
    return record[1][:2], record[0] + "."


def twice(record):
    return [record, (record[0] + "x", record[1])]


def is_kept(record):
    return not record[1].endswith("3")


def tail(record):
    return record[1][-2:]


OTHER = [(str(n // 2 * 3), f"r{n}") for n in range(90)] + [("none", "r")]
SPARK_JOINS = {"inner": "join", "left": "leftOuterJoin", "outer": "fullOuterJoin"}


def join_step(how):
    return (
        lambda fmt: fmt.join(Listed(OTHER), how).map_values(str),
        lambda it: [(key, str(value)) for key, value in joined(it, OTHER, how)],
    )


# What each does to a format, and to a list.
STEPS = [
    (lambda fmt: fmt.map(rekey), lambda it: list(map(rekey, it))),
    (lambda fmt: fmt.flat_map(twice), lambda it: [out for one in it for out in twice(one)]),
    (lambda fmt: fmt.filter(is_kept), lambda it: list(filter(is_kept, it))),
    (lambda fmt: fmt.map_batches(list), list),
    (lambda fmt: mr.MultipleInputs([(fmt, None)] * 2), lambda it: it * 2),
    (lambda fmt: fmt.sort_by_key(), lambda it: sorted(it, key=lambda record: record[0])),
    (lambda fmt: fmt.distinct(), first_of_each),
    (lambda fmt: fmt.distinct(tail), lambda it: first_of_each(it, tail)),
    (lambda fmt: fmt.shuffle(7), lambda it: permuted(it, 7)),
    (
        lambda fmt: fmt.reduce_by_key(add),
        lambda it: [(key, "".join(values)) for key, values in grouped(it).items()],
    ),
    (
        lambda fmt: fmt.group_by_key().map_values("|".join),
        lambda it: [(key, "|".join(values)) for key, values in grouped(it).items()],
    ),
    *map(join_step, SPARK_JOINS),
]


def random_chain(folder, rng, most=4):
    """A format with at least one shuffle in it, and its records."""
    fmt = pairs(folder, rng)
    expected, steps = list(fmt), [rng.choice(STEPS[5:]), *rng.choices(STEPS, k=rng.randrange(most))]
    for verb, model in rng.sample(steps, len(steps)):
        fmt, expected = verb(fmt), model(expected)
    return fmt, expected
