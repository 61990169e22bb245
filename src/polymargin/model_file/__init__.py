"""`save` and `load`: a versioned model file that runs no code when opened.

docs/model-file.md defines the format. Its field names belong to the file, not to any class here,
so the classes may change freely while this package goes on reading every released version.
"""

import os
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from polymargin import __version__, files
from polymargin.model_file import archive, estimators

FORMAT, VERSION = "polymargin-model", 1


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator, with its preprocessing. If this fails, `path` is left as it was."""
    if not estimators.is_ours(model):
        raise TypeError(
            f"save takes polymargin's own estimators, not a {type(model).__name__}; use pickle."
        )
    header = {"format": FORMAT, "version": VERSION, "written_by": f"polymargin {__version__}"}
    header |= estimators.write(model, "")
    with files.replacing(Path(path)) as file:
        archive.write(file, header)


def is_model(path: Path) -> bool:
    """Whether the file at `path` looks like a model, of any version."""
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as contents:
        return archive.HEADER in contents.namelist()
    return False


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model written by `save` or `polymargin fit`, in this release or an earlier one."""
    with open(path, "rb") as file:
        try:
            header = archive.read(file)
            if header["format"] != FORMAT:
                raise ValueError(f"its format is {header['format']!r}")
            if header["version"] <= VERSION:
                return estimators.read(header)
        except MemoryError as fault:
            raise MemoryError(f"{path} is too large to open. {fault}") from fault
        except Exception as fault:  # Whatever a damaged file trips, the user needs the same news.
            cause = f"{fault} is missing or unknown" if isinstance(fault, KeyError) else str(fault)
            raise ValueError(
                f"{path} is not a polymargin model, or is damaged ({cause[:200]})."
            ) from fault
    raise ValueError(
        f"{path} has format version {header['version']}, and polymargin {__version__} reads up to "
        f"version {VERSION}. Upgrade polymargin to open it."
    )
