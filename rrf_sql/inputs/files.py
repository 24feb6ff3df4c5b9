"""Opens a file, and tells its format from its first bytes, whatever its extension."""

import glob
import gzip
import re
import shutil
import sys
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO

from rrf_sql.builder.text import literal
from rrf_sql.errors import InputError
from rrf_sql.local.workspace import Workspace

MAX_LINE = 2_000_000
HEAD_CHARACTERS = 65_536


@dataclass(frozen=True)
class File:
    label: str
    path: Path
    magic: bytes

    @property
    def sql(self) -> str:
        """The path for a DuckDB reader, which would take brackets and stars as a pattern."""
        return literal(glob.escape(str(self.path)))

    @property
    def reader_options(self) -> str:
        return f"compression = '{'gzip' if self.is_gzip else 'uncompressed'}', hive_partitioning = false"

    @property
    def is_gzip(self) -> bool:
        return self.magic.startswith(b"\x1f\x8b")

    def open(self) -> IO[str]:
        if self.is_gzip:
            return gzip.open(self.path, "rt", encoding="utf-8-sig", errors="surrogateescape")
        return self.path.open(encoding="utf-8-sig", errors="surrogateescape")

    def head(self) -> str:
        """The start of the text, in whole lines where it has more than one."""
        try:
            with self.open() as stream:
                text = stream.read(HEAD_CHARACTERS)
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"{self.label}: cannot be read: {error}") from None
        if self.magic == b"PK\x03\x04":
            raise InputError(f"{self.label}: this is a workbook or a zip file; save the sheet as CSV UTF-8")
        self.require_utf8(iter(text.split("\n")))
        return text.rpartition("\n")[0] or text if len(text) == HEAD_CHARACTERS else text

    def require_utf8(self, lines: Iterator[str]) -> None:
        for number, line in enumerate(lines, 1):
            if re.search("[\0\udc80-\udcff]", line):
                raise InputError(f"{self.label}, line {number}: this is not UTF-8 text; save the file as UTF-8")

    def filled_line(self, n: int, blank: str = "\n") -> str:
        """The place of the nth line that is not blank. Readers skip blank lines, and do not count them."""
        with self.open() as stream:
            numbers = (number for number, line in enumerate(stream, 1) if line.strip(blank))
            return f"line {next(islice(numbers, n - 1, None), n)}"


def open_file(workspace: Workspace, name: str) -> File:
    """`-` is standard input. Pipes are copied, as readers go through their input more than once."""
    label, path = ("standard input", None) if name == "-" else (name, Path(name).expanduser().absolute())
    try:
        if path is None or not path.is_file():
            copy = workspace.folder / workspace.name("input")
            with path.open("rb") if path else sys.stdin.buffer as stream, copy.open("wb") as target:
                shutil.copyfileobj(stream, target)
            path = copy
        with path.open("rb") as stream:
            return File(label, path, stream.read(4))
    except (OSError, ValueError) as error:
        raise InputError(f"{label}: {getattr(error, 'strerror', error)}") from None
