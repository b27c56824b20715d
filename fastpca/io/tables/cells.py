"""Classifies the text of a cell. The patterns are valid for both `re` and Arrow's RE2."""

import re
from itertools import compress, count
from typing import Any

MISSING_MARKERS = frozenset(
    {"NA", "N/A", "n/a", "N/a", "na", "<NA>", "#N/A", "#NA", "#NV", "NULL", "null", "None"}
    | {"NaN", "nan", "NAN", "-nan", "-NaN", "-", "--", "\u2013", "\u2014", ".", "..", "...", "?"}
)
UNIT_SYMBOLS = "%$\u20ac\xa3\xa5"
GROUP_MARKS = "'\u2019 \xa0\u2009\u202f"


def _build_number_pattern(decimal: str, thousands: str) -> str:
    """Digit groups are validated here because parsers drop a thousands mark wherever it is."""
    integer = f"[0-9]+|[1-9][0-9]{{0,2}}(?:[{thousands}{GROUP_MARKS}][0-9]{{3}})+"
    mantissa = f"(?:{integer})(?:[{decimal}][0-9]+|\\.)?|[{decimal}][0-9]+"
    sign, unit, space = "[-+\u2212]", f"[{UNIT_SYMBOLS}]", "[ \xa0\u202f]?"
    prefix = f"{sign}?(?:{unit}{space})?|{unit}{space}{sign}"
    magnitude = f"(?:{mantissa})(?:[eE][-+]?[0-9]+)?|(?i:inf|infinity)"
    return f"(?:{prefix})(?:{magnitude})(?:{space}{unit})?"


NUMBER_PATTERNS = {".": _build_number_pattern(".", ","), ",": _build_number_pattern(",", ".")}
NUMBER_PATTERN = "|".join(NUMBER_PATTERNS.values())
ERROR_PATTERN = "#[A-Z][A-Z/0_]*[!?]|#####+|Err:[0-9]{3}"
# Evidence of a numeric column that gives no value: "<0.1", "(3)", "3-" or "#REF!".
UNREADABLE_NUMBER_PATTERN = (
    f"[(<>~\u2264\u2265]=? ?(?:{NUMBER_PATTERN})\\)?|(?:{NUMBER_PATTERN})[-*]+|{ERROR_PATTERN}"
)
ZERO_PADDED_PATTERN = "0[0-9]{2,}"

_NUMBER = re.compile(rf"-?[0-9]+(?:\.[0-9]+)?|{NUMBER_PATTERN}")  # the usual case first, for speed
_NUMBERS_BY_DECIMAL = {decimal: re.compile(text) for decimal, text in NUMBER_PATTERNS.items()}


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def find_number_indices(cells: list[str]) -> set[int]:
    return set(compress(count(), map(_NUMBER.fullmatch, cells)))


def find_decimal_marks(cell: str) -> list[str]:
    """Return the decimal marks under which `cell` is a number."""
    return [decimal for decimal, pattern in _NUMBERS_BY_DECIMAL.items() if pattern.fullmatch(cell)]


def format_cell(value: Any) -> str:
    """Workbooks store whole numbers, such as years, as floats."""
    if value is None:
        return ""
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    return str(value).strip()
