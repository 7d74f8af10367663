"""The MPFNN, and the GDOP forecaster built on it."""
