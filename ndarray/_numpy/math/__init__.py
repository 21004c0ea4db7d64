"""Reductions, running totals and other mathematics that is no ufunc."""
