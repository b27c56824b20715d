"""Writing a file so that it is either complete or untouched, and never replaces an input."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from fastpca.inputs.sources import is_source_file
from fastpca.storage.file_types import FileType, detect_file_type, is_zarr_member
from fastpca.storage.temporary import create_temporary_file, delete_abandoned_files

PathLike = str | os.PathLike[str]


def _is_same_file(target: Path, other: PathLike) -> bool:
    try:
        return target.samefile(os.path.expanduser(other))
    except OSError:
        return False


def check_writable(path: PathLike, inputs: Iterable[PathLike] = ()) -> Path:
    """Return the file that `path` resolves to. `inputs` are files that will be read later."""
    target = Path(path).expanduser().resolve()
    if target.exists() and not target.is_file():
        raise ValueError(f"Cannot write {path}: it is not a regular file. Name a file to write.")
    if not target.parent.is_dir():
        raise FileNotFoundError(
            f"Cannot write {path}: there is no folder {target.parent}. Create it first."
        )
    if is_source_file(target) or any(_is_same_file(target, other) for other in inputs):
        raise ValueError(f"Cannot write {path}: it is the input file. Choose another name.")
    if is_zarr_member(target):
        raise ValueError(f"Cannot write {path}: it is part of a zarr store. Choose another name.")
    if not os.access(target.parent, os.W_OK) or (
        target.exists() and not os.access(target, os.W_OK)
    ):
        raise PermissionError(
            f"Cannot write {path}: it or its folder is read-only. Choose another place."
        )
    return target


def check_replaceable(target: Path, output_type: FileType | None) -> None:
    """Refuse to replace a possible input with another type of file.

    Arrays and frames do not record the file that they were read from, so its content decides.
    """
    existing_type = detect_file_type(target, target.suffix)
    if existing_type is not None and existing_type is not output_type:
        raise FileExistsError(
            f"Cannot write {target}: it is {existing_type.value}, which may be an input. Choose "
            "another name, or delete that file first."
        )


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a temporary file, which replaces `path` if the block ends without an error."""
    target = check_writable(path)
    delete_abandoned_files(target.parent)
    # The existing file may be private. A new one gets its permissions from the umask.
    temporary_path = create_temporary_file(target.parent, 0o600 if target.exists() else 0o666)
    try:
        yield temporary_path
        with temporary_path.open("rb+") as file:
            os.fsync(file.fileno())
        if target.exists():
            check_replaceable(target, detect_file_type(temporary_path, target.suffix))
            shutil.copymode(target, temporary_path)
        temporary_path.replace(target)
    finally:
        temporary_path.unlink(missing_ok=True)
