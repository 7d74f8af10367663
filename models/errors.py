"""The error for data that the numerics cannot use."""


class ModelError(ValueError):
    """A corrupt model or orbit file, or an invalid training request. The message gives the remedy."""
