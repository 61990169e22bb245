"""What a column's text means: numbers, categories or dates."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from polymargin.arrays import Array
from polymargin.tables import value_of

_TRUTH = "false", "true"
# Among numbers these can mean nothing else. Among words they might, as Na does.
_NO_NUMBER = "na", "n/a", "n.a.", "nan", "null", "#n/a", "#na", "."
# Digits with any marks, perhaps between a sign or currency and a unit: 1,5 or $3 or 12 kg.
_NUMBER_LIKE = r"^[^\pL\pN_<>]*\p{Nd}[\p{Nd}.,'’\pZ]*([eE][-+]?\d+)?\pZ*(%|€|-|\pZ\pL{1,3})?\)?$"
_DATE = (
    r"^(\d{1,4}(-\d\d?-|/\d\d?/|\.\d\d?\.)(\d\d?|\d{4})($|[ T])"
    r"|(\d\d?\.?[- ]\pL{3,9}\.?|\pL{3,9}\.? \d\d?,)[- ]\d{2,4}($| ))"
)
_FIRST_FEW = 1000


@dataclass(frozen=True)
class Cells:
    """A column as the file has it: text, or a Parquet file's own type."""

    stored: Any
    missing: Sequence[str] = ()
    numeric: Array | None = None  # A spreadsheet's true numbers, and NaN for its other cells.

    def take(self, rows: Array) -> "Cells":
        numeric = None if self.numeric is None else self.numeric[rows]
        return Cells(self.stored.take(rows), self.missing, numeric)

    @classmethod
    def joined(cls, parts: Sequence["Cells"]) -> "Cells":
        """Only a spreadsheet has `numeric`, and that comes in one part."""
        return replace(parts[0], stored=pa.concat_arrays([part.stored for part in parts]))

    @cached_property
    def typed(self) -> Any:
        """The cells as they were typed."""
        return self.stored.cast(pa.string())

    @cached_property
    def text(self) -> Any:
        """The cells without their outer spaces, and null where they are missing."""
        marks = ["", *self.missing, *(["nan"] if pa.types.is_floating(self.stored.type) else [])]
        trimmed = pc.utf8_trim_whitespace(self.typed)
        return _voided(trimmed, _is_in(trimmed, marks))

    @property
    def is_present(self) -> Array:
        if self.plain is not None:
            return np.asarray(~np.isnan(self.plain))
        return _flags(self.text.is_valid())

    def is_empty(self) -> bool:
        if self.plain is not None:
            return not self.is_present.any()
        return not len(self._no_gaps(self.tally[0]).drop_null())

    def categories(self, known: Iterable[str | None] = ()) -> Array:
        """The cells, with one spelling for what Unicode can write in several ways.

        That spelling is the `known` one if there is one, and otherwise the commonest.
        """
        coded = self.text.dictionary_encode()
        distinct, known = coded.dictionary.to_pylist(), [level for level in known if level]
        codes = coded.indices.fill_null(len(distinct)).to_numpy()
        commonest = np.argsort(-np.bincount(codes)[: len(distinct)], kind="stable")
        spellings: dict[str, str] = {}
        for text in [*known, *(distinct[code] for code in commonest)]:
            spellings.setdefault(_essence(text), text)
        # Another program may have saved the known 1 as 1.0.
        by_value, exact = {value_of(level): level for level in known}, set(known)
        respelled = [
            text if text in exact else by_value.get(value_of(text), spellings[_essence(text)])
            for text in distinct
        ]
        return np.array([*respelled, None], dtype=object)[codes]

    def numbers(self, decimal: str | None) -> Array:
        """NaN for a missing cell, and infinity for one that is no number with this decimal mark."""
        if self.plain is not None and (decimal in (".", None) or not self.has(".")):
            return self.plain
        values = _parsed(self._written, decimal)
        if self.numeric is not None:
            values = np.where(np.isnan(self.numeric), values, self.numeric)
        return self._unmarked(values)

    def has(self, mark: str) -> bool:
        """Whether any number that is written as text has this mark."""
        if _is_number(self.stored) or (mark == "," and self.plain is not None):
            return False
        parts = self._first_few_then_all()
        return any(pc.match_substring(part._written, mark).true_count for part in parts)

    def first_few(self) -> "Cells":
        return self.take(np.arange(_FIRST_FEW)) if len(self.stored) > _FIRST_FEW else self

    def _first_few_then_all(self) -> list["Cells"]:
        """The first few usually answer a question, at a fraction of the cost."""
        return [self] if (few := self.first_few()) is self else [few, self]

    def is_text(self) -> bool:
        """Whether the cells are mostly not numbers. A stray word makes no categories."""
        if self.plain is not None:
            return False
        distinct, counts = self.tally
        is_word = _flags(self._no_gaps(distinct).is_valid())
        if not (is_word & ~_flags(_is_in(pc.ascii_lower(distinct), _TRUTH))).any():
            return False
        is_number = _matches(distinct, _NUMBER_LIKE) & ~_matches(distinct, _DATE)
        is_number |= _shares_a_unit(distinct)
        is_word &= ~is_number
        has_many = is_number.sum() > (2 if is_word.sum() == 1 else max(is_word.sum(), 10))
        return not has_many and counts[is_word].sum() > counts[is_number].sum()

    def is_dates(self) -> bool:
        """Whether the cells are mostly dates. As categories, they say nothing of a new day."""
        if self.plain is not None:
            return False
        distinct, counts = self.tally
        return bool(2 * counts[_matches(distinct, _DATE)].sum() > counts.sum())

    @cached_property
    def tally(self) -> tuple[Any, Array]:
        """The distinct texts, and how often each occurs."""
        found = self.text.drop_null().value_counts()
        return found.field("values"), found.field("counts").to_numpy()

    @cached_property
    def plain(self) -> Array | None:
        """The numbers, if every cell is missing or is written as a program writes a number."""
        if _is_number(self.stored):
            # By way of text, a float32 is the 0.1 that was meant, and not 0.100000001.
            values = _floats(self.typed if self.stored.type == pa.float32() else self.stored)
        else:
            try:
                *_, values = (part._cast() for part in self._first_few_then_all())
            except pa.ArrowInvalid:
                return None
        return None if np.isinf(values).any() else self._unmarked(values)

    def _cast(self) -> Array:
        """Trimming and matching cost more than the cast, so clean cells skip them."""
        with suppress(pa.ArrowInvalid):
            is_empty = pc.equal(pc.binary_length(self.typed), 0)
            return _floats(_voided(self.typed, is_empty))
        return _floats(self.text)

    @cached_property
    def _written(self) -> Any:
        """The cells that are neither missing nor stored as numbers."""
        text = self._no_gaps(self.text)
        return text if self.numeric is None else pc.if_else(np.isnan(self.numeric), text, None)

    def _no_gaps(self, text: Any) -> Any:
        is_usual = "#N/A" in self.missing  # The user has not turned those marks off.
        return _voided(text, _is_in(pc.ascii_lower(text), _NO_NUMBER if is_usual else ["nan"]))

    def _unmarked(self, values: Array) -> Array:
        """A mark such as -999 is also -999.0."""
        marks = [float(mark) for mark in self.missing if value_of(mark) != mark]
        return np.where(np.isin(values, marks), np.nan, values) if marks else values


