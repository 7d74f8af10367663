"""Dead reckoning from the last trusted fix: coasting, the inertial unit, and their checkpoints."""
