"""Model, state and orbit files on disk."""
