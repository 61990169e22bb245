"""Rows in Dask collections. Only this package imports Dask, and only such rows import it."""

from polymargin.cluster.answers import lazily
from polymargin.cluster.partitions import DaskBlocks, Part, Partitions

__all__ = ["DaskBlocks", "Part", "Partitions", "lazily"]
