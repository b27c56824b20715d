"""Decompresses and decodes a text file."""

import os
from pathlib import Path
from typing import Any

from fastpca.io.tables.formats import CODECS_BY_SUFFIX

# Tried in this order unless there is a byte order mark. Statistical detectors misread short tables,
# and the library would use one if the last did not decode any bytes.
_ENCODINGS = ["utf-8", "windows-1252", "iso-8859-1"]


def read_text(path: Path, encoding: str | None) -> tuple[str, str]:
    """Return the text of a file, and its encoding."""
    import pyarrow
    from bs4 import UnicodeDammit

    codec = CODECS_BY_SUFFIX.get(path.suffix.lower())
    with pyarrow.input_stream(pyarrow.memory_map(os.fsencode(path)), compression=codec) as stream:
        content: Any = memoryview(stream.read_buffer()).cast("B")
    if encoding is not None or not content:
        return str(content, encoding or "utf-8").removeprefix("\ufeff"), encoding or "utf-8"
    decoded = UnicodeDammit(content, user_encodings=_ENCODINGS)
    if decoded.original_encoding == _ENCODINGS[-1]:
        raise UnicodeError("it is not text in UTF-8, UTF-16 or Windows-1252")
    return decoded.unicode_markup or "", str(decoded.original_encoding)
