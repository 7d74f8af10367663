"""Reproductions of the published experiments."""
