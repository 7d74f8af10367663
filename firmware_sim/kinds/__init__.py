"""The rows of each kind of onboard model, its trials, and its reference implementation.

The reference of `coast` is the monitor's own engine, so it is in `monitor.onboard`.
"""
