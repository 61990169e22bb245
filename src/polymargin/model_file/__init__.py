"""`save` and `load`: a versioned model file that runs no code when opened.

docs/model-file.md defines the format. Its field names belong to the file, not to any class here,
so the classes may change freely while this package goes on reading every released version.
"""

import json
import os
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from polymargin import __version__, files
from polymargin.estimators.kernel import KernelEstimator
from polymargin.estimators.likelihood import LikelihoodClassifier
from polymargin.estimators.margin import MarginClassifier
from polymargin.estimators.regressor import KernelRegressor
from polymargin.model_file import parameters

FORMAT, VERSION = "polymargin-model", 1
_HEADER = "model.json"
_ESTIMATORS: dict[str, type[KernelEstimator]] = {
    "KernelRegressor": KernelRegressor,
    "LikelihoodClassifier": LikelihoodClassifier,
    "MarginClassifier": MarginClassifier,
}


def save(model: KernelEstimator, path: str | os.PathLike[str]) -> None:
    """Write a fitted model, with its preprocessing. If this fails, `path` is left as it was."""
    from polymargin.model_file import fitted

    if _ESTIMATORS.get(kind := type(model).__name__) is not type(model):
        raise TypeError(f"save takes a {', '.join(_ESTIMATORS)}, not a {kind}; use pickle.")
    contents = fitted.Writer(model._fitted())
    header = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": f"polymargin {__version__}",
        "estimator": kind,
        "parameters": parameters.encode_all(model),
        "fit": contents.fields,
        "source": getattr(model, "source_", None),
    }
    with files.replacing(Path(path)) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_HEADER), json.dumps(header, indent=1))
        for name, array in contents.arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def is_model(path: Path) -> bool:
    """Whether the file at `path` looks like a model, of any version."""
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return _HEADER in archive.namelist()
    return False


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model written by `save` or `polymargin fit`, in this release or an earlier one."""
    from polymargin.model_file import fitted

    with open(path, "rb") as file:
        try:
            archive = zipfile.ZipFile(file)
            # Nothing is compressed, so nothing can unpack to more than the file's own size.
            if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
                raise ValueError("it has compressed members")
            header = json.loads(archive.read(_HEADER))
            if header["format"] != FORMAT:
                raise ValueError(f"its format is {header['format']!r}")
            if header["version"] <= VERSION:
                arrays = {
                    name.removesuffix(".npy"): np.lib.format.read_array(archive.open(name))
                    for name in archive.namelist()
                    if name != _HEADER
                }
                model = _ESTIMATORS[header["estimator"]](
                    **parameters.decode_all(header["parameters"])
                )
                model._adopt(fitted.Reader(header["fit"], arrays).model())
                if header.get("source") is not None:
                    vars(model)["source_"] = header["source"]
                return model
        except Exception as fault:  # Whatever a damaged file trips, the user needs the same news.
            raise ValueError(
                f"{path} is not a polymargin model, or is damaged ({fault})."
            ) from fault
    raise ValueError(
        f"{path} has format version {header['version']}, and polymargin {__version__} reads up to "
        f"version {VERSION}. Upgrade polymargin to open it."
    )
