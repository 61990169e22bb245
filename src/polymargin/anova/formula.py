"""A formula's text to its terms. It is parsed and never evaluated, so it can run no code."""

import ast
import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from polymargin import kernels
from polymargin.tables import listing

MOST_TERMS = 1000
_LONGEST = 50_000
# Each function, and the one option that it takes.
_FUNCTIONS = {
    "linear": None,
    "cubic": "domain",
    "periodic": "period",
    "nominal": None,
    "ordinal": None,
}
_WORD = re.compile(r"`((?:[^`]|``)*)`|((?:[^\W\d]|\.(?=[^\W\d]))[\w.]*+)(?!\s*[(=])")
_STAND_IN = re.compile(r"_(\d+)_")


class Factor(NamedTuple):
    """A column, and how it enters a term. With no function, the column's type decides."""

    name: str
    function: str | None = None
    option: Any = None

    @property
    def label(self) -> str:
        return self.name if self.function in (None, "cubic") else f"{self.function}({self.name})"


def parse(formula: str | None, names: Sequence[str]) -> list[tuple[Factor, ...]]:
    """The terms, main effects first. No formula means every column's main effect."""
    if formula is None:
        _check_count(len(names))
        return [(Factor(name),) for name in names]
    if len(formula) > _LONGEST:
        raise ValueError(f"The formula has {len(formula)} characters; the limit is {_LONGEST}.")
    if "~" in _WORD.sub("", formula):
        raise ValueError("A formula has no left side and no '~': pass the outcome to fit as y.")
    text = _with_stand_ins(formula, names)
    terms = [[factor.expr for factor in term.factors] for term in _expand(formula, text, names)]
    if ["1"] not in terms:
        raise ValueError("The intercept cannot be removed: the side conditions need it.")
    parsed = [tuple(_factor(factor, names) for factor in term) for term in terms if term != ["1"]]
    for term in parsed:
        if len({factor.name for factor in term}) < len(term):
            raise ValueError(f"The term {':'.join(f.label for f in term)} uses a column twice.")
    if not parsed:
        raise ValueError(f"The formula {formula!r} has no terms.")
    return sorted(parsed, key=len)


def _with_stand_ins(formula: str, names: Sequence[str]) -> str:
    """The parser sees only plain names, so that no column's own can confuse it."""
    position = {name: index for index, name in enumerate(names)}

    def stand_in(word: re.Match[str]) -> str:
        name = word[2] or word[1].replace("``", "`")
        if name in position:
            return f"_{position[name]}_"
        if word[2] and formula[: word.start()][-1:].isdigit():  # The exponent of 1e3.
            return word[0]
        raise ValueError(
            f"The formula names {name!r}, but the columns are {listing(names)}. Put a name with "
            "spaces or symbols in `backticks`."
        )

    return _WORD.sub(stand_in, formula)


def _expand(formula: str, text: str, names: Sequence[str]) -> Any:
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser

    parser = DefaultFormulaParser(feature_flags=DefaultFormulaParser.FeatureFlags.NONE)
    context = {"__formulaic_variables_available__": [f"_{i}_" for i in range(len(names))]}
    try:
        if (bound := _most_products(parser.get_ast(text), len(names))) > 100 * MOST_TERMS:
            raise ValueError(f"The formula expands too far: the limit is {MOST_TERMS} terms.")
        terms = parser.get_terms(text, context=context) if bound else []
    except (FormulaicError, SyntaxError, RecursionError) as fault:
        reason = _restored(str(fault).split("\n")[0], names)
        raise ValueError(f"Cannot read the formula {formula!r}: {reason}") from None
    _check_count(len(terms) - 1)
    return terms


def _most_products(node: Any, n_columns: int) -> float:
    """A bound on the parser's work, which a few stars can make astronomical."""
    if not hasattr(node, "operator"):
        return 1
    sizes = [_most_products(argument, n_columns) for argument in node.args]
    symbol = node.operator.symbol
    if symbol in ("**", "^"):
        power = str(node.args[1])
        return min(sizes[0], 1e9) ** min(int(power), 30) if power.isdigit() else 1
    if symbol in ("*", ":"):
        return math.prod(sizes) + sum(sizes) * (symbol == "*")
    return n_columns if symbol == "." else sum(sizes)


def _check_count(count: int) -> None:
    if count > MOST_TERMS:
        raise ValueError(f"The model has {count} terms; the limit is {MOST_TERMS}.")


def _restored(text: str, names: Sequence[str]) -> str:
    return _STAND_IN.sub(lambda found: names[int(found[1])], text)


def _factor(text: str, names: Sequence[str]) -> Factor:
    if _STAND_IN.fullmatch(text):
        return Factor(_restored(text, names))
    shown = _restored(text, names)
    match ast.parse(text, mode="eval").body:
        case ast.Call(ast.Name(function), [ast.Name(column), *values], keywords) if (
            function in _FUNCTIONS
        ):
            takes, values = _FUNCTIONS[function], values + [key.value for key in keywords]
            if len(values) > bool(takes) or any(key.arg != takes for key in keywords):
                raise ValueError(f"{shown}: {function} takes a column and {takes or 'no option'}.")
            option = _option(shown, function, values[0]) if values else None
            return Factor(_restored(column, names), function, option)
    raise ValueError(
        f"{shown} is not a column, nor one inside {', '.join(_FUNCTIONS)}. A formula computes "
        "nothing: add such a column to the data."
    )


def _option(shown: str, function: str, node: ast.expr) -> Any:
    try:
        value = ast.literal_eval(node)
        kernel = (
            kernels.CubicSpline(value) if function == "cubic" else kernels.PeriodicSpline(value)
        )
        kernel.check()
        if function == "periodic":
            return float(value)
        low, high = map(float, value)
    except (ValueError, TypeError) as fault:
        expected = "(low, high)" if function == "cubic" else "a positive number"
        raise ValueError(f"{shown}: {_FUNCTIONS[function]} must be {expected}.") from fault
    return low, high
