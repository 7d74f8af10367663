"""The statistics of the signal tests. They are sampled with or without a fix, unlike a detector's."""
