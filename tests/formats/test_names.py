"""Wrong names get the right ones, and every declared option reaches the core."""

import inspect

import pytest

import mrformats as mr
from mrformats.options.declared import options_in
from mrformats.options.registry import INPUTS, OUTPUTS


@pytest.mark.parametrize(
    ("cls", "typed", "meant"),
    [
        (mr.TextInputFormat, "max_splitsize", "max_split_size"),
        (mr.TextInputFormat, "maxSplitSize", "max_split_size"),
        (mr.TextInputFormat, "lineSep", "delimiter"),
        (mr.TextInputFormat, "delimeter", "delimiter"),
        (mr.TextInputFormat, "recursiveFileLookup", "recursive"),
        (mr.KeyValueTextInputFormat, "sep", "separator"),
        (mr.FixedLengthInputFormat, "recordLength", "record_length"),
        (mr.TextOutputFormat, "mode", "overwrite"),
        (mr.SequenceFileOutputFormat, "keyClass", "key_class"),
    ],
)
def test_a_wrong_option_names_the_right_one(tmp_path, cls, typed, meant):
    with pytest.raises(TypeError, match=f"'{typed}'; did you mean '{meant}'"):
        cls(tmp_path, **{typed: "x"})


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("getSplits", "get_splits"), ("toPandas", "to_pandas"), ("mapPartitions", "map_splits")],
)
def test_a_wrong_method_names_the_right_one(tmp_path, typed, meant):
    with pytest.raises(AttributeError, match=f"did you mean '{meant}'"):
        getattr(mr.TextInputFormat(tmp_path), typed)


def test_a_propertys_own_error_is_kept():
    class Broken(mr.InputFormat):
        size = property(lambda self: self.sizes.total)
        sizes = ()

    with pytest.raises(AttributeError, match="total"):
        _ = Broken().size


@pytest.mark.parametrize("name", ["isSplitable", "is_splitable", "createRecordReader"])
def test_a_method_under_hadoops_name_is_refused(name):
    with pytest.raises(TypeError, match="would never be called"):
        type("Ported", (mr.TextInputFormat,), {name: lambda self, it: False})


@pytest.mark.parametrize("cls", [*INPUTS.values(), *OUTPUTS.values(), mr.FileInputFormat])
def test_help_shows_every_option_and_each_default_works(tmp_path, cls):
    parameters = dict(list(inspect.signature(cls).parameters.items())[1:])
    assert list(parameters) == list(options_in(cls._declaration.options))
    assert [name for name in parameters if f"{name}: " not in cls.__doc__] == []
    defaults = {n: 1 if p.default is p.empty else p.default for n, p in parameters.items()}
    assert repr(cls(tmp_path, **defaults)).startswith(cls.__name__)
