"""Writes a result whole or not at all."""

import io
import os
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from rrf_sql.builder.text import identifier, literal
from rrf_sql.errors import OutputError, shown

if TYPE_CHECKING:
    from rrf_sql.local.workspace import Workspace

COPY_OPTIONS = {
    "trec": "FORMAT csv, HEADER false, SEP ' ', QUOTE '', ESCAPE ''",
    "csv": "FORMAT csv, HEADER true",
    "tsv": "FORMAT csv, HEADER true, SEP '\t'",
    "json": "FORMAT json, ARRAY true",
    "jsonl": "FORMAT json",
    "parquet": "FORMAT parquet",
}
FORMATS = ("table", *COPY_OPTIONS, "xlsx")
EXTENSIONS = {**{name: name for name in FORMATS}, "run": "trec", "ndjson": "jsonl", "pq": "parquet"}
TERMINAL_ROWS = 200
SHEET_ROWS, CELL_CHARACTERS = 1_048_575, 32_767


def format_of(path: str | None) -> str | None:
    """The format that a file's extension names, if any."""
    return EXTENSIONS.get(Path((path or "").lower().removesuffix(".gz")).suffix[1:])


@contextmanager
def replacing(path: str | os.PathLike[str] | None) -> Iterator[Path]:
    """A scratch file, which becomes `path`, or goes to standard output, once the block has ended well."""
    label = "standard output" if path in (None, "-") else os.fspath(path or "")
    try:
        target = None if path in (None, "-") else Path(path or "").expanduser()
        if target is not None and target.is_dir():
            raise OutputError(f"{label} is a folder")
        if target is None or (target.exists() and not target.is_file()) or target.parent == Path("/dev"):
            with TemporaryDirectory(prefix="rrf-sql-") as folder:
                yield Path(folder, "result")
                with Path(folder, "result").open("rb") as source:
                    stream = target.open("ab") if target else open(sys.stdout.fileno(), "wb", closefd=False)  # noqa: SIM115
                    with stream:
                        shutil.copyfileobj(source, stream)
            return
        target = target.resolve()
        scratch = target.with_name(f".rrf-sql-{secrets.token_hex(6)}")
        try:
            scratch.touch(exist_ok=False)
            if target.exists():
                shutil.copymode(target, scratch)
            yield scratch
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise OutputError(f"cannot write {label}: {error.strerror or error}") from None


def write_text(text: str, path: str | os.PathLike[str] | None) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")


def write(workspace: "Workspace", select: str, path: str | None, format_: str, tag: str = "rrf") -> None:
    import duckdb

    if format_ in ("parquet", "xlsx") and path is None and sys.stdout.isatty():
        raise OutputError(f"{format_} is not text: give a file with -o")
    with replacing(path) as scratch:
        if format_ == "table":
            scratch.write_text(_table(workspace, select, path is None and sys.stdout.isatty()), encoding="utf-8")
        elif format_ == "xlsx":
            _write_workbook(workspace, select, scratch)
        else:
            select = _as_trec(workspace, select, tag) if format_ == "trec" else select
            options = COPY_OPTIONS[format_] + ", USE_TMP_FILE false"
            options += ", COMPRESSION gzip" if (path or "").lower().endswith(".gz") else ""
            try:
                workspace.rows(f"COPY ({select}) TO {literal(str(scratch))} ({options})")
            except duckdb.IOException as error:
                raise OSError(str(error).rpartition(": ")[2]) from None
            except duckdb.InvalidInputException as error:
                if "not TREC: " not in str(error):
                    raise
                bad = shown(str(error).partition("not TREC: ")[2])
                raise OutputError(
                    f"a TREC file cannot hold the id {bad}; choose another --format, such as csv"
                ) from None


def _as_trec(workspace: "Workspace", select: str, tag: str) -> str:
    columns = workspace.db.sql(select).columns
    needed = ["query_id", "doc_id", "rank", "score"]
    if missing := [name for name in needed if name not in columns]:
        raise OutputError(f"a TREC file needs a {missing[0]}, and this result has none; choose another --format")
    if extra := [name for name in columns if name not in (*needed, "chunk_id")]:
        raise OutputError(f"a TREC file has no place for the column {shown(extra[0])}; choose another --format")

    def field(name: str, unwritable: str) -> str:
        text = f"CAST({identifier(name)} AS VARCHAR)"
        return f"CASE WHEN regexp_matches({text}, '{unwritable}') THEN error('not TREC: ' || {text}) ELSE {text} END"

    blank = r"^$|[\s\x0b\x00\x1c-\x1f\x{85}\pZ]"
    return f"""SELECT {field("query_id", blank + "|^#")}, 'Q0', {field("doc_id", blank)}, "rank", score, {literal(tag)}
               FROM ({select})"""


def _table(workspace: "Workspace", select: str, is_terminal: bool) -> str:
    relation = workspace.db.sql(select).materialize()
    width = max(shutil.get_terminal_size().columns, 160) if is_terminal else 100_000
    with redirect_stdout(io.StringIO()) as text:
        relation.show(max_rows=TERMINAL_ROWS if is_terminal else len(relation) + 1, max_width=width, null_value="")
    return text.getvalue().rstrip("\n") + "\n"


def _write_workbook(workspace: "Workspace", select: str, path: Path) -> None:
    """Text goes into text cells, so no id runs as a formula or loses its leading zeros."""
    try:
        import xlsxwriter
    except ImportError:
        raise OutputError("xlsx needs the package xlsxwriter, which the extra [xlsx] installs") from None
    relation = workspace.db.sql(select).limit(SHEET_ROWS + 1)
    rows = relation.fetchall()
    if len(rows) > SHEET_ROWS:
        raise OutputError(f"a sheet holds {SHEET_ROWS:,} rows; set --top or choose another --format")
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        for y, row in enumerate([relation.columns, *rows]):
            for x, (name, value) in enumerate(zip(relation.columns, row, strict=True)):
                if type(value) in (int, float) and abs(value) < 1e15 and not name.endswith("_id"):
                    sheet.write_number(y, x, value)
                elif value is not None and sheet.write_string(y, x, str(value)):
                    raise OutputError(f"a cell holds {CELL_CHARACTERS:,} characters, and a value of {name} has more")
    path.write_bytes(buffer.getvalue())
