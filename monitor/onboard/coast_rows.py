"""Between epochs and the rows of the `coast` kind. A row holds only the inputs that a board can be given."""

from collections.abc import Sequence
from functools import lru_cache
from math import inf, isnan
from typing import Final

import numpy as np

from navwatch.firmware_sim.kinds import coast
from navwatch.firmware_sim.kinds.coast import Action, StatusFlag, StepRow
from navwatch.models.dop import CIRCLE_95_SIGMAS
from navwatch.models.sky import SYSTEM_STRIDE, Sky

from ..bands import CARRIER_MHZ_BY_BAND, PRIMARY_RF_PATH, SYSTEM_NAMES
from ..engine.estimation.drift_estimator import compute_fix_accuracy, compute_fix_radius95_m
from ..engine.estimation.sensor_selection import SensorSelector
from ..epoch import Epoch, Motion, ReceiverDop, ReceiverStatus, RfLevels
from ..tracked_signals import TrackedSignals

SIGNAL_INTERVAL_S: Final = 0.95
"""The signal tests sample at most once a second, so the rows of a faster feed omit the signals between."""
MAX_STEP_MS: Final = 2**31 - 2**28
"""A longer gap is shortened to this, about 22 days, since a board takes a longer step for a step back."""
MAX_CN0_DBHZ: Final = 100.0
_BANDS_BY_SYSTEM: Final = {
    system: [band for band in CARRIER_MHZ_BY_BAND if band.split()[0] == name]
    for system, name in SYSTEM_NAMES.items()
}
_BAND_INDICES: Final = {
    band: index for bands in _BANDS_BY_SYSTEM.values() for index, band in enumerate(bands)
}
_RADIUS_PER_HDOP_M: Final = compute_fix_radius95_m(Epoch(0.0, receiver_dop=ReceiverDop(None, 1.0, None)))


class EpochEncoder:
    """Does what firmware does with its parser's output."""

    def __init__(self) -> None:
        self._time_ms = 0
        self._signals_due_s = -inf
        self._selector = SensorSelector()
        self._rf_paths = [PRIMARY_RF_PATH]

    def encode_epoch(self, epoch: Epoch, action: Action = Action.NONE) -> bytes:
        """Return the row as little-endian float32."""
        last_ms, self._time_ms = self._time_ms, round(1000 * epoch.t_s)
        values = [
            min(self._time_ms - last_ms, MAX_STEP_MS),
            *_encode_fix(epoch),
            *self._select_readings(epoch),
            epoch.altitude_m,
            epoch.used_count or 0,
            _encode_flags(epoch),
            epoch.clock_step_s or 0.0,
            epoch.late_s,
            action,
        ]
        if epoch.t_s >= self._signals_due_s and not epoch.is_silent:
            self._signals_due_s = epoch.t_s + SIGNAL_INTERVAL_S
            values += self._encode_rf_levels(epoch.status) + _encode_signals(epoch)
        with np.errstate(over="ignore"):  # The board rejects an infinite value.
            return np.array(values, "<f4").tobytes()  # `None` becomes NaN.

    def _select_readings(self, epoch: Epoch) -> tuple[float | None, float | None]:
        motion, selector = epoch.motion, self._selector
        if motion is None:
            return None, None
        if epoch.fix == "gnss":
            selector.update_selection(epoch.t_s, motion)
        # A board cannot calibrate a magnetic compass.
        return None if selector.magnetic else selector.get_direction_deg(motion), selector.get_speed_mps(
            motion
        )

    def _encode_rf_levels(self, status: ReceiverStatus | None) -> list[float]:
        values = [0.0] * 2 * coast.RF_PATH_COUNT
        if status is not None:
            values[0] = status.noise_level or 0.0
            for path, levels in (status.rf_levels or {}).items():
                if path not in self._rf_paths:
                    self._rf_paths.append(path)
                if (index := 2 * self._rf_paths.index(path)) < len(values):
                    values[index : index + 2] = levels.noise_level or 0.0, levels.agc_count or 0.0
        return values


def _encode_fix(epoch: Epoch) -> Sequence[float | None]:
    if epoch.fix != "gnss" or epoch.lat_deg is None or epoch.lon_deg is None:
        return (None,) * (coast.RECEIVER_WIDTH - 1)
    radius95_m, accuracy = compute_fix_accuracy(epoch)
    position = *coast.split_angle(epoch.lat_deg), *coast.split_angle(epoch.lon_deg)
    return *position, epoch.speed_mps, epoch.course_deg, None if accuracy == "assumed" else radius95_m


def _encode_flags(epoch: Epoch) -> int:
    status = epoch.status or ReceiverStatus()
    conditions = (
        epoch.position_sigma_m is not None,
        status.spoofing,
        status.spoofing is False,
        status.unsafe,
        status.no_solution,
        status.jamming,
    )
    return sum(int(flag) for flag, is_set in zip(StatusFlag, conditions, strict=True) if is_set)


