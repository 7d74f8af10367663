"""Hardware-in-the-loop tests: replay a log with faults into a device, and check its output."""
