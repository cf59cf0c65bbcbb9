from os import PathLike

__version__: str

class Layout:
    @staticmethod
    def text(
        separator: bytes, validate: bool, compression: str | None, level: int | None
    ) -> Layout: ...
    @staticmethod
    def sequence(
        key_class: str | None,
        value_class: str | None,
        metadata: dict[str, str],
        compression_type: str,
        compression: str | None,
        level: int | None,
    ) -> Layout: ...

class PartWriter:
    def __init__(
        self,
        layout: Layout,
        output: str,
        folder: str,
        task: int,
        named: bool,
        storage_options: dict[str, str],
        threads: int | None,
    ) -> None: ...
    def write(self, record: object) -> None: ...
    def write_all(self, records: object) -> None: ...
    def write_arrow(self, capsule: object) -> bool: ...
    def finish(self) -> list[str]: ...
    def abort(self) -> None: ...

class FileLock:
    @property
    def held(self) -> bool: ...
    @staticmethod
    def if_free(path: str | PathLike[str]) -> FileLock | None: ...

def resolve_output(path: str, options: dict[str, str]) -> str: ...
def exchange_folders(one: str | PathLike[str], other: str | PathLike[str]) -> bool: ...
def sync_folder(folder: str | PathLike[str]) -> None: ...
