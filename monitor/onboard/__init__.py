"""Exporting models for a board, and running them on one beside the host."""
