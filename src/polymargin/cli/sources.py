"""Where the data are, and their bytes or text as a file that any reader can open."""

import bz2
import gzip
import io
import lzma
import os
import shutil
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

MISSING = "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "<NA>", "?"
PACKERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_SUFFIXES = {
    "csv": (".csv", ".tsv"),
    "parquet": (".parquet", ".pq"),
    "xlsx": (".xlsx", ".xlsm", ".xls", ".ods"),
    "libsvm": (".libsvm", ".svm", ".svmlight"),
}


@dataclass(frozen=True)
class Source:
    """A file, or `-` for standard input, and what the user said of it."""

    path: Path
    format: str | None = None
    encoding: str = "utf-8"
    delimiter: str | None = None
    decimal: str | None = None
    missing: list[str] | None = None
    sheet: str | None = None

    def __str__(self) -> str:
        return "standard input" if self.is_piped else str(self.path)

    @property
    def is_piped(self) -> bool:
        return str(self.path) == "-"

    @property
    def named_format(self) -> str | None:
        """The format that the user gave, or that the file's name does."""
        return self.format or format_of(self.path)

    @property
    def marks(self) -> list[str]:
        """Of missing values. The empty mark turns the usual ones off."""
        own = self.missing or []
        return own if "" in own else [*MISSING, *own]

    def is_at(self, path: Path) -> bool:
        """Whether writing `path` would replace this file."""
        try:
            own = os.fstat(sys.stdin.fileno()) if self.is_piped else self.path.stat()
            return os.path.samestat(own, path.stat())
        except OSError:
            return False


def format_of(path: Path) -> str | None:
    suffix = Path(path.stem if path.suffix.lower() in PACKERS else path).suffix.lower()
    return next((name for name, suffixes in _SUFFIXES.items() if suffix in suffixes), None)


@contextmanager
def as_bytes(source: Source) -> Iterator[Path]:
    """The file itself if a reader can seek in it, and otherwise a private copy."""
    is_plain = source.path.is_file() and source.path.suffix.lower() not in PACKERS
    if is_plain and not source.is_piped:
        yield source.path
        return
    with _scratch() as copy:
        with _opened(source) as stream, copy.open("wb") as file:
            shutil.copyfileobj(stream, file)
        yield copy


@contextmanager
def as_text(source: Source) -> Iterator[tuple[Path, int]]:
    """A private copy in UTF-8, with one kind of line end, and how many lines it has.

    DuckDB sees only this, so no name of the user's is ever taken for a pattern or an address.
    """
    encoding = "utf-8-sig" if source.encoding.lower() in ("utf-8", "utf8") else source.encoding
    with _scratch() as copy:
        n_lines = 0
        with _opened(source) as stream, copy.open("w", encoding="utf-8", newline="") as file:
            text = io.TextIOWrapper(stream, encoding)
            while block := text.read(2**20):
                file.write(block)
                n_lines += block.count("\n")
        yield copy, n_lines


@contextmanager
def _scratch() -> Iterator[Path]:
    with TemporaryDirectory(prefix="polymargin-") as folder:
        yield Path(folder, "data")


@contextmanager
def _opened(source: Source) -> Iterator[Any]:
    opener = PACKERS.get(source.path.suffix.lower(), open)
    with nullcontext(sys.stdin.buffer) if source.is_piped else opener(source.path, "rb") as stream:
        try:
            yield stream
        except UnicodeError as fault:
            raise ValueError(
                f"{source} is not {source.encoding} text. Give its encoding, such as --encoding "
                "cp1252 or --encoding utf-16, or its --format. Unpack it if it is compressed."
            ) from fault
        except (LookupError, EOFError, OSError, zlib.error, lzma.LZMAError) as fault:
            raise ValueError(f"Cannot read {source}: {fault}.") from fault
