"""Choosing alpha, the kernel's width, the basis size and when to stop: judges, and the search."""