def decimal_mark(columns: Sequence[Cells], usual: str | None, is_european: bool) -> str | None:
    """The mark that reads most numbers, or else the `usual` one; "?" if it could be either.

    With none to be seen it is None. In a file that `is_european`, 1.234 may be a whole number.
    """
    has_commas = any(column.has(",") for column in columns)
    if not (has_commas or any(column.has(".") for column in columns)):
        return None
    if not (has_commas or is_european or usual == ","):
        return "."
    for part in [column.first_few() for column in columns], columns:
        faults = {mark: sum(np.isinf(c.numbers(mark)).sum() for c in part) for mark in ".,"}
        if faults["."] != faults[","]:
            return min(faults, key=faults.__getitem__)
    return usual or "?"


def _parsed(text: Any, decimal: str | None) -> Array:
    mark, other = {".": (".", ","), ",": (",", ".")}.get(decimal or "", ("", ""))
    if mark and not pc.match_substring(text, other).true_count:
        with suppress(pa.ArrowInvalid):
            return _floats(pc.replace_substring(text, mark, "."))
    grouping, text = rf"[{other}'’\pZ]", pc.replace_substring(text, "−", "-")
    whole = rf"([1-9]\d{{0,2}}({grouping}\d{{3}})+|\d+)"
    digits = rf"({whole}([{mark}]\d*)?|[{mark}]\d+)" if mark else whole
    is_number = _matches(text, rf"^[-+]?{digits}([eE][-+]?\d+)?$")
    bare = pc.replace_substring_regex(pc.if_else(is_number, text, None), rf"^\+|{grouping}", "")
    values = _floats(pc.replace_substring(bare, ",", "."))
    truth = _floats(pc.index_in(pc.ascii_lower(text), pa.array(_TRUTH, text.type)))
    if np.isin(values[is_number], (0, 1)).all():  # Among measurements, TRUE is a stray word.
        values = np.where(is_number, values, truth)
    return np.where(np.isnan(values) & _flags(text.is_valid()), np.inf, values)


def _shares_a_unit(distinct: Any) -> Array:
    """Which values are like 25kg. Codes such as 2b have few numbers for any one ending."""
    is_suffixed = _matches(distinct, r"^-?\d[\d.,]*\pL{1,3}$")
    if is_suffixed.sum() > 10:
        units = pc.utf8_ltrim(distinct.filter(is_suffixed), "-0123456789.,")
        if len(pc.unique(units)) == 1:
            return is_suffixed
    return np.zeros(len(distinct), bool)


def _essence(text: str) -> str:
    text = normalize("NFKC", text.strip())
    return text.lower() if text.lower() in _TRUTH else text


def _is_number(cells: Any) -> bool:
    kinds = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean
    return any(is_kind(cells.type) for is_kind in kinds)


def _floats(cells: Any) -> Array:
    return np.asarray(cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))


def _flags(flags: Any) -> Array:
    return np.array(flags.fill_null(False).to_numpy(zero_copy_only=False))


def _matches(text: Any, pattern: str) -> Array:
    return _flags(pc.match_substring_regex(text, pattern))


def _is_in(text: Any, words: Iterable[str]) -> Any:
    return pc.is_in(text, pa.array(words, text.type))


def _voided(cells: Any, is_void: Any) -> Any:
    return pc.if_else(is_void, None, cells) if is_void.true_count else cells
