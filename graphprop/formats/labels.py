"""How labels are spelt in text, so that they come out as they went in."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from decimal import Decimal

import numpy as np

from .._core.typing import Array
from ..errors import InputError

#: Up to 18 digits fit in an int64.
INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,3})?")
#: How `numpy.savetxt` writes any number, and nobody a name.
SCIENTIFIC = re.compile(r"-?[0-9]\.[0-9]+e[-+][0-9]{2}")
#: What NumPy, R and spreadsheets write in place of a number that they lack.
NO_NUMBER = re.compile(r"nan|n/?a|#N/A|#[A-Z/0]+[!?]", re.IGNORECASE)
#: What would be taken for a separator, a quote, a line's end or a comment.
NEEDS_QUOTES = re.compile(r'[\t;,|"\r\n]|^#|^sep=|^\ufeff|^\s|\s$|^$')


def _as_seen(label: object) -> str:
    """Drop what cannot be seen: surrounding space, and the way in which accents are encoded."""
    return unicodedata.normalize("NFC", str(label).strip())


def _needs_apostrophe(label: str) -> bool:
    """Tell whether a spreadsheet would run it, or whether it looks like one already guarded."""
    bare = label.lstrip("'")
    starts_formula = bare.startswith(("=", "+", "-", "@", "\t", "\r"))
    return starts_formula and bool(bare.strip("=+-@")) and not NUMBER.fullmatch(bare)


def to_cell(label: object) -> str:
    """Return a label as a cell of CSV or TSV."""
    text = str(label)
    if isinstance(label, str) and _needs_apostrophe(text):
        text = f"'{text}"
    return '"' + text.replace('"', '""') + '"' if NEEDS_QUOTES.search(text) else text


def from_cell(cell: str) -> str:
    """Undo the apostrophe of `to_cell`; the CSV parser has undone its quotes."""
    return (cell[1:] if cell.startswith("'") and _needs_apostrophe(cell) else cell).strip()


def from_cells(cells: Iterable[str], classes: tuple[str, ...]) -> Array:
    """Return a column's labels. Spellings that look the same become the first of them."""
    places: dict[str, int] = {}
    rows = [places.setdefault(cell, len(places)) for cell in cells]
    first: dict[str, str] = {}
    texts = [first.setdefault(_as_seen(text), text) for text in map(from_cell, places)]
    # Integers keep their spelling anyway, and a column of them may only number the rows.
    as_text = classes and not all(map(INTEGER.fullmatch, texts))
    return (np.array(texts) if as_text else _typed(texts, len(rows)))[rows]


def _typed(texts: list[str], n_rows: int) -> Array:
    """Labels are numbers only if they will be written back the same: 02134 and 1E3 are text."""
    if all(map(INTEGER.fullmatch, texts)):
        return np.array(texts).astype(np.int64)
    present = {text for text in texts if not NO_NUMBER.fullmatch(text)}
    if not present or not all(map(NUMBER.fullmatch, present)):
        return np.array(texts)
    numbers = np.array([float(text) if text in present else np.nan for text in texts])
    if (numbers == numbers.round()).all():
        if all(map(SCIENTIFIC.fullmatch, texts)) and np.abs(numbers).max() < 2**53:
            return numbers.astype(np.int64)
        are_numbers = list(map(str, numbers.tolist())) == texts
    else:
        # Codes such as 250.00 repeat. Measurements and gaps stay numbers, which `fit` refuses.
        are_numbers = bool(np.isnan(numbers).any()) or 2 * len(texts) > n_rows
    return numbers if are_numbers else np.array(texts)


def _meaning(label: object) -> Decimal | str:
    """Return the number that a label spells, if any. A float would merge long ids."""
    text = _as_seen(label)
    text = {"false": "0", "true": "1"}.get(text.lower(), text)
    return Decimal(text) if NUMBER.fullmatch(text) else text


def share_correct(found: Array, truth: Array, classes: Array) -> float:
    """Return the share of labels that are right. Spelling counts where it tells classes apart."""
    names, found_places = np.unique(found, return_inverse=True)
    true_names, true_places = np.unique(truth, return_inverse=True)
    kinds = [{type(_meaning(label)) for label in one.tolist()} for one in (classes, true_names)]
    if kinds[0].isdisjoint(kinds[1]) or (classes.dtype.kind != "U" and str in kinds[1]):
        raise InputError("one of the model's classes and --labels is text, and the other is not")
    ways: list[Callable[[object], object]] = [_meaning, _as_seen]
    key = next((way for way in ways if len(set(map(way, classes.tolist()))) == len(classes)), str)
    ours, theirs = (np.array([*map(key, one.tolist())], object) for one in (names, true_names))
    return float(np.mean(ours[found_places] == theirs[true_places]))
