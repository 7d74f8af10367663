"""Typed settings, unit presets, scenarios and the shipped models."""
