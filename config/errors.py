"""The exception for invalid input that the user can correct."""


class InputError(Exception):
    """Unusable input. The message names the cause and the remedy; the command line exits with 2."""
