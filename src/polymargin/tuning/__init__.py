"""Choosing alpha and the kernel's width: folds, their score, and the search."""
