"""What each column is for: the outcome and what goes with it, or something to learn from."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from polymargin.anova import formula as formulas
from polymargin.arrays import Array
from polymargin.cli import terminal
from polymargin.cli.identifiers import is_identifier, n_named
from polymargin.cli.sheets import Sheet, is_blank
from polymargin.tables import listing, value_of


@dataclass(frozen=True)
class Roles:
    """The columns that are not features. The model remembers them."""

    target: str | None = None
    weight: str | None = None
    group: str | None = None
    treatment: str | None = None
    propensity: str | None = None  # A column, or a number.

    @property
    def constant_propensity(self) -> float | None:
        with suppress(ValueError):
            return float(self.propensity or "")
        return None

    @property
    def names(self) -> list[str]:
        return [name for name in (self.target, self.group, self.treatment) if name] + self._amounts

    @property
    def _amounts(self) -> list[str]:
        propensity = self.propensity if self.constant_propensity is None else None
        return [name for name in (self.weight, propensity) if name]

    def numeric(self, has_labels: bool) -> list[str]:
        """Those that hold numbers."""
        return self._amounts + ([] if has_labels else [str(self.target)])

    def known_rows(self, sheet: Sheet, has_labels: bool) -> Sheet:
        """The rows whose outcome is known, and their arm if there is one."""
        if sheet.matrix is None and sheet.source.format != "parquet":
            sheet = sheet.take(~is_blank(sheet.columns, len(sheet)))
        for name in filter(None, (self.target, self.treatment)):
            is_measured = name == self.target and not has_labels
            is_known = (
                ~np.isnan(sheet[name].numbers(".")) if is_measured else sheet[name].is_present
            )
            if not is_known.any():
                raise ValueError(f"Column {name!r} has no {'values' if is_measured else 'labels'}.")
            if not is_known.all():
                terminal.say(
                    f"Left out {terminal.count(int((~is_known).sum()), 'row')} whose {name!r} is "
                    f"empty or NA, from {sheet.where(int(is_known.argmin()))}."
                    + ("" if is_measured else " If NA is a class, use --na ''.")
                )
            sheet = sheet.take(is_known)
        return sheet

    def arguments(
        self, sheet: Sheet, decimal: str | None, arms: Sequence[str] = ()
    ) -> dict[str, Any]:
        """What `fit` and `assess` take beside X and y."""
        found: dict[str, Any] = {}
        if self.weight:
            found["sample_weight"] = _amounts(sheet, "weight", self.weight, decimal)
        if self.group:
            found["groups"] = _groups(sheet, self.group)
        if self.treatment:
            found["treatment"] = sheet.categories(self.treatment, arms)
        if self.propensity:
            found["propensity"] = self.constant_propensity
            if found["propensity"] is None:
                found["propensity"] = _amounts(sheet, "propensity", self.propensity, decimal)
        return found


@dataclass(frozen=True)
class Wishes:
    """What the user said about the other columns."""

    drop: list[str]
    use: list[str]
    keep: list[str]
    categorical: list[str]
    along: str | None

    @property
    def vouched(self) -> list[str]:
        return self.use + self.keep + self.categorical + ([self.along] if self.along else [])


def features(sheet: Sheet, roles: Roles, wishes: Wishes, formula: str | None) -> list[str]:
    """The columns to learn from."""
    vouched, aside = wishes.vouched, set(roles.names + wishes.drop)
    names = [name for name in sheet.names if name not in aside]
    if wishes.use:
        names = [name for name in names if name in vouched]
    if formula is not None:
        named, has_dot = _in_formula(formula, names)
        vouched, names = vouched + named, names if has_dot else named
    sheet.require(names)
    tests = {
        "as empty": lambda name: sheet[name].is_empty(),
        "as dates (make one a number of days to use it)": (
            lambda name: name not in vouched and sheet[name].is_dates()
        ),
        "as identifiers (--keep uses one)": (
            lambda name: name not in vouched and is_identifier(name, sheet[name])
        ),
    }
    for reason, test in tests.items():
        if unfit := dict.fromkeys(filter(test, names)):
            terminal.say(f"Left out {reason}: {listing(unfit)}.")
            names = [name for name in names if name not in unfit]
    if not names:
        raise ValueError("The file has no column left to learn from.")
    return names


def implied_group(sheet: Sheet, roles: Roles, wishes: Wishes, n_classes: int) -> str | None:
    """The finest identifier that repeats. Split among folds, a patient's rows predict each other.

    One with hardly more values than there are classes may be the label's own code.
    """
    aside, names = roles.names + wishes.vouched, Counter(sheet.names)
    sizes = {n: n_named(n, sheet[n]) for n in names if n not in aside and names[n] == 1}
    repeating = [n for n, size in sizes.items() if 2 * n_classes < size < sheet[n].is_present.sum()]
    if (name := max(repeating, key=sizes.__getitem__, default=None)) is not None:
        terminal.say(
            f"Left out as an identifier: {name!r}. Rows that share one stay in one fold, unless "
            "you give --group ''."
        )
    return name


def _groups(sheet: Sheet, name: str) -> Array:
    codes = pc.dictionary_encode(pa.array(sheet.categories(name), pa.string())).indices
    groups = np.array(codes.fill_null(-1))
    if n_lone := codes.null_count:
        terminal.say(f"Each row with no {name!r} is a group of its own: {n_lone:,} in all.")
        groups[groups < 0] = groups.max() + 1 + np.arange(n_lone)
    return groups


def _in_formula(formula: str, names: list[str]) -> tuple[list[str], bool]:
    """The columns that a formula names, and whether it has the dot that stands for all others."""
    used = {factor.name for term in formulas.parse(formula, names) for factor in term}
    # Only the dot brings in a column that the formula's text does not mention.
    named = [name for name in names if name in used and name.replace("`", "``") in formula]
    return named, len(named) < len(used)


def note_lookalikes(name: str, cells: Iterable[Any]) -> None:
    """Name categories that differ only in capitals, invisible marks, a full stop or zeros."""
    groups = defaultdict(list)
    for level in sorted(set(cells) - {None}):
        visible = "".join(filter(str.isprintable, level.casefold())).replace(" ", "")
        groups[value_of(visible.rstrip("."))].append(level)
    if alike := [level for group in groups.values() if len(group) > 1 for level in group]:
        terminal.warn(f"in column {name!r} these look alike but count apart: {listing(alike)}.")


def _amounts(sheet: Sheet, role: str, name: str, decimal: str | None) -> Array:
    values = sheet.numbers(name, decimal)
    if not (values >= 0).all():
        place = sheet.where(int((values >= 0).argmin()))
        raise ValueError(f"The {role} in column {name!r} is empty or negative on {place}.")
    return values
