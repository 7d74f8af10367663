"""The exception for a failure to build the firmware, open a port or decode a reply."""


class BoardError(Exception):
    """The message names the cause and the remedy."""
