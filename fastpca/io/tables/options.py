"""The options that settle how an ambiguous table is read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from fastpca.settings import check_choice

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


def describe_option(name: str) -> str:
    """Name an option as both Python and the command spell it."""
    return f"{name} (--{name.replace('_', '-')})"


def _to_strings(values: Any) -> list[str]:
    if values is None:
        return []
    return [str(values)] if isinstance(values, str | int | float) else list(map(str, values))


@dataclass
class TableOptions:
    """The parameters of `read_table`, which documents them."""

    sheet: str | None = None
    header_row: int | None = None
    skip_footer: int | None = None
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    na_values: Sequence[str] = ()
    text_columns: Sequence[str] = ()

    def __post_init__(self) -> None:
        self.na_values = _to_strings(self.na_values)
        self.text_columns = _to_strings(self.text_columns)
        if not isinstance(self.sheet, str | None):
            raise TypeError(f"sheet must be a name, not {self.sheet!r}.")
        for name in ("header_row", "skip_footer"):
            value = getattr(self, name)
            is_count = hasattr(value, "__index__") and not isinstance(value, bool) and value >= 0
            if value is not None and not is_count:
                raise ValueError(
                    f"{describe_option(name)} must be an integer of 0 or more, not {value!r}."
                )
        if self.decimal is not None:
            check_choice(describe_option("decimal"), self.decimal, (".", ","))
        if self.separator is not None:
            self.separator = _SEPARATOR_NAMES.get(self.separator, self.separator)
            if len(str(self.separator).encode()) != 1 or self.separator in '"\r\n':
                raise ValueError(
                    f"{describe_option('separator')} must be one ASCII character, 'tab' or "
                    f"'space', not {self.separator!r}."
                )
        if self.encoding is not None:
            try:
                "a".encode(self.encoding)
            except LookupError:
                raise ValueError(
                    f"{describe_option('encoding')} must name a text encoding such as 'cp1251', "
                    f"not {self.encoding!r}."
                ) from None

    def keep_as_text(self, name: Any) -> "TableOptions":
        """Return a copy that also reads the column `name`, unless it is None, as text."""
        return replace(self, text_columns=[*self.text_columns, *_to_strings(name)])
