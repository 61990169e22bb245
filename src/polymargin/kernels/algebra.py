"""What a kernel is, and the ways to make one out of others."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import reduce
from numbers import Integral
from typing import Any, ClassVar, Self, final

import numpy as np
from sklearn.utils import check_array

from polymargin import parts
from polymargin.arrays import Array, Matrix, dense

Choice = int | str | Sequence[int | str]
# Given a kernel that has no parts, and the choices of columns around it from the outside in.
Rewrite = Callable[["Kernel", tuple[Choice, ...]], "Kernel"]


class Kernel(parts.Part, ABC):
    """A positive semidefinite function K(x, x′). Your own needs only `gram`."""

    standardizes: ClassVar[bool] = False  # Whether `standardize=True` applies to its columns.

    @abstractmethod
    def gram(self, X: Matrix, Y: Matrix) -> Array:
        """K between the rows of X and those of Y."""

    def diagonal(self, X: Matrix) -> Array:
        """K(x, x) for each row."""
        _by_pair(self.gram(X[:3], X[:2]), X[:3], X[:2])  # Square blocks would hide a slip.
        blocks = (X[start : start + 64] for start in range(0, X.shape[0], 64))
        return np.concatenate([self.gram(block, block).diagonal() for block in blocks])

    def settled(self, X: Matrix, weights: Array) -> "Kernel":
        """This kernel with whatever was left to the data taken from these training rows."""
        return self

    def rewritten(self, rewrite: Rewrite, choices: tuple[Choice, ...], bare: bool) -> "Kernel":
        """The same expression in other kernels; if `bare`, without its choices of columns."""
        return rewrite(self, choices)

    def __call__(self, X: Any, Y: Any = None) -> Array:
        """K between the rows of X and Y, as they are. Y, by default X, is the training rows."""
        self.check()
        X, Y = (_matrix(rows) for rows in (X, X if Y is None else Y))
        return self.settled(Y, np.ones(Y.shape[0])).gram(X, Y)

    def on(self, columns: Choice) -> "On":
        """This kernel on one column or a list of them, by name or position."""
        return On(self, columns)

    def __add__(self, other: Any) -> "Kernel":
        if isinstance(other, Kernel):
            return Sum.of(self, other)
        return self if parts.is_number(other) and other == 0 else NotImplemented

    def __mul__(self, other: Any) -> "Kernel":
        if isinstance(other, Kernel):
            return Product.of(self, other)
        return Scaled(self, other) if parts.is_number(other) else NotImplemented

    __radd__, __rmul__ = __add__, __mul__
    __array_ufunc__ = None  # Or a NumPy number times a kernel would make an array.


def _matrix(rows: Any) -> Matrix:
    rows = check_array(rows, accept_sparse="csr", dtype=np.float64, ensure_2d=False)
    return rows.reshape(-1, 1) if rows.ndim == 1 else rows


def _by_pair(gram: Array, X: Matrix, Y: Matrix) -> Array:
    if np.shape(gram) != (shape := (X.shape[0], Y.shape[0])):
        raise ValueError(
            f"The kernel function must return a value for each pair of rows, in shape {shape}; "
            f"it returned shape {np.shape(gram)}."
        )
    return gram


def _check_part(owner: Kernel, part: Any) -> None:
    if not isinstance(part, Kernel) or isinstance(part, Precomputed):
        raise ValueError(f"{type(owner).__name__} takes kernels of rows; got {part!r}.")
    part.check()


class _Combination(Kernel):
    """A flat list of kernels. Their parameters nest by position, as in `kernel__0__gamma`."""

    _operation: ClassVar[np.ufunc]

    def __init__(self, kernels: Sequence[Kernel]) -> None:
        self.kernels = kernels

    @classmethod
    def of(cls, *operands: Kernel) -> Self:
        return cls([k for o in operands for k in (o.kernels if isinstance(o, cls) else [o])])

    def check(self) -> None:
        if not (isinstance(self.kernels, Sequence) and self.kernels):
            raise ValueError(f"{type(self).__name__} needs a list of at least one kernel.")
        for kernel in self.kernels:
            _check_part(self, kernel)

    def gram(self, X: Matrix, Y: Matrix) -> Array:
        return reduce(self._operation, (kernel.gram(X, Y) for kernel in self.kernels))

    def diagonal(self, X: Matrix) -> Array:
        return reduce(self._operation, (kernel.diagonal(X) for kernel in self.kernels))

    def settled(self, X: Matrix, weights: Array) -> Kernel:
        return type(self)([kernel.settled(X, weights) for kernel in self.kernels])

    def rewritten(self, rewrite: Rewrite, choices: tuple[Choice, ...], bare: bool) -> Kernel:
        return type(self)([kernel.rewritten(rewrite, choices, bare) for kernel in self.kernels])

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        params: dict[str, Any] = {"kernels": self.kernels}
        for index, kernel in enumerate(self.kernels if deep else ()):
            params |= {f"{index}__{name}": value for name, value in kernel.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        self.kernels = params.pop("kernels", self.kernels)
        for key, value in params.items():
            index, _, name = key.partition("__")
            if not (name and index.isdigit() and int(index) < len(self.kernels)):
                raise ValueError(f"{key!r} is not among {sorted(self.get_params())}.")
            self.kernels[int(index)].set_params(**{name: value})
        return self


@final
class Sum(_Combination):
    """K₁ + K₂ + …, whose functions are sums of theirs."""

    _operation = np.add


@final
class Product(_Combination):
    """K₁ · K₂ · …, whose functions are their interactions."""

    _operation = np.multiply


@final
class Scaled(Kernel):
    """factor · K. In a sum, a larger factor penalises this part less."""

    def __init__(self, kernel: Kernel, factor: float = 1.0) -> None:
        self.kernel = kernel
        self.factor = factor

    def check(self) -> None:
        parts.check_positive("A kernel's factor", self.factor)
        _check_part(self, self.kernel)

    def gram(self, X: Matrix, Y: Matrix) -> Array:
        return self.factor * self.kernel.gram(X, Y)

    def diagonal(self, X: Matrix) -> Array:
        return self.factor * self.kernel.diagonal(X)

    def settled(self, X: Matrix, weights: Array) -> Kernel:
        return Scaled(self.kernel.settled(X, weights), self.factor)

    def rewritten(self, rewrite: Rewrite, choices: tuple[Choice, ...], bare: bool) -> Kernel:
        return Scaled(self.kernel.rewritten(rewrite, choices, bare), self.factor)


@final
class On(Kernel):
    """A kernel that sees only some columns: a name, a position, or a list of them."""

    def __init__(self, kernel: Kernel, columns: Choice) -> None:
        self.kernel = kernel
        self.columns = columns

    def check(self) -> None:
        as_list(self.columns)
        _check_part(self, self.kernel)

    def _chosen(self, X: Matrix) -> Matrix:
        if isinstance(columns := self.columns, range) and columns.step == 1 and columns.start >= 0:
            return X[:, columns.start : columns.stop]  # No copy.
        columns = as_list(columns)
        if any(isinstance(column, str) for column in columns):
            raise ValueError("Only an estimator knows the columns' names. Give their positions.")
        return X[:, columns]

    def gram(self, X: Matrix, Y: Matrix) -> Array:
        return self.kernel.gram(self._chosen(X), self._chosen(Y))

    def diagonal(self, X: Matrix) -> Array:
        return self.kernel.diagonal(self._chosen(X))

    def settled(self, X: Matrix, weights: Array) -> Kernel:
        return On(self.kernel.settled(self._chosen(X), weights), self.columns)

    def rewritten(self, rewrite: Rewrite, choices: tuple[Choice, ...], bare: bool) -> Kernel:
        kernel = self.kernel.rewritten(rewrite, (*choices, self.columns), bare)
        return kernel if bare else On(kernel, self.columns)


def as_list(choice: Any) -> list[Any]:
    """A choice of columns as a list of names and positions."""
    columns = [choice] if np.ndim(choice) == 0 else list(choice)
    if not columns or any(
        isinstance(c, bool) or not isinstance(c, str | Integral) for c in columns
    ):
        raise ValueError(f"Columns are chosen by names or positions, at least one; got {choice!r}.")
    return columns


@final
class Custom(Kernel):
    """function(X, Y), which returns the matrix between the rows of two arrays."""

    def __init__(self, function: Callable[[Any, Any], Any]) -> None:
        self.function = function

    def check(self) -> None:
        if not callable(self.function):
            raise ValueError(f"Custom needs a function of two arrays; got {self.function!r}.")

    def gram(self, X: Matrix, Y: Matrix) -> Array:
        return _by_pair(np.asarray(dense(self.function(X, Y)), dtype=np.float64), X, Y)


@final
class Precomputed(Kernel):
    """X is the kernel itself: n × n to fit, and new rows × training rows to predict.

    The matrix must be positive semidefinite, or the fit's duality gap proves nothing.
    """

    def gram(self, X: Matrix, Y: Matrix) -> Array:
        return dense(X)
