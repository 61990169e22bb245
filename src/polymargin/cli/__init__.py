"""The command line's options and exit codes. The work is imported late, for quick help."""

import sys
import warnings
from pathlib import Path
from typing import Annotated, Literal

import typer

from polymargin import __version__

app = typer.Typer(
    help="Fit a self-tuning multicategory SVM to a CSV file, and predict with it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

_FILE, _MODEL = "Reading the file", "The model"
_Data = Annotated[
    Path, typer.Argument(metavar="DATA", help="A CSV file with a header row, plain or .gz.")
]
_Encoding = Annotated[
    str, typer.Option(help="The file's encoding, such as cp1252 or utf-16.", rich_help_panel=_FILE)
]
_Decimal = Annotated[
    Literal[".", ","] | None,
    typer.Option(
        help="The decimal mark; the other mark then groups thousands.", rich_help_panel=_FILE
    ),
]
_Missing = Annotated[
    list[str] | None,
    typer.Option(
        "--na",
        metavar="TEXT",
        help="What marks a missing value, in place of NA, N/A, NaN, NULL, #N/A and ?. Repeatable.",
        rich_help_panel=_FILE,
    ),
]


def _columns(help_text: str) -> typer.models.OptionInfo:
    return typer.Option(metavar="COLUMN", help=f"{help_text} Repeatable.")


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


@app.command()
def fit(
    data: _Data,
    target: Annotated[str, typer.Option(metavar="COLUMN", help="The column of labels.")],
    out: Annotated[Path, typer.Option(metavar="MODEL", help="Where to write the model.")],
    drop: Annotated[list[str] | None, _columns("A column to leave out.")] = None,
    keep: Annotated[
        list[str] | None, _columns("A column to use though it looks like an identifier.")
    ] = None,
    categorical: Annotated[
        list[str] | None, _columns("A column of numbers that are codes.")
    ] = None,
    weight: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="A column of row weights.")
    ] = None,
    multiclass: Annotated[
        Literal["auto", "weston_watkins", "crammer_singer", "lee_lin_wahba", "reinforced", "angle"],
        typer.Option(help="The multiclass form.", rich_help_panel=_MODEL),
    ] = "auto",
    kernel: Annotated[
        Literal["gaussian", "rbf", "linear"],
        typer.Option(help="The kernel.", rich_help_panel=_MODEL),
    ] = "gaussian",
    alpha: Annotated[
        float | None,
        typer.Option(help="The penalty's weight; tuned by default.", rich_help_panel=_MODEL),
    ] = None,
    gamma: Annotated[
        float | None,
        typer.Option(help="The Gaussian's gamma; tuned with alpha.", rich_help_panel=_MODEL),
    ] = None,
    calibrate: Annotated[
        bool,
        typer.Option(
            "--calibrate", help="Fit probabilities though --alpha is given.", rich_help_panel=_MODEL
        ),
    ] = False,
    balanced: Annotated[
        bool,
        typer.Option(
            "--balanced", help="Give every class the same total weight.", rich_help_panel=_MODEL
        ),
    ] = False,
    standardize: Annotated[
        bool, typer.Option(help="Scale numbers to unit variance.", rich_help_panel=_MODEL)
    ] = True,
    seed: Annotated[
        int, typer.Option(min=0, help="Shuffles the folds.", rich_help_panel=_MODEL)
    ] = 0,
    jobs: Annotated[int | None, typer.Option(min=1, help="Threads; all cores by default.")] = None,
    max_memory: Annotated[
        str | None,
        typer.Option(metavar="SIZE", help="Such as 2GB; half of what is free by default."),
    ] = None,
    encoding: _Encoding = "utf-8",
    decimal: _Decimal = None,
    na: _Missing = None,
) -> None:
    """Tune and fit a classifier, and save it with its preprocessing."""
    from polymargin import MarginClassifier, kernels
    from polymargin.cli import fitting, reading

    if gamma is not None and kernel == "linear":
        raise ValueError("--gamma belongs to the Gaussian kernel, not the linear one.")
    model = MarginClassifier(
        multiclass=multiclass,
        kernel=kernel if gamma is None else kernels.Gaussian(gamma),
        alpha="auto" if alpha is None else alpha,
        calibrate=calibrate or "auto",
        standardize=standardize,
        missing="impute",
        class_weight="balanced" if balanced else None,
        max_memory=max_memory,
        n_jobs=jobs,
        random_state=seed,
    )
    roles = fitting.Roles(target, weight, drop or [], keep or [], categorical or [])
    fitting.run(model, reading.Source(data, encoding, decimal, na), roles, out)


@app.command()
def predict(
    model: Annotated[
        Path, typer.Argument(metavar="MODEL", help="A file written by polymargin fit.")
    ],
    data: _Data,
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="Add a column for each class.")
    ] = False,
    raw: Annotated[
        bool,
        typer.Option("--raw", help="Do not quote labels that a spreadsheet would run as formulas."),
    ] = False,
    encoding: _Encoding = "utf-8",
    decimal: _Decimal = None,
    na: _Missing = None,
) -> None:
    """Write a prediction for each row, as CSV on standard output."""
    from polymargin.cli import predicting, reading

    predicting.run(model, reading.Source(data, encoding, decimal, na), probabilities, raw)


def main() -> None:
    """Exit with 0 on success, 1 if the data or a file is at fault, and 2 for a wrong option."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: print(
            f"Warning: {message}", file=sys.stderr
        )
        try:
            app(prog_name="polymargin")
        except OSError as fault:
            sys.exit(
                f"Error: {fault.filename}: {fault.strerror}."
                if fault.filename
                else f"Error: {fault}"
            )
        except (ValueError, MemoryError) as fault:
            sys.exit(f"Error: {fault}")
