"""The commands and their exit codes. The work is imported late, for quick help."""

import atexit
import gc
import io
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any

import typer

from polymargin import __version__
from polymargin.cli import options as o
from polymargin.cli import terminal

if TYPE_CHECKING:
    from polymargin.cli.sources import Source

app = typer.Typer(
    help="Fit a self-tuning classifier to a table, predict with it, and see how good it is.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"polymargin {__version__}")
        raise typer.Exit


@app.callback()
def _common(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def _source(given: dict[str, Any]) -> "Source":
    from polymargin.cli.sources import Source

    delimiter = "\t" if given["delimiter"] in ("tab", "\\t") else given["delimiter"]
    if delimiter is not None and len(delimiter) != 1:
        raise terminal.UsageError("--delimiter must be one character, or 'tab'.")
    style = {name: given[name] for name in ("format", "encoding", "decimal", "sheet")}
    return Source(given["data"], delimiter=delimiter, missing=given["na"], **style)


@app.command()
def fit(
    data: o.Data,
    *,
    target: o.Target = None,
    out: o.ModelOut,
    as_json: o.Json = False,
    jobs: o.Jobs = None,
    max_memory: o.Memory = None,
    drop: o.Drop = None,
    use: o.Use = None,
    keep: o.Keep = None,
    categorical: o.Categorical = None,
    weight: o.Weight = None,
    group: o.Group = None,
    model: o.Model = None,
    loss: o.Loss = None,
    multiclass: o.Multiclass = None,
    kernel: o.Kernel = None,
    penalty: o.Penalty = None,
    no_standardize: o.Standardize = False,
    formula: o.Formula = None,
    select: o.Select = False,
    reference: o.Reference = None,
    along: o.Along = None,
    treatment: o.Treatment = None,
    propensity: o.Propensity = None,
    alpha: o.Alpha = None,
    gamma: o.Gamma = None,
    bandwidth: o.Bandwidth = None,
    tuning: o.Tuning = None,
    cv: o.Folds = None,
    n_basis: o.Basis = None,
    tol: o.Tolerance = None,
    max_iter: o.Rounds = None,
    seed: o.Seed = None,
    cost: o.Costs = None,
    prior: o.Priors = None,
    balanced: o.Balanced = False,
    calibrate: o.Calibrate = False,
    reject: o.Reject = None,
    unknown_label: o.Unknown = None,
    format: o.Format = None,
    encoding: o.Encoding = "utf-8",
    delimiter: o.Delimiter = None,
    decimal: o.Decimal = None,
    na: o.Missing = None,
    sheet: o.Sheet = None,
) -> None:
    """Tune and fit a model, and save it with its preprocessing."""
    given = {name: value for name, value in locals().items() if value is not False}
    from polymargin.cli import fitting, models, roles

    plan = models.Plan.of({name: value for name, value in given.items() if value is not None})
    columns = roles.Roles(target, weight, group, treatment, propensity)
    wishes = roles.Wishes(drop or [], use or [], keep or [], categorical or [], along)
    fitting.run(plan, _source(given), columns, wishes, out, as_json)


@app.command()
def predict(
    model: o.Saved,
    data: o.Data,
    out: o.TableOut = None,
    probabilities: o.Probabilities = False,
    intervals: o.Intervals = False,
    level: o.Level = None,
    keep: o.Passed = None,
    raw: o.Raw = False,
    as_json: o.Json = False,
    cost: o.Costs = None,
    prior: o.Priors = None,
    format: o.Format = None,
    encoding: o.Encoding = "utf-8",
    delimiter: o.Delimiter = None,
    decimal: o.Decimal = None,
    na: o.Missing = None,
    sheet: o.Sheet = None,
) -> None:
    """Write a prediction for each row, as CSV on standard output or to a file."""
    source = _source(locals())
    from polymargin.cli import predicting, writing

    path = None if str(out) == "-" else out
    level = 0.95 if intervals and level is None else level
    request = predicting.Request(probabilities, level, keep or [], cost or [], prior or [])
    predicting.run(model, source, request, writing.Destination(path, as_json, raw))


@app.command()
def evaluate(
    model: o.Saved,
    data: o.Data,
    target: o.OtherTarget = None,
    cv: o.Refits = None,
    held_out: o.HeldOut = False,
    as_json: o.Json = False,
    format: o.Format = None,
    encoding: o.Encoding = "utf-8",
    delimiter: o.Delimiter = None,
    decimal: o.Decimal = None,
    na: o.Missing = None,
    sheet: o.Sheet = None,
) -> None:
    """Score a model on new rows, or on its training rows by cross-validation."""
    source = _source(locals())
    from polymargin.cli import evaluating

    evaluating.run(model, source, evaluating.Request(target, cv, held_out, as_json))


@app.command()
def report(
    model: o.Saved,
    data: o.Data,
    out: o.PageOut,
    target: o.OtherTarget = None,
    cv: o.Refits = None,
    held_out: o.HeldOut = False,
    as_json: o.Json = False,
    format: o.Format = None,
    encoding: o.Encoding = "utf-8",
    delimiter: o.Delimiter = None,
    decimal: o.Decimal = None,
    na: o.Missing = None,
    sheet: o.Sheet = None,
) -> None:
    """Evaluate a model, and explain it in one self-contained HTML page."""
    source = _source(locals())
    from polymargin.cli import evaluating

    evaluating.run(model, source, evaluating.Request(target, cv, held_out, as_json, out))


@contextmanager
def _rare_collections() -> Iterator[None]:
    """Collecting garbage on import and at exit would take a third of a short run."""
    atexit.register(gc.freeze)
    usual = gc.get_threshold()
    gc.set_threshold(50_000)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


def main() -> None:
    """Exit with 0 on success, 1 if the data or a file is at fault, and 2 for a wrong option."""
    terminal.said.clear()
    if isinstance(sys.stdout, io.TextIOWrapper):  # A label must not fail a fit that has been saved.
        sys.stdout.reconfigure(errors="backslashreplace")
    if threading.current_thread() is threading.main_thread():  # Unwind, so that drafts are removed.
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with _rare_collections(), warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: terminal.warn(str(message))
        try:
            app(prog_name="polymargin")
        except terminal.UsageError as fault:
            terminal.say(f"Error: {fault}")
            sys.exit(2)
        except OSError as fault:
            cause = f"{fault.filename}: {fault.strerror}." if fault.filename else str(fault)
            sys.exit(f"Error: {cause}")
        except (ValueError, MemoryError) as fault:
            sys.exit(f"Error: {str(fault) or 'There is not enough memory.'}")
