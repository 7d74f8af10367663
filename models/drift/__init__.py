"""The PP-LSSVM (PCA, pruning and an LSSVM) for inertial drift: the live radius, and screening units."""
