"""Estimators: validate, build the problem, tune, solve, store."""
