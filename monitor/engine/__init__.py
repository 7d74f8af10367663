"""Converts epochs to records. This package opens no files, starts no threads and prints nothing."""
