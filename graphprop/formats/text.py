"""CSV, TSV and space-separated text, in UTF-8. pandas parses; this finds where the table starts."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice, tee

import numpy as np

from .._core.typing import Array
from .._utils.validation import require
from . import columns, labels
from .columns import LABEL_NAME, is_number
from .request import Request

ENCODING = "utf-8-sig"
HEAD_LINES = 60  # enough for the data to outnumber any title and comments
SEPARATORS = ("\t", ";", ",", "|", " ")
DECIMAL_COMMA = re.compile(r"[-+]?\d*,?\d+([eE][-+]?\d+)?")
MAY_BE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})?|0")


@dataclass(frozen=True)
class Layout:
    separator: str
    #: The lines above the data.
    skipped: int
    names: list[str]


def read_text(request: Request) -> Array:
    pandas = require("pandas")
    try:
        with _any_line_length():
            layout = _layout(request)
        frame = pandas.read_csv(
            request.path,
            sep=r"\s+" if layout.separator == " " else layout.separator,
            header=None,
            skiprows=layout.skipped,
            encoding=ENCODING,
            skipinitialspace=True,
            keep_default_na=False,  # "NA" and "None" may be labels
            na_values=[""],
            float_precision="round_trip",
            low_memory=False,
            dtype=str if request.role == "labels" else None,
        ).dropna(how="all")
    except UnicodeError:
        raise request.error("is not UTF-8 text: save it as CSV UTF-8") from None
    if frame.shape[1] < len(layout.names):
        raise request.error(f"names {len(layout.names)} columns, but has {frame.shape[1]}")
    table = {}
    for place, (_, cells) in enumerate(frame.items()):
        name = layout.names[place] if place < len(layout.names) else f"Unnamed: {place}"
        if name in table:
            raise request.error(f"has two columns named {name!r}")
        is_margin = name.startswith("Unnamed") or (name == "1" and place == 0)
        if not (is_margin and cells.isna().all()):
            table[name] = _parsed(cells.to_numpy(), name, layout, request)
    return columns.pick(table, request)


@contextmanager
def _any_line_length() -> Iterator[None]:
    """Tried with the wrong separator, a long vector is one cell, over the csv module's limit."""
    before = csv.field_size_limit(2**31 - 1)
    try:
        yield
    finally:
        csv.field_size_limit(before)


def _records(lines: Iterable[str]) -> Iterator[str]:
    """Yield each record on one line, though a quoted cell of it may span several."""
    lines, ahead = tee(lines)
    reader, done = csv.reader(ahead, skipinitialspace=True), 0
    for _ in reader:
        yield " ".join(line.rstrip("\n") for line in islice(lines, reader.line_num - done))
        done = reader.line_num


def _cells(line: str, separator: str) -> list[str]:
    if separator == " ":
        line = line.strip()
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _is_value(cell: str) -> bool:
    return is_number(cell) or cell.startswith("[") or cell.lower() in ("true", "false")


def _layout(request: Request) -> Layout:
    with request.path.open(encoding=ENCODING) as file:
        head = dict(enumerate(islice(_records(file), HEAD_LINES)))
    if any("\0" in line for line in head.values()):
        raise UnicodeError
    lines = {at: line for at, line in head.items() if line.strip("".join(SEPARATORS))}
    while lines and re.match(r"#( |$)|sep=.$", lines[min(lines)]):
        del lines[min(lines)]
    if not lines:
        raise request.error("holds no data")
    separator = _separator(list(lines.values()), request)
    rows = {at: _cells(line, separator) for at, line in lines.items()}
    width = Counter(len(row) for row in reversed(rows.values())).most_common(1)[0][0]
    # A title is text, and narrower than a header, which may lack the name of the row names.
    while len(rows[min(rows)]) < max(width - 1, min(width, 2)):
        if any(map(_is_value, rows[min(rows)])) and separator != " ":
            break
        if all(map(_is_value, rows[min(rows)])):
            break
        del rows[min(rows)]
    if request.role == "labels" and width == 1:
        rows = _below_title(rows, separator, request)
    (start, first), *rest = rows.items()
    body = [row for _, row in rest]
    if not _is_header(first, body, separator, request) or _is_label(first, separator, request):
        if len(first) != width:
            raise request.error(f"has {len(first)} values on line {start + 1}, and {width} below")
        return Layout(separator, start, [str(place + 1) for place in range(width)])
    if not rest:
        raise request.error("has a header, but no data")
    first = [""] * (len(first) == width - 1) + first  # as R's write.table has it
    names = [name or f"Unnamed: {place}" for place, name in enumerate(first)]
    return Layout(separator, rest[0][0], names)


