"""The command line's arguments and options, as types that the commands share."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer


def _named(path: Path) -> Path:
    if str(path) == "-":
        raise typer.BadParameter("this is written to a file, not to standard output.")
    return path


def _panel(title: str | None) -> Any:
    def option(metavar: str | None, help_text: str, *names: str, **limits: Any) -> Any:
        return typer.Option(
            *names,
            metavar=metavar or " ",
            help=help_text,
            rich_help_panel=title,
            show_default=False,
            **limits,
        )

    return option


_main, _file, _columns = _panel(None), _panel("Reading the file"), _panel("Columns")
_model, _tuning, _decisions = _panel("The model"), _panel("Tuning"), _panel("Decisions")
Text = str | None
Texts = list[str] | None
Number = float | None

Data = Annotated[
    Path,
    typer.Argument(
        metavar="DATA", help="A CSV, Parquet, xlsx or LIBSVM file, or - for standard input."
    ),
]
Saved = Annotated[Path, typer.Argument(metavar="MODEL", help="A file written by polymargin fit.")]
Target = Annotated[
    Text, _main("COLUMN", "What to predict: labels, measurements, or a treatment's reward.")
]
OtherTarget = Annotated[Text, _main("COLUMN", "The true values; by default as in training.")]
ModelOut = Annotated[Path, _main("MODEL", "Where to write the model.", callback=_named)]
TableOut = Annotated[
    Path | None, _main("FILE", "A .csv, .csv.gz, .parquet, .xlsx or .json file to write.")
]
PageOut = Annotated[Path, _main("PAGE", "The HTML file to write.", callback=_named)]
Json = Annotated[bool, _main(None, "Print JSON.", "--json")]
Jobs = Annotated[int | None, _main("N", "Threads; all cores by default.", min=1)]
Memory = Annotated[Text, _main("SIZE", "Such as 2GB; half of what is free by default.")]

Format = Annotated[
    Literal["csv", "parquet", "xlsx", "libsvm"] | None,
    _file("NAME", "csv, parquet, xlsx or libsvm, if the file's name does not say."),
]
Encoding = Annotated[str, _file("NAME", "Such as cp1252 or utf-16; utf-8 by default.")]
Delimiter = Annotated[Text, _file("MARK", "What separates the cells; found by default.")]
Decimal = Annotated[
    Literal[".", ","] | None, _file("MARK", "'.' or ','. The other then groups thousands.")
]
Missing = Annotated[
    Texts, _file("TEXT", "Means missing, beside NA, NULL, ? … which '' turns off. Repeatable.")
]
Sheet = Annotated[Text, _file("NAME", "A spreadsheet's sheet.")]

Drop = Annotated[Texts, _columns("COLUMN", "Leave it out. Repeatable.")]
Use = Annotated[Texts, _columns("COLUMN", "Learn from it, and none but these. Repeatable.")]
Keep = Annotated[
    Texts, _columns("COLUMN", "Use it though it looks like an identifier. Repeatable.")
]
Categorical = Annotated[Texts, _columns("COLUMN", "Read its numbers as codes. Repeatable.")]
Weight = Annotated[Text, _columns("COLUMN", "The rows' weights.")]
Group = Annotated[
    Text, _columns("COLUMN", "Rows that share it stay in one fold; by default, a repeated ID.")
]

Model = Annotated[
    Literal["margin", "likelihood", "anova", "regression", "treatment"] | None,
    _model("KIND", "margin (the default), likelihood, anova, regression or treatment."),
]
Loss = Annotated[
    Text, _model("PART", "hinge, logistic, dwd, lum:a=1,c=10, truncated_hinge, bounded …")
]
Multiclass = Annotated[
    Text, _model("PART", "weston_watkins, crammer_singer, lee_lin_wahba, reinforced or angle.")
]
Kernel = Annotated[Text, _model("PART", "gaussian, linear, laplacian, polynomial:degree=2 …")]
Penalty = Annotated[
    Text, _model("PART", "l2 or, for a linear model, l1, elastic_net, group_lasso, scad, mcp …")
]
Formula = Annotated[Text, _model("TEXT", "ANOVA terms, such as 'age * bmi + linear(dose)'.")]
Select = Annotated[bool, _model(None, "Drop ANOVA terms that have no evidence.", "--select")]
Reference = Annotated[Text, _model("LABEL", "The class that log-odds are measured against.")]
Along = Annotated[Text, _model("COLUMN", "Fit a local rule, which varies along this column.")]
Treatment = Annotated[Text, _model("COLUMN", "Fit a treatment rule: the arm that each row got.")]
Propensity = Annotated[
    Text, _model("COLUMN|NUMBER", "The chance of that arm; estimated by default.")
]
Standardize = Annotated[bool, _model(None, "Leave numbers on their own scale.", "--no-standardize")]

Alpha = Annotated[Number, _tuning("NUMBER", "The penalty's weight; tuned by default.")]
Gamma = Annotated[Number, _tuning("NUMBER", "The kernel's gamma; tuned with alpha.")]
Bandwidth = Annotated[Number, _tuning("NUMBER", "A local rule's reach; tuned by default.")]
Tuning = Annotated[Text, _tuning("NAME", "The criterion: cv, one_se, alo, gcv, gacv, reml …")]
Folds = Annotated[int | None, _tuning("N", "Cross-validate in this many folds.", min=2)]
Basis = Annotated[int | None, _tuning("N", "Thin to this many representers or knots.", min=1)]
Tolerance = Annotated[Number, _tuning("NUMBER", "How near the optimum to stop; 1e-4 by default.")]
Rounds = Annotated[int | None, _tuning("N", "The most rounds of the solver.", min=1)]
Seed = Annotated[int | None, _tuning("N", "Shuffles the folds; 0 by default.", min=0)]

Costs = Annotated[
    Texts, _decisions("TRUE:PREDICTED=COST", "What an error costs, if not 1. Repeatable.")
]
Priors = Annotated[
    Texts, _decisions("LABEL=SHARE", "A class's share of the population. Repeatable.")
]
Balanced = Annotated[bool, _decisions(None, "Give every class the same weight.", "--balanced")]
Calibrate = Annotated[
    bool, _decisions(None, "Fit probabilities though --alpha is given.", "--calibrate")
]
Reject = Annotated[Number, _decisions("RATE", "Answer 'unknown' for about this share of rows.")]
Unknown = Annotated[Text, _decisions("LABEL", "What to answer in place of 'unknown'.")]

Probabilities = Annotated[bool, _main(None, "Add a column for each class.", "--probabilities")]
Intervals = Annotated[bool, _main(None, "Add an ANOVA model's intervals.", "--intervals")]
Level = Annotated[Number, _main("NUMBER", "The intervals' level; 0.95 by default.")]
Passed = Annotated[Texts, _main("COLUMN", "Copy it to the output, as typed. Repeatable.")]
Raw = Annotated[
    bool, _main(None, "Put no apostrophe before text that a spreadsheet would run.", "--raw")
]
Refits = Annotated[
    int | None, _main("N", "Refit in this many folds, even if the rows are new.", min=2)
]
HeldOut = Annotated[
    bool, _main(None, "The rows are new, where the model cannot tell.", "--held-out")
]
