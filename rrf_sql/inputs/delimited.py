"""Text with a header row: CSV, TSV, and their kin with semicolons or bars."""

import csv
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from rrf_sql.builder.text import literal
from rrf_sql.errors import InputError
from rrf_sql.inputs.files import AS_IS, MAX_LINE, File
from rrf_sql.inputs.kinds import Kind, Raw, squeezed
from rrf_sql.inputs.plain import read_fields

TITLE_LINES = 30


@dataclass(frozen=True)
class Header:
    line: int
    separator: str
    names: Sequence[str]
    padded: bool


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def find_header(lines: Sequence[tuple[int, str]], kind: Kind, chosen: Mapping[str, str]) -> Header | None:
    """The first line that names the columns we need; else the line most like a header; else None."""
    candidates = []
    for number, line in lines[:TITLE_LINES]:
        for separator in ",\t;| ":
            cells = line.split() if separator == " " else next(csv.reader([line], delimiter=separator))
            names = [cell.strip().strip('"') for cell in cells]
            header = Header(number, separator, names, any(cell != cell.strip() for cell in cells))
            found = kind.find(names, chosen)
            numeric = any(map(_is_number, names))
            if (
                not kind.missing(found)
                and not (numeric and separator in " \t")
                and not (separator == " " and "," in line)
            ):
                return header
            candidates.append(((len(found), len(names)), header))
    rows = [line.split() for _, line in lines[:TITLE_LINES]]
    if len(kind.layouts) == 1 and all(len(row) == 2 and "," not in row[0] for row in rows):
        return None
    if kind.layouts and (not rows or any(len(row) > 2 and any(map(_is_number, row[2:])) for row in rows[:1] or rows)):
        return None
    if kind.layouts and any(len(row) > 3 and not row[0].endswith(",") and _is_number(row[3]) for row in rows):
        return None
    return max(candidates, key=lambda candidate: candidate[0])[1] if candidates else Header(1, ",", [], False)


def read_delimited(file: File, kind: Kind, chosen: Mapping[str, str], header: Header, head: str) -> Raw:
    found = kind.match(f"{file.label}, line {header.line}", header.names, chosen)
    if header.separator == " " and len(header.names) > 1:
        roles = {position: role for role, position in found.items()}
        filled = sum(1 for line in head.split("\n")[: header.line] if line)
        return read_fields(file, [roles.get(position, "") for position in range(len(header.names))], skip=filled)

    width = len(header.names)
    columns = ", ".join(f"c{n}: 'VARCHAR'" for n in range(width + 1))
    # An empty cell reads as '' and a missing one as NULL, so the width of each row can be checked.
    source = f"""read_csv({file.sql}, columns = {{{columns}}}, sep = {literal(header.separator)}, skip = {header.line},
        header = false, auto_detect = false, quote = '"', escape = '"', nullstr = chr(1), null_padding = true,
        parallel = false, max_line_size = {MAX_LINE}, {AS_IS})"""
    cells = [f"trim(c{n})" if header.padded else f"c{n}" for n in range(width)]
    named = max(n for n, name in enumerate(header.names) if name)
    raw = Raw(
        file.label,
        source,
        {role: cells[position] for role, position in found.items()},
        types={},
        locate=lambda n: f"line {next(islice(_record_lines(file, header), n - 1, None), n)}",
        extras={
            name: f"nullif({cells[n]}, '')" for n, name in enumerate(header.names) if name and n not in found.values()
        },
        layout="beir" if "corpusid" in map(squeezed, header.names) else "delimited",
        is_text=True,
        decimal_comma=header.separator != ",",
        malformed=f"(c{named} IS NULL AND trim(concat({', '.join(cells)}), ' ' || chr(9)) <> '') OR trim(c{width}) <> ''",
        fault=f"CASE WHEN c{named} IS NULL THEN 'fewer' ELSE 'more' END || ' fields than the {width} of the header'",
    )
    return raw if kind.keeps_extras else replace(raw, extras=dict.fromkeys(raw.extras, "NULL"))


def _record_lines(file: File, header: Header) -> Iterator[int]:
    """The line on which each row starts. DuckDB does not tell, and a quoted cell may span lines."""
    with file.open() as stream:
        reader = csv.reader(islice(stream, header.line, None), delimiter=header.separator)
        start = header.line + 1
        try:
            for record in reader:
                if record:
                    yield start
                start = header.line + reader.line_num + 1
        except csv.Error as error:
            raise InputError(f"{file.label}, line {start}: {error}") from None
