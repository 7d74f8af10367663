"""One module for each test. A detector reads no other detector, and formats no text."""
