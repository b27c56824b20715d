"""Counts passes over the data, or steps of a longer task, and shows them after a while."""

import sys
import threading
import time
from typing import Any

from fastpca import settings

DELAY = 2.0  # seconds


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


class Progress:
    def __init__(self, elements: int) -> None:
        self._elements, self._read = max(elements, 1), 0.0
        self._due = time.monotonic() + DELAY if settings.current().progress else float("inf")
        self._bar: Any = None
        self._unit, self._done, self._total = "", 0, 0
        self._lock = threading.Lock()
        self.sources: list[Any] = []  # of data in chunks

    @property
    def passes(self) -> float:
        """Of data in chunks, only the reads from where they are stored count."""
        if self.sources:
            return max(source.shared.reads for source in self.sources)
        return self._read / self._elements

    @property
    def chunks(self) -> int:
        return max((source.chunk_count for source in self.sources), default=0)

    def read(self, elements: float) -> None:
        with self._lock:
            self._read += elements
            if not self._total:
                layout = "fastpca: {n:.2f} passes over the data [{elapsed}]"
                self._show(self._read / self._elements, layout)

    def begin(self, total: int, unit: str) -> None:
        """From now on, count `total` steps instead."""
        self.close()
        self._unit, self._done, self._total = unit, 0, total

    def advance(self, steps: int) -> None:
        layout = f"fastpca: {{n}} of {{total}} {self._unit} |{{bar}}| [{{elapsed}}<{{remaining}}]"
        with self._lock:
            self._done += steps
            self._show(self._done, layout)

    def _show(self, done: float, layout: str) -> None:
        if self._bar is not None:
            self._bar.update(done - self._bar.n)
        elif time.monotonic() >= self._due:
            if not _is_watched():
                self._due = float("inf")
                return
            from tqdm import tqdm

            total = self._total or None
            self._bar = tqdm(initial=done, total=total, bar_format=layout, leave=False, miniters=0)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None
