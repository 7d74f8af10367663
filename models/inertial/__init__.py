"""The errors of an unaided INS whose height is held by a barometer or the sea.

Frames have z down. The body frame is forward, right, down, and is assumed level. The wander frame
is level too, starts with x to the north, and never turns about the vertical relative to the Earth,
so nothing in it is singular at a pole.

Functions that take `Real` work on floats, for a live step, and on equally long arrays, for a batch.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[np.float64]
type Real = Any

EARTH_RADIUS_M = 6_371_000.0
"""The mean radius, for uses that tolerate an error of a few parts in a thousand."""
