"""Saving and loading models: a NumPy archive of plain arrays and one JSON manifest."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from fastpca.io.archive import MANIFEST_NAME, ArchiveFile, ArchiveReader, MemoryBudget
from fastpca.io.codec import Encoder, decode
from fastpca.io.migrations import migrate_model
from fastpca.io.records import TYPE_KEY, ModelSchema, SchemaError, check_keys
from fastpca.io.schema import find_schema, get_schema
from fastpca.io.values import UnsupportedValueError
from fastpca.storage.atomic import PathLike, replacing

FORMAT = "fastpca model"
VERSION = 4


def save(model: Any, path: PathLike) -> None:
    """Write a model, with its parameters, results and labels, to a file.

    The file contains no pickle, and replaces an existing file only when it is complete.

    Parameters
    ----------
    model : estimator
        A fastpca model, fitted or not.
    path : str or path-like
        Output path. No suffix is added.

    See Also
    --------
    load : Read the file.
    to_netcdf : Write the results for other programs.

    Notes
    -----
    The file contains the training samples only for `KernelPCA`, and for `PrincipalCoordinates` with
    a non-Euclidean metric. `RankPCA` stores the sorted values of each column, and the models with a
    `scores` method store the scores that it returns.

    Examples
    --------
    >>> import fastpca as fp
    >>> from tempfile import TemporaryDirectory
    >>> model = fp.PCA(1).fit([[0, 0], [3, 4], [6, 8]])
    >>> with TemporaryDirectory() as directory:
    ...     fp.save(model, f"{directory}/model.fastpca")
    ...     print(fp.load(f"{directory}/model.fastpca").components_.round(3))
    [[0.6 0.8]]
    """
    if not isinstance(find_schema(model), ModelSchema):
        raise TypeError(
            f"model must be a fastpca model, not a {type(model).__name__}. Call save(model, path)."
        )
    encoder = Encoder()
    try:
        manifest = {"format": FORMAT, "version": VERSION, "model": encoder.encode(model)}
    except (SchemaError, UnsupportedValueError) as error:
        raise TypeError(f"Cannot save the model: {error}.") from None
    arrays: dict[str, Any] = {
        MANIFEST_NAME: np.frombuffer(json.dumps(manifest).encode(), np.uint8),
        **encoder.arrays,
    }
    with replacing(path) as temporary_path, temporary_path.open("wb") as file:
        np.savez(file, **arrays)


@contextmanager
def _report_damage(path: PathLike) -> Iterator[None]:
    try:
        yield
    except (ImportError, MemoryError):
        raise
    except Exception as error:  # damage can surface as nearly any error
        raise ValueError(
            f"{path} is damaged, or was not written by fp.save ({type(error).__name__}: {error}). "
            "Save the model again."
        ) from error


def _get_version(manifest: Any) -> int:
    if manifest["format"] != FORMAT:
        raise ValueError(f"the format is {manifest['format']!r}")
    version = manifest["version"]
    if type(version) is not int or version < 1:
        raise ValueError(f"the version is {version!r}")
    return version


def load(path: PathLike) -> Any:
    """Read a model that `save` wrote, in the current or any earlier format version.

    No content of the file is executed, and no path that it names is opened.

    Parameters
    ----------
    path : str or path-like
        Path of the file.

    Returns
    -------
    estimator
        The model, with its parameters, results and labels.

    Raises
    ------
    ValueError
        If the file is damaged, is not a model file or has a newer format version.
    MemoryError
        If loading it would exceed the memory limit.

    See Also
    --------
    save : Write the file.

    Examples
    --------
    >>> import fastpca as fp
    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as directory:
    ...     fp.save(fp.PCA(3, whiten=True), f"{directory}/model.fastpca")
    ...     model = fp.load(f"{directory}/model.fastpca")
    >>> model.n_components, model.whiten
    (3, True)
    """
    budget = MemoryBudget(f"Loading {path}")
    with ArchiveFile(Path(path).expanduser()) as file, _report_damage(path):
        archive = ArchiveReader(file, budget)
        manifest = archive.read_manifest()
        version = _get_version(manifest)
        if version <= VERSION:
            check_keys(manifest, ("format", "version", "model"), "the manifest")
            node = migrate_model(manifest["model"], version)
            if TYPE_KEY not in node or not isinstance(get_schema(node[TYPE_KEY]), ModelSchema):
                raise SchemaError("the file contains no model")
            return decode(node, archive, budget)
    raise ValueError(
        f"{path} has format version {version}, and this fastpca reads up to {VERSION}. "
        "Upgrade fastpca."
    )
