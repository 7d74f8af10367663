"""One run of the monitor. Only this package opens sources and connects the components."""
