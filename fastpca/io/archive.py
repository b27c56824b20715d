"""Reading an untrusted NumPy archive within the memory limit."""

import io
import json
import math
import os
import zipfile
from functools import cache
from typing import Any

import numpy as np

from fastpca.backends import resources

MANIFEST_NAME = "manifest"

# Upper bounds on the memory that parsing takes.
_BYTES_PER_DIRECTORY_BYTE = 16
_BYTES_PER_MANIFEST_BYTE = 10
_BYTES_PER_JSON_TOKEN = {b"{": 800, b"[": 300, b":": 200, b",": 100}

_HEADER_READERS = {
    (1, 0): np.lib.format.read_array_header_1_0,
    (2, 0): np.lib.format.read_array_header_2_0,
}


class MemoryBudget:
    """The running total of what one `load` allocates."""

    def __init__(self, task: str) -> None:
        self._task = task
        self._reserved_bytes = 0
        # Read once, because the free memory falls as the reserved bytes are allocated.
        self._get_free_bytes = cache(resources.get_free_memory)

    def reserve(self, byte_count: int) -> None:
        """Raise MemoryError unless `byte_count` more bytes are within the limit."""
        self._reserved_bytes += byte_count
        resources.require_memory(
            self._reserved_bytes,
            self._task,
            "Free some memory; or if the model should be smaller, save it again.",
            self._get_free_bytes,
        )


class ArchiveFile(io.FileIO):
    """Charges reads to `directory_budget`: `ZipFile` parses its directory with no size limit."""

    directory_budget: MemoryBudget | None = None

    def read(self, size: int | None = -1) -> bytes:
        if self.directory_budget is not None:
            self.directory_budget.reserve(_BYTES_PER_DIRECTORY_BYTE * max(size or 0, 0))
        return super().read(size)


class ArchiveReader:
    """The manifest and the arrays of an ``.npz`` file. Sizes are checked before allocation."""

    def __init__(self, file: ArchiveFile, budget: MemoryBudget) -> None:
        file.directory_budget = budget
        self._zip_file = zipfile.ZipFile(file)
        file.directory_budget = None
        self._budget = budget
        self._arrays: dict[str, np.ndarray] = {}
        file_size = os.fstat(file.fileno()).st_size
        for member in self._zip_file.infolist():
            _check_member(member, file_size)
        budget.reserve(sum(member.file_size for member in self._zip_file.infolist()))

    def read_manifest(self) -> Any:
        content = self._read_member(MANIFEST_NAME)
        self._budget.reserve(_BYTES_PER_MANIFEST_BYTE * content.nbytes)
        text = content.tobytes()
        self._budget.reserve(
            sum(size * text.count(token) for token, size in _BYTES_PER_JSON_TOKEN.items())
        )
        return json.loads(text)

    def read_array(self, name: str) -> np.ndarray:
        if name in self._arrays:
            # Each container that refers to a shared array may copy it.
            self._budget.reserve(self._arrays[name].nbytes)
        else:
            self._arrays[name] = self._read_member(name)
        return self._arrays[name]

    def _read_member(self, name: str) -> np.ndarray:
        member = self._zip_file.getinfo(f"{name}.npy")
        with self._zip_file.open(member) as stream:
            shape, _, dtype = _HEADER_READERS[np.lib.format.read_magic(stream)](stream)
            data_size = member.file_size - stream.tell()
            if not dtype.itemsize or math.prod(shape) * dtype.itemsize != data_size:
                raise ValueError(
                    f"{name} has {data_size} bytes, which is not shape {shape} of {dtype}"
                )
            stream.seek(0)
            # This reads to the end of the member, where zipfile verifies the checksum.
            return np.lib.format.read_array(stream, allow_pickle=False)


def _check_member(member: zipfile.ZipInfo, file_size: int) -> None:
    # zipfile does not bound the output of the other decompressors.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{member.filename} has compression method {member.compress_type}")
    is_stored = member.compress_type == zipfile.ZIP_STORED
    if max(member.compress_size, member.file_size if is_stored else 0) > file_size:
        raise ValueError(f"{member.filename} is larger than the file")
