"""Imports run one way, as docs/architecture.md says. Late ones and those for types count too."""

import ast
from pathlib import Path

import polymargin

PACKAGE = Path(polymargin.__file__).parent
# A module may import those on later lines, and none on its own line or above.
LAYERS = """
    __main__
    cli
    report
    model_file plot
    estimators metrics datasets
    anova treatment cluster
    tuning
    solvers
    bases
    charges trend rule
    binding stakes methods consistency
    multiclass
    risks
    losses penalties kernels calibration
    tables scaling sample pool
    blocks fingerprints outliers
    threads memory compiling files
    parts
    arrays labels
"""
DEPTHS = {name: depth for depth, line in enumerate(LAYERS.splitlines()) for name in line.split()}


def imported(source, package):
    """The top-level modules of ours that a file in `package`, a tuple of names, imports."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            paths = [alias.name.split(".") for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            start = package[: len(package) + 1 - node.level] if node.level else ()
            module = node.module.split(".") if node.module else []
            paths = [[*start, *module, alias.name] for alias in node.names]
        else:
            continue
        for name in (path[1] for path in paths if path[0] == "polymargin" and path[1:]):
            if name != "__version__":
                yield polymargin._HOMES.get(name, name).partition(".")[0]


def test_every_way_to_import_is_seen():
    source = """
import numpy, polymargin.cli.fitting
from polymargin import MarginClassifier, plot, __version__
from polymargin.tuning.task import Task
def late():
    from ..solvers import dual
    from . import base
"""
    found = set(imported(source, ("polymargin", "bases")))
    assert found == {"cli", "estimators", "plot", "tuning", "solvers", "bases"}


def test_imports_run_down_the_layers():
    files = [path.relative_to(PACKAGE) for path in PACKAGE.rglob("*.py")]
    owners = {path: Path(path.parts[0]).stem for path in files if path != Path("__init__.py")}
    assert set(owners.values()) <= set(DEPTHS), "Give the new module a place in LAYERS."
    upward = {
        f"{path.as_posix()} imports {name}"
        for path, owner in owners.items()
        for name in imported((PACKAGE / path).read_bytes(), ("polymargin", *path.parent.parts))
        if name != owner and DEPTHS[name] <= DEPTHS[owner]
    }
    assert not upward
