"""Propagates satellite azimuths and elevations while the receiver does not report them."""

import logging
from collections import deque
from typing import Final

from navwatch.models.orbits import KeplerOrbits, TleOrbits
from navwatch.models.sky import NO_SKY, Sky

from ...epoch import Epoch
from .sky_model import Directions, Observation, SkyModel, predict_from_almanac

REFRESH_INTERVAL_S: Final = 20.0
"""No satellite moves by 0.25° in this interval."""
_OBSERVATION_INTERVAL_S: Final = 30.0
_FIT_WINDOW_S: Final = 1800.0
"""Each satellite's track is fitted to the observations in this window."""


class SatellitePropagator:
    """Propagates each satellite with the almanac if that matches the receiver, else along a fitted track.

    Only an almanac can predict rising satellites. One warning is logged if it does not match the feed.
    """

    def __init__(self, almanac: KeplerOrbits | TleOrbits | None = None) -> None:
        self._almanac, self._has_warned = almanac, False
        self._observations: deque[Observation] = deque(maxlen=int(_FIT_WINDOW_S / _OBSERVATION_INTERVAL_S))
        self._next_observation_s = 0.0
        self._last_sky_epoch: Epoch | None = None
        self._last_position_epoch: Epoch | None = None
        self._last_date_epoch: Epoch | None = None
        self._sky_model: SkyModel | None = None
        self._predicted_sky, self._prediction_expiry_s = NO_SKY, 0.0
        self._filtered_sky_cache = NO_SKY, NO_SKY

    def observe_sky(self, epoch: Epoch) -> None:
        """Record an epoch whose `sky` is a different object from the previous epoch's."""
        self._record_position_and_date(epoch)
        if epoch.sky.directions_deg:
            self._last_sky_epoch, self._sky_model = epoch, None
            self._predicted_sky, self._prediction_expiry_s = epoch.sky, epoch.t_s + REFRESH_INTERVAL_S
            if epoch.t_s >= self._next_observation_s and (position := self._get_position()):
                self._observations.append(Observation(epoch.t_s, *position, epoch.sky))
                self._next_observation_s = epoch.t_s + _OBSERVATION_INTERVAL_S

    def predict_sky(self, epoch: Epoch) -> Sky:
        """Return the sky for an epoch that is silent or has no directions.

        The same object is returned for `REFRESH_INTERVAL_S`.
        """
        self._record_position_and_date(epoch)
        if (
            epoch.t_s >= self._prediction_expiry_s
            and (self._last_sky_epoch or self._almanac)
            and (position := self._get_position())
        ):
            directions = self._predict_directions(epoch.t_s, *position)
            self._predicted_sky = Sky(frozenset(directions), directions) if directions else NO_SKY
            self._prediction_expiry_s = epoch.t_s + REFRESH_INTERVAL_S
        listed, predicted_directions = epoch.sky.listed, self._predicted_sky.directions_deg
        if not predicted_directions:
            return NO_SKY if epoch.is_silent and self._last_sky_epoch else epoch.sky
        if epoch.is_silent or not listed:
            return self._predicted_sky
        if (
            self._filtered_sky_cache[0] is not self._predicted_sky
            or self._filtered_sky_cache[1].listed != listed
        ):
            self._filtered_sky_cache = (
                self._predicted_sky,
                Sky(
                    listed, {sat: predicted_directions[sat] for sat in listed if sat in predicted_directions}
                ),
            )
        return self._filtered_sky_cache[1]

    def _record_position_and_date(self, epoch: Epoch) -> None:
        if epoch.lat_deg is not None:
            self._last_position_epoch = epoch
        if epoch.unix_s is not None:
            self._last_date_epoch = epoch

    def _get_position(self) -> tuple[float, float] | None:
        epoch = self._last_position_epoch
        if epoch is None or epoch.lat_deg is None or epoch.lon_deg is None:
            return None
        return epoch.lat_deg, epoch.lon_deg

    def _predict_directions(self, t_s: float, lat_deg: float, lon_deg: float) -> Directions:
        date_epoch = self._last_date_epoch
        start_unix_s = (
            date_epoch.unix_s - date_epoch.t_s if date_epoch and date_epoch.unix_s is not None else None
        )
        if self._last_sky_epoch is None:
            return (
                {}
                if start_unix_s is None
                else self._predict_from_almanac(start_unix_s + t_s, lat_deg, lon_deg)
            )
        if self._sky_model is None:
            last = Observation(self._last_sky_epoch.t_s, lat_deg, lon_deg, self._last_sky_epoch.sky)
            earlier = [
                observation
                for observation in self._observations
                if 0 < last.t_s - observation.t_s <= _FIT_WINDOW_S
            ]
            self._sky_model = SkyModel([*earlier, last])
            if self._almanac and start_unix_s is None:
                self._warn_almanac_unused("the feed has no date. Enable the receiver's RMC or ZDA sentence")
            elif (
                self._almanac
                and start_unix_s
                and not self._sky_model.match_almanac(self._almanac, start_unix_s)
            ):
                self._warn_almanac_unused(
                    "it does not match the reported sky. Use an almanac from within weeks of the feed's date"
                )
        return self._sky_model.predict_directions(t_s, lat_deg, lon_deg)

    def _predict_from_almanac(self, unix_s: float, lat_deg: float, lon_deg: float) -> Directions:
        almanac = self._almanac
        directions = None if almanac is None else predict_from_almanac(almanac, unix_s, lat_deg, lon_deg)
        if directions is None:
            self._warn_almanac_unused(
                "it is over 180 days from the feed's date. Use an almanac from within weeks of that date"
            )
        return directions or {}

    def _warn_almanac_unused(self, reason: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            logging.getLogger(__name__).warning("Ignoring --almanac: %s.", reason)
