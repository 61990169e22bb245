"""What a fit needs of `max_memory`, reckoned before any long work."""

from polymargin import memory, threads
from polymargin.bases import thinned
from polymargin.estimators.inputs import Data, Recipe
from polymargin.risks import Risk
from polymargin.solvers.streamed import steps
from polymargin.tuning import doubling, growing, single_fit, task

# What a thread holds while it works on a block, in floats: for X, and for each class.
_BLOCK, _BLOCK_BY_CLASS = 2**20, 2**16
# By row and class: a fit for each size of basis, and the slopes that guide the next.
_ARRAYS_TO_GROW = 32


def spare(recipe: Recipe, data: Data, risk: Risk, n_distinct: int) -> int:
    """What is left after four copies of X, and the arrays by row and class of each solution.

    It is enough for any matrix that the solvers cannot do without. It includes what is reserved
    for a basis that may be grown, since exact fits come first, and would crawl without it.
    """
    is_pool = data.population is not None and data.population.blocks is not None
    sizes = _basis_sizes(recipe, n_distinct, is_pool)
    size, is_grown = max(sizes, default=0), recipe.may_thin and bool(sizes)
    n_solutions = 8 if recipe.is_scored or recipe.calibrate else 1
    n_arrays = 6 * n_solutions + (40 * min(n_solutions, 2) if risk.hinges is None else 0)
    n_arrays = max(n_arrays, is_grown * _ARRAYS_TO_GROW)
    copies = 0 if recipe.is_precomputed else 4 * data.X.size
    n_floats = copies + len(data.codes) * (n_arrays * data.n_classes + 16)
    n_floats += is_pool * threads.count() * (_BLOCK + _BLOCK_BY_CLASS * data.n_classes)
    kept = [size for size in sizes if _is_kept(recipe, risk, size, n_distinct, is_pool)]
    matrices = 2 * 8 * n_distinct * max(kept, default=0)  # The solvers get as much again.
    if is_pool and recipe.is_by_column:
        matrices = steps.BYTES_PER_CELL * (data.X.shape[1] * risk.n_margins) ** 2
    basis = basis_bytes(size, is_grown=is_grown)
    needed, lent = 8 * n_floats + basis + matrices, is_grown * basis + matrices
    remedy = f", or lower n_basis from {size}" if size else ""
    return lent + memory.spare(recipe.max_memory, needed, data.X.shape, data.n_classes, remedy)


def basis_bytes(size: int, *, is_grown: bool) -> int:
    """The most that is held while features are built or, as their number doubles, are tried."""
    building = 8 * 5 * min(size, thinned.LEADING) ** 2
    if size > thinned.LEADING or is_grown:
        building += 8 * size * (size + 6 * min(size, thinned.BATCH))
    return building + is_grown * 2 * size**2


def _is_kept(recipe: Recipe, risk: Risk, size: int, n_distinct: int, is_pool: bool) -> bool:
    """Whether anything may hold so many numbers for each row."""
    is_small = size <= single_fit.FEW_UNKNOWNS and n_distinct <= growing.MANY_ROWS
    is_open = recipe.tuning == "auto" and recipe.is_scored and not risk.has_kink
    leaves_one_out = (is_open and is_small) or recipe.tuning not in ("auto", "cv", "one_se")
    is_asked = leaves_one_out or recipe.early_stopping or recipe.basis_selection == "greedy"
    return is_asked or task.is_stored(size, n_distinct, is_pool)


def _basis_sizes(recipe: Recipe, n_distinct: int, is_pool: bool) -> list[int]:
    """Those that may be tried."""
    if len(sizes := recipe.basis_sizes) > 1:
        return [min(size, n_distinct) for size in sizes]
    if sizes:
        return [size for size in sizes if size < n_distinct]
    is_many = is_pool or n_distinct > growing.FINAL_SUPPORT
    stays_exact = recipe.is_linear or recipe.is_precomputed or recipe.early_stopping
    return list(doubling.SIZES) if recipe.may_thin and is_many and not stays_exact else []
