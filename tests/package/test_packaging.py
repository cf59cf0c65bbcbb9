import subprocess
import sys
from pathlib import Path

import pytest

import mrformats as mr
from needs import need_packages


def loaded_by(code, *arguments):
    """The top-level modules that `code` adds to a new interpreter."""
    program = f"import sys; old = {{*sys.modules}}\n{code}\nprint(*{{*sys.modules}} - old)"
    output = subprocess.check_output([sys.executable, "-c", program, *arguments], text=True)
    return {name.partition(".")[0] for name in output.splitlines()[-1].split()}


def test_reading_text_loads_nothing_slow(tmp_path):
    (tmp_path / "a").write_text("a\n")
    loaded = loaded_by("import mrformats; mrformats.TextInputFormat(sys.argv[1]).first()", tmp_path)
    assert loaded - sys.stdlib_module_names == {"mrformats"}


def test_every_public_name_imports_without_an_optional_package():
    loaded = loaded_by("from mrformats import *")
    assert {name for name in loaded - sys.stdlib_module_names if name[0] != "_"} == {"mrformats"}


@pytest.mark.parametrize("name", mr.__all__)
def test_public_classes_and_functions_explain_themselves(name):
    public = getattr(mr, name)
    assert not callable(public) or public.__doc__


@pytest.mark.parametrize(
    "cls", [mr.TextInputFormat, mr.NLineInputFormat, mr.FixedLengthInputFormat]
)
def test_a_notebook_can_show_a_formats_options(cls):
    assert all(option in cls.__doc__ for option in ("paths", "max_split_size", "recursive"))


def test_the_package_ships_its_types():
    folder = Path(mr.__file__).parent
    assert (folder / "py.typed").exists() and (folder / "_native.pyi").exists()


def test_the_stubs_match_the_extension(tmp_path):
    need_packages("mypy")
    # Only the stub is at issue here, so the optional packages that others import are not read.
    config = tmp_path / "mypy.ini"
    config.write_text(
        "[mypy]\nfollow_imports = skip\nignore_missing_imports = True\n"
        "[mypy-mrformats.*]\nfollow_imports = silent\n"
    )
    (tmp_path / "allowed").write_text("mrformats._native.__all__\n")  # PyO3 adds it
    command = [sys.executable, "-m", "mypy.stubtest", "--concise", "--mypy-config-file", config]
    command += ["--allowlist", "allowed", "--ignore-unused-allowlist"]
    done = subprocess.run(
        [*command, "mrformats._native"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
