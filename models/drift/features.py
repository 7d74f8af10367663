"""Running path features: the position response to each kind of error along the path so far.

A plain time average loses the time of a turn, which determines the error. So each signal of the
path (heading, turn rate, specific force, and their products) drives its own Schuler oscillator, and the
feature is the oscillator's squared displacement. A leg costs the same at any age, and no step subtracts
nearly equal sums, so single precision is enough. The features depend on the INS only by its mount.

Horizontal vectors are complex numbers in the wander frame, x + iy. nw_drift.c mirrors this file.
"""

from collections.abc import Iterable
from math import e, pi
from typing import Final, NamedTuple

from ..earth import ROTATION_RAD_S, STANDARD_GRAVITY_MPS2
from ..inertial import EARTH_RADIUS_M, Real
from ..inertial.legs import Leg

SCHULER_RATE_SQUARED: Final = STANDARD_GRAVITY_MPS2 / EARTH_RADIUS_M
CHANNEL_COUNT: Final = 17
"""The oscillators that a model can choose from. A model of format 1 lacks the last."""
RANDOM_WALK_CHANNELS: Final = (0, 1)
"""Every model propagates these channels, since the random walks are computed from them."""


type Channel = tuple[int, Real, Real, Real]
"""An oscillator's index, its tilt as an acceleration, its velocity and its displacement."""


class PathFeatures(NamedTuple):
    elapsed_s: Real
    speed_mps: Real
    forward: Real
    """The unit vector of the heading."""
    pole: Real
    """The horizontal part of the Earth's axis. `pole_z` is the downward part, −sin(latitude)."""
    pole_z: Real
    turned_rad: Real
    """The sensors' total rotation about the vertical."""
    sensed_mps: Real
    """The integral of horizontal specific force, in the sensors' axes."""
    channels: list[Channel]
    """Only those that the model uses, in order."""
    random_walks: tuple[Real, Real]
    """The integrals of the first two squared displacements, which are the random walks' variances."""
    excess_mps: float = 0.0
    """The change of velocity beyond the force that a model was trained for. `DriftTracker` accumulates it."""

    def advance_leg(self, leg: Leg, is_strapdown: bool) -> PathFeatures:
        dt_s, true_turn_rad, end_speed_mps = leg
        mean_speed_mps = (self.speed_mps + end_speed_mps) / 2
        arc_rad = mean_speed_mps * dt_s / EARTH_RADIUS_M
        eastward = (self.forward * e ** (0.5j * true_turn_rad) / self.pole).imag
        turn_rad = true_turn_rad + arc_rad * eastward * self.pole_z  # less the meridians' convergence
        half_turn = e ** (0.5j * turn_rad)
        midway = self.forward * half_turn
        forward, ground_velocity = midway * half_turn, mean_speed_mps * midway
        pole = self.pole + arc_rad * self.pole_z * midway
        pole_z = self.pole_z - arc_rad * (midway * self.pole.conjugate()).real
        spin = 1j * ROTATION_RAD_S * pole_z

        force = (end_speed_mps * forward - self.speed_mps * self.forward) / dt_s + 2 * spin * ground_velocity
        rate = ROTATION_RAD_S * pole - 1j * ground_velocity / EARTH_RADIUS_M
        zero = 0 * force
        one = zero + 1
        axis, axis_turn_rad = (midway, turn_rad) if is_strapdown else (one, 0 * turn_rad)
        mirrored_force, mirrored_rate = axis * axis * force.conjugate(), axis * axis * rate.conjugate()
        sensed_change_mps = force * axis.conjugate() * dt_s
        sensed_mps = self.sensed_mps + sensed_change_mps / 2
        forcings = (  # each channel's tilt rate and force
            (zero, zero),  # initial velocity
            (zero, one),  # initial tilt
            (zero, axis),  # accelerometer bias
            (axis, zero),  # gyro bias
            (axis * (axis_turn_rad / dt_s), zero),  # gyro misalignment in a turn
            (zero, force),  # accelerometer scale and misalignment
            (zero, mirrored_force),
            (force, zero),  # g-sensitivity
            (mirrored_force, zero),
            (rate, zero),  # gyro scale and misalignment under the Earth's and the transport rate
            (mirrored_rate, zero),
            _compute_heading_forcing(rate, force, 1.0),  # initial heading
            _compute_heading_forcing(rate, force, self.elapsed_s + dt_s / 2),  # vertical gyro: bias
            _compute_heading_forcing(rate, force, self.turned_rad + axis_turn_rad / 2),  # its scale
            _compute_heading_forcing(rate, force, sensed_mps.real),  # its g-sensitivity, along and across
            _compute_heading_forcing(rate, force, sensed_mps.imag),
            (axis * abs(force) ** 2, zero),  # g²-sensitivity in a hard manoeuvre
        )

        channels = []
        gravity_dt, spin_dt = STANDARD_GRAVITY_MPS2 * dt_s, spin * dt_s
        coriolis, half_dt_s = 2 * spin, dt_s / 2
        for index, tilt, velocity, position in self.channels:
            tilt_rate, specific_force = forcings[index]
            tilt_change = tilt_rate * gravity_dt - tilt * spin_dt
            acceleration = tilt + specific_force - position * SCHULER_RATE_SQUARED - velocity * coriolis
            acceleration_change = tilt_change - velocity * (
                SCHULER_RATE_SQUARED * dt_s
            )  # of the acceleration, over the leg
            displacement = (velocity + (acceleration + acceleration_change / 3) * half_dt_s) * dt_s
            velocity_change = (
                acceleration * dt_s + (tilt_change - displacement * SCHULER_RATE_SQUARED) * half_dt_s
            )
            channels.append((index, tilt + tilt_change, velocity + velocity_change, position + displacement))
        return PathFeatures(
            self.elapsed_s + dt_s,
            end_speed_mps,
            forward,
            pole,
            pole_z,
            self.turned_rad + axis_turn_rad,
            self.sensed_mps + sensed_change_mps,
            channels,
            (
                self.random_walks[0] + (self.channels[0][-1] + channels[0][-1]).real ** 2 * dt_s / 4,
                self.random_walks[1] + (self.channels[1][-1] + channels[1][-1]).real ** 2 * dt_s / 4,
            ),
            self.excess_mps,
        )

    def compute_responses(self) -> list[Real]:
        """The squared displacements, the two random walks, and 1 for the starting position."""
        return [*[abs(position) ** 2 for _, _, _, position in self.channels], *self.random_walks, 1.0]

    def compute_tilt_terms(self) -> list[Real]:
        """The squared tilts, the age for random walk, and 1 for the starting tilt."""
        return [*[abs(tilt) ** 2 for _, tilt, _, _ in self.channels], self.elapsed_s, 1.0]


def create_initial_features(
    channels: Iterable[int], lat_deg: Real, heading_deg: Real, speed_mps: Real
) -> PathFeatures:
    pole, forward = e ** (1j * lat_deg * (pi / 180)), e ** (1j * heading_deg * (pi / 180))
    zero, origin = 0 * pole.real, 0 * pole
    initial_channels = [(index, origin, origin + (index == 0), origin) for index in channels]
    return PathFeatures(
        zero, speed_mps, forward, origin + pole.real, -pole.imag, zero, origin, initial_channels, (zero, zero)
    )


def _compute_heading_forcing(rate: Real, force: Real, error: Real) -> tuple[Real, Real]:
    """A heading error turns some of the frame's rate into a tilt rate, and some of the force sideways."""
    return rate * error, force * (-1j * error)
