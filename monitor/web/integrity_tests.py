"""The operator's name for each integrity test, in the order in which the pages plot them."""

from typing import Final

TEST_LABELS: Final = {
    "jump": "Position jump",
    "velocity": "Position against velocity",
    "inertial": "Velocity against accelerometers",
    "reacquisition": "Fix against dead reckoning",
    "instruments": "Track against compass and log",
    "second_receiver": "Fix against second receiver",
    "reference": "Fix against reference position",
    "frozen": "Frozen position",
    "repeated_solution": "Fix repeated exactly",
    "circle": "Perfect circle",
    "placeholder": "Position at 0° N, 0° E",
    "acceleration": "Acceleration of the vehicle",
    "speed": "Speed of the vehicle",
    "height": "Height of the vessel",
    "altitude": "Altitude jump",
    "barometer": "Altitude against barometer",
    "clock": "Clock step or drift",
    "latency": "Late fixes",
    "jamming": "Fix returned under jamming",
    "rf_power": "Fix returned under a noise rise",
    "band_imbalance": "Imbalance between bands",
    "residual_spread": "Signals too uniform",
    "network_position": "Fix against network position",
    "collapsed_baseline": "Two antennas at one position",
    "spoofing_flag": "Receiver reports spoofing",
    "integrity_flag": "Receiver's integrity check",
    "no_solution": "Fix without satellites",
}
"""By the key in `trust.test_ratios`."""
