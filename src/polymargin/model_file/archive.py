"""A tree of JSON values and arrays, as an uncompressed zip.

An array is the member that its place in the tree names, such as `knots/3/coef.npy`.
"""

import json
import math
import os
import zipfile
from dataclasses import dataclass, replace
from types import UnionType
from typing import Any, BinaryIO, get_args, get_origin

import numpy as np
from numpy.lib import format as npy

from polymargin import memory
from polymargin.arrays import Array

HEADER = "model.json"
_JSON_GROWTH = 25  # Parsed, "[]," takes about this many times its length.
Fields = dict[str, Any]


class Section(Fields):
    """An object whose arrays need no folder of their own."""


def write(file: BinaryIO, tree: Fields) -> None:
    arrays: dict[str, Array] = {}
    header = _without_arrays(tree, "", arrays) | {"arrays": list(arrays)}
    with zipfile.ZipFile(file, "w") as contents:
        contents.writestr(zipfile.ZipInfo(HEADER), json.dumps(header))
        for name, array in arrays.items():
            with contents.open(name, "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def _without_arrays(node: Any, folder: str, arrays: dict[str, Array]) -> Any:
    if isinstance(node, list) and node and isinstance(node[0], dict):
        return [_without_arrays(item, f"{folder}{i}/", arrays) for i, item in enumerate(node)]
    if not isinstance(node, dict):
        return node
    fields = {}
    for key, value in node.items():
        if isinstance(value, np.ndarray):
            arrays[f"{folder}{key.removesuffix('.npy')}.npy"] = value
        else:
            inner = folder if isinstance(value, Section) else f"{folder}{key}/"
            fields[key] = _without_arrays(value, inner, arrays)
    return fields


def read(file: BinaryIO) -> "Record":
    """The root of the tree. Nothing in it can be larger than the file is."""
    size, allowed = file.seek(0, os.SEEK_END), memory.allowance(None)
    if size > allowed:
        raise MemoryError(f"It has {size // 10**6} MB, and {allowed // 10**6} MB may be used.")
    contents = zipfile.ZipFile(file)
    members, header_size = contents.infolist(), contents.getinfo(HEADER).file_size
    if any(member.compress_type != zipfile.ZIP_STORED for member in members):
        raise ValueError("it has compressed members")
    if sum(member.file_size for member in members) > size:
        raise ValueError("its members claim more bytes than it has")
    if header_size > allowed // _JSON_GROWTH:
        raise MemoryError(f"Its {HEADER} has {header_size // 10**6} MB.")
    header = json.loads(contents.read(HEADER))
    # The zip's own list of names has no checksum, and a lost optional array would go unnoticed.
    if lost := set(header.get("arrays", ())) - set(contents.namelist()):
        raise ValueError(f"it has lost {min(lost)}")
    return Record(header, contents, frozenset(contents.namelist()), "")


def checked(value: Any, kind: Any, name: str) -> Any:
    """A JSON value, if it is of a type such as `list[str] | None`."""
    if not _is_of(value, kind):
        raise ValueError(f"{name} has the wrong type")
    return value


def _is_of(value: Any, kind: Any) -> bool:
    if isinstance(kind, UnionType):
        return any(_is_of(value, option) for option in get_args(kind))
    if get_origin(kind) is list:
        return isinstance(value, list) and all(_is_of(item, *get_args(kind)) for item in value)
    return isinstance(value, float | int if kind is float else kind)


@dataclass(frozen=True)
class Record:
    """One object of the tree. Arrays are read at a stated shape, for compiled loops trust it."""

    fields: Fields
    contents: zipfile.ZipFile
    members: frozenset[str]
    folder: str

    def __contains__(self, key: str) -> bool:
        return self.fields.get(key) is not None or f"{self.folder}{key}.npy" in self.members

    def __getitem__(self, key: str) -> Any:
        return self.fields[key]

    def value(self, key: str, kind: Any) -> Any:
        return checked(self[key], kind, f"{self.folder}{key}")

    def section(self, key: str) -> "Record":
        return replace(self, fields=self[key])

    def child(self, key: str) -> "Record":
        return replace(self, fields=self[key], folder=f"{self.folder}{key}/")

    def children(self, key: str) -> list["Record"]:
        return [
            replace(self, fields=fields, folder=f"{self.folder}{key}/{index}/")
            for index, fields in enumerate(self[key])
        ]

    def array(self, key: str, *shape: int | None) -> Array:
        """None in `shape` is any length."""
        info = self.contents.getinfo(name := f"{self.folder}{key}.npy")
        with self.contents.open(info) as member:
            if npy.read_magic(member) != (1, 0):
                raise ValueError(f"{name} is in an unknown format")
            found, _, dtype = npy.read_array_header_1_0(member)
            if len(found) != len(shape) or any(
                wanted not in (None, length) for wanted, length in zip(shape, found, strict=True)
            ):
                raise ValueError(f"{name} has shape {found}, not {shape}".replace("None", "any"))
            if not dtype.itemsize or math.prod(found) * dtype.itemsize != (
                info.file_size - member.tell()
            ):
                raise ValueError(f"{name} does not have the size that it claims")
            member.seek(0)
            return npy.read_array(member, allow_pickle=False)

    def floats(self, key: str, *shape: int | None) -> Array:
        return self.array(key, *shape).astype(np.float64, copy=False)

    def positions(self, key: str, limit: float, length: int | None = None) -> Array:
        """Integers from 0 to below `limit`."""
        values = self.array(key, length).astype(np.intp, casting="same_kind", copy=False)
        if not ((values >= 0) & (values < limit)).all():
            raise ValueError(f"{self.folder}{key}.npy is out of range")
        return values
