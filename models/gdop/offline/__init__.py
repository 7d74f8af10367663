"""Fitting the starting weights, before any run."""
