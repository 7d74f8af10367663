"""The onboard side: the C runtime, an emulated board, and the link to a board."""
