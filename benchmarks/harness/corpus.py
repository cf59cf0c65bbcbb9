"""The text that benchmark files are cut from. It is fetched on first use and never shipped.

english  The GNU Collaborative International Dictionary of English (Debian's dict-gcide, GPL) and
         Princeton University's WordNet 3.0 (dict-wn, WordNet licence): 880,000 distinct words.
chinese  Debian's fortunes-zh (GPL), debian-reference-zh-cn (GPL) and the running text of
         manpages-zh (GFDL): Chinese mixed with ASCII.
short    One 18-byte CRLF line of two words.
jsonl    The English text as JSON documents of about 2 KB, one a line.
source   The running Python's standard library (PSF licence), which no path was tuned to.
"""

import gzip
import json
import subprocess
import sysconfig
from pathlib import Path


def unpack_debian(package, folder):
    folder.mkdir()
    subprocess.run(["apt-get", "download", "-qq", package], cwd=folder, check=True)
    subprocess.run(["dpkg-deb", "-x", *folder.glob("*.deb"), folder], check=True)


def _clean(data):
    """Valid UTF-8 with LF line ends, on which all peers agree about the lines."""
    return data.decode(errors="ignore").replace("\r", "").replace("\0", "").encode()


def _gunzip(path):
    return gzip.decompress(path.read_bytes())


def english(package):
    gcide = _gunzip(package("dict-gcide") / "usr/share/dictd/gcide.dict.dz")
    return _clean(gcide + _gunzip(package("dict-wn") / "usr/share/dictd/wn.dict.dz"))


def chinese(package):
    fortunes = package("fortunes-zh") / "usr/share/games/fortunes"
    text = b"".join((fortunes / name).read_bytes() for name in ("chinese", "tang300", "song100"))
    text += _gunzip(next(package("debian-reference-zh-cn").rglob("*.zh-cn.txt.gz")))
    for page in sorted(package("manpages-zh").glob("usr/share/man/zh_CN/*/*.gz")):
        if not page.is_symlink():
            text += b"".join(x for x in _gunzip(page).splitlines(True) if not x.isascii())
    return _clean(text)


def short(package):
    return b"hello mapreduce!\r\n" * 100_000


def jsonl(package):
    text = english(package).decode()
    documents = (
        {"id": number, "source": "dictionary", "text": text[start : start + 2050]}
        for number, start in enumerate(range(0, len(text), 2050))
    )
    return "".join(json.dumps(document) + "\n" for document in documents).encode()


def source(package):
    files = sorted(Path(sysconfig.get_path("stdlib")).rglob("*.py"))
    return _clean(b"".join(f.read_bytes() for f in files if "site-packages" not in f.parts))