def _encode_signals(epoch: Epoch) -> list[float]:
    """A satellite that has a direction but is not tracked gets one signal with a C/N0 of 0."""
    directions_deg = epoch.sky.directions_deg
    signals = [
        (sat, _BAND_INDICES[band], round(min(cn0_dbhz, MAX_CN0_DBHZ), 2))
        for band, satellites in epoch.get_signals().to_dict().items()
        for sat, cn0_dbhz in satellites.items()
        if cn0_dbhz > 0
    ]
    signals += [(sat, 0, 0.0) for sat in directions_deg.keys() - {sat for sat, _, _ in signals}]
    values: list[float] = []
    for sat, band_index, cn0_dbhz in sorted(signals[: coast.MAX_SIGNAL_COUNT]):
        elevation_deg = (
            round(directions_deg[sat][1]) if sat in directions_deg else coast.UNKNOWN_ELEVATION_DEG
        )
        values += coast.encode_signal(sat, band_index, elevation_deg), cn0_dbhz
    return values


def decode_row(values: Sequence[float], t_s: float) -> Epoch:
    """Return the epoch that gives the host's engine the same inputs as the row gives a board."""
    row = StepRow(*values[: coast.STATUS_WIDTH])
    flags = StatusFlag(int(row.flags))
    epoch = Epoch(t_s, unix_s=t_s, after_gap=row.step_ms > coast.MIN_GAP_MS, late_s=row.late_s)
    if not isnan(row.lat_hundredths):
        _decode_fix(row, StatusFlag.OWN_ACCURACY in flags, epoch)
    if not (isnan(row.heading_deg) and isnan(row.log_speed_mps)):
        epoch.motion = Motion(_to_optional(row.heading_deg), log_speed_mps=_to_optional(row.log_speed_mps))
    epoch.clock_step_s, epoch.after_clock_step = row.clock_step_s or None, bool(row.clock_step_s)
    epoch.status = ReceiverStatus(
        StatusFlag.SPOOFING in flags if flags & (StatusFlag.SPOOFING | StatusFlag.NO_SPOOFING) else None,
        StatusFlag.JAMMING in flags,
        StatusFlag.UNSAFE in flags,
        StatusFlag.NO_SOLUTION in flags,
    )
    epoch.is_silent = len(values) < coast.SIGNALS_INDEX  # so that the signals are not sampled
    if not epoch.is_silent:
        levels = values[coast.STATUS_WIDTH : coast.SIGNALS_INDEX]
        epoch.status.rf_levels = {
            str(path): RfLevels(*levels[2 * path : 2 * path + 2]) for path in range(coast.RF_PATH_COUNT)
        }
        codes, cn0s_dbhz = (tuple(values[coast.SIGNALS_INDEX + offset :: 2]) for offset in (0, 1))
        epoch.sky, epoch.parse_signals = _decode_sky(codes), lambda: _decode_signals(codes, cn0s_dbhz)
    return epoch


def _decode_fix(row: StepRow, has_own_accuracy: bool, epoch: Epoch) -> None:
    epoch.fix = "gnss"
    epoch.lat_deg = coast.join_angle_deg(row.lat_hundredths, row.lat_remainder_e7)
    epoch.lon_deg = coast.join_angle_deg(row.lon_hundredths, row.lon_remainder_e7)
    epoch.speed_mps = row.speed_mps if row.speed_mps >= 0 else None
    epoch.course_deg, epoch.altitude_m = _to_optional(row.course_deg), _to_optional(row.altitude_m)
    epoch.used_count = int(row.used_count) or None
    if row.radius95_m >= 0 and has_own_accuracy:
        epoch.position_sigma_m = row.radius95_m / CIRCLE_95_SIGMAS
    elif row.radius95_m >= 0:
        epoch.receiver_dop = ReceiverDop(None, row.radius95_m / _RADIUS_PER_HDOP_M, None)


@lru_cache(maxsize=1)
def _decode_sky(codes: tuple[float, ...]) -> Sky:
    """A row has no azimuths, which no test uses."""
    elevations_deg = {sat: elevation_deg for sat, _, elevation_deg in map(coast.decode_signal, codes)}
    directions_deg = {
        sat: (0.0, float(elevation_deg))
        for sat, elevation_deg in elevations_deg.items()
        if elevation_deg != coast.UNKNOWN_ELEVATION_DEG
    }
    return Sky(frozenset(elevations_deg), directions_deg)


def _decode_signals(codes: Sequence[float], cn0s_dbhz: Sequence[float]) -> TrackedSignals:
    signals = TrackedSignals()
    for (sat, band_index, _), cn0_dbhz in zip(map(coast.decode_signal, codes), cn0s_dbhz, strict=True):
        if cn0_dbhz:
            signals.add_signal(_BANDS_BY_SYSTEM[sat // SYSTEM_STRIDE][band_index], sat, cn0_dbhz)
    return signals


def _to_optional(value: float) -> float | None:
    return None if isnan(value) else value