def _below_title(
    rows: dict[int, list[str]], separator: str, request: Request
) -> dict[int, list[str]]:
    """In one column, a title shows only by a header below it, with all the labels below that."""
    for at, row in list(rows.items())[1:]:
        if LABEL_NAME.fullmatch(cell := "".join(row)):
            cells = [row[0].strip() for row in _every_row(separator, request)]
            if cells.count(cell) == 1 and len(cells) - cells.index(cell) - 1 == request.count:
                return {place: row for place, row in rows.items() if place >= at}
            break
    return rows


def _separator(lines: list[str], request: Request) -> str:
    for separator in SEPARATORS[: -1 if request.role == "labels" else None]:
        if 2 * sum(len(_cells(line, separator)) > 1 for line in lines) > len(lines):
            return separator
    return "\t" if request.path.suffix.lower() == ".tsv" else ","


def _is_label(first: list[str], separator: str, request: Request) -> bool:
    """A class may look like a header. It is none if it is known, or comes again further down."""
    if request.role != "labels" or len(first) != 1 or _is_value(first[0]):
        return False
    cells = [labels.from_cell(row[0]) for row in _every_row(separator, request)]
    known = cells[0] in map(str.strip, request.classes)
    return len(cells) == request.count and (known or cells.count(cells[0]) > 1)


def _every_row(separator: str, request: Request) -> list[list[str]]:
    with request.path.open(encoding=ENCODING, newline="") as file:
        rows = csv.reader(file, delimiter=separator, skipinitialspace=True)
        return [row for row in rows if "".join(row).strip()]


def _is_header(first: list[str], body: list[list[str]], separator: str, request: Request) -> bool:
    # pandas names columns 0, 1, 2 and so on, after an unnamed index.
    counts_up = first[not first[0] :] == [str(i) for i in range(len(first) - (not first[0]))]
    if counts_up and (not first[0] or len(first) > 1):
        whole = all(re.fullmatch(r"-?\d+", cell) for row in body for cell in row)
        if first[0] and whole and request.role != "neighbors":
            raise request.error(
                f"starts with {','.join(first[:3])}..., which may be a header or data: "
                "delete that line if it is a header, and put column names above it if not"
            )
        return True
    below = [[row[i] for row in body if i < len(row)] for i in range(len(first))]
    numeric = [2 * sum(map(_is_value, cells)) > len(cells) for cells in below]
    if any(numeric):
        above = [cell for cell, is_numeric in zip(first, numeric, strict=True) if is_numeric]
        return not any(map(_is_value, above))
    if request.role != "labels":
        return not any(map(_is_value, first))
    # Text above text: only its name, or the number of lines, can tell.
    if any(cell in cells for cell, cells in zip(first, below, strict=True)):
        return False
    if any(LABEL_NAME.fullmatch(cell) or cell in ("y", request.key) for cell in first):
        return True
    return len(_every_row(separator, request)) - 1 == request.count


def _parsed(cells: Array, name: str, layout: Layout, request: Request) -> Array:
    """Read what pandas left as text: bracketed vectors, decimal commas and labels."""
    if cells.dtype != object or not all(isinstance(cell, str) for cell in cells):
        return cells
    if request.role == "labels":
        return labels.from_cells(cells, request.classes)
    texts = [cell.strip() for cell in cells]
    if all(text.startswith("[") and text.endswith("]") for text in texts):
        try:
            return np.array([text[1:-1].replace(",", " ").split() for text in texts], np.float64)
        except ValueError:
            return cells
    if all(DECIMAL_COMMA.fullmatch(text) for text in texts):
        if all(MAY_BE_THOUSANDS.fullmatch(text) for text in texts):
            example = next((text for text in texts if "," in text), None)
            if example is not None:
                raise request.error(
                    f"has {example!r} in column {name!r}, whose comma may mark decimals or "
                    "thousands: save it with decimal points and no thousands separators"
                )
        texts = [text.replace(",", ".") for text in texts]
    try:
        return np.array(texts, np.float64)
    except ValueError:
        return cells
