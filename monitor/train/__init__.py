"""Turning logs into training data for the models."""
