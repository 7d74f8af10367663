"""Ranks calibrated inertial units by their predicted position error."""
