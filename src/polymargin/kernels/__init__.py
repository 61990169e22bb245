"""Kernels: the spaces in which a model looks for its functions.

They add, multiply and scale, and `on` chooses their columns:
``CubicSpline().on("age") + 2 * Nominal().on("sex") * Gaussian().on(["x", "y"])``.
"""

from typing import Any

from polymargin import parts
from polymargin.kernels.algebra import Custom, Kernel, On, Precomputed, Product, Scaled, Sum
from polymargin.kernels.dot_product import Linear, Polynomial
from polymargin.kernels.factors import Nominal, Ordinal
from polymargin.kernels.radial import Gaussian, Laplacian, Matern, Radial
from polymargin.kernels.splines import CubicSpline, PeriodicSpline

__all__ = [
    "CubicSpline",
    "Custom",
    "Gaussian",
    "Kernel",
    "Laplacian",
    "Linear",
    "Matern",
    "Nominal",
    "On",
    "Ordinal",
    "PeriodicSpline",
    "Polynomial",
    "Precomputed",
    "Product",
    "Radial",
    "Scaled",
    "Sum",
]

NAMES: dict[str, type[Kernel]] = {
    "gaussian": Gaussian,
    "rbf": Gaussian,
    "laplacian": Laplacian,
    "matern": Matern,
    "polynomial": Polynomial,
    "poly": Polynomial,
    "linear": Linear,
    "cubic_spline": CubicSpline,
    "periodic_spline": PeriodicSpline,
    "nominal": Nominal,
    "ordinal": Ordinal,
    "precomputed": Precomputed,
}


def resolve(kernel: Any) -> Kernel:
    """The kernel that a name, an object or a function of two matrices stands for."""
    if callable(kernel) and not isinstance(kernel, Kernel | type):
        kernel = Custom(kernel)
    part = parts.resolve("kernel", kernel, Kernel, NAMES)  # type: ignore[type-abstract]
    part.rewritten(lambda leaf, _: parts.unaltered(leaf, NAMES.values()), (), bare=True)
    return part
