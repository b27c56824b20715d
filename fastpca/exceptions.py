"""Warnings that point at the user's own line."""

import inspect
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_OURS = ("fastpca.", "sklearn.utils._set_output")
_is_suppressed = ContextVar("fastpca_muted", default=False)


@contextmanager
def suppress_warnings() -> Iterator[None]:
    """For fits that the user did not ask for, such as those of resamples."""
    token = _is_suppressed.set(True)
    try:
        yield
    finally:
        _is_suppressed.reset(token)


def format_count(count: int, noun: str) -> str:
    """For a `noun` whose plural ends in s."""
    return f"{count} {noun}{'s' * (count != 1)}"


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    if _is_suppressed.get():
        return
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith(_OURS):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
