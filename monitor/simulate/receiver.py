"""The simulated receiver's sentences."""

from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from math import isnan
from typing import NamedTuple

import numpy as np

from navwatch.config.scenario import Scenario
from navwatch.models.earth import move_position
from navwatch.models.orbits import Array
from navwatch.models.sky import Satellites, System, split_satellite_id

from ..decode.nmea import writing as nmea
from ..decode.nmea.numbering import BAND_BY_SIGNAL_ID
from ..epoch import Epoch
from ..tracked_signals import Cn0ByBand, TrackedSignals
from .antenna import TRACKED, USED, Antenna
from .noise import CorrelatedNoise
from .route import Movement

_TALKERS = {System.GPS: "GP", System.GLONASS: "GL", System.GALILEO: "GA", System.BEIDOU: "GB"}
_SIGNAL_IDS = {
    "L1": {System.GPS: 1, System.GLONASS: 1, System.GALILEO: 7, System.BEIDOU: 1},
    "L2": {System.GPS: 6, System.GLONASS: 3},
    "L5": {System.GPS: 8, System.GALILEO: 1, System.BEIDOU: 5},
}
_CN0_OFFSETS_DB = {"L1": 0, "L2": -3, "L5": -1}  # assumed, for an antenna that is tuned to L1
_GSA_SLOTS = 12
_VELOCITY_PER_POSITION_HZ = 0.02  # a receiver with 2.5 m of position error has about 0.05 m/s in its velocity
_GLONASS_FIRST_NUMBER = 64
_build_cached_sentence = lru_cache(maxsize=64)(nmea.encode_sentence)


class ReceiverOutput(NamedTuple):
    """The receiver's output for one epoch."""

    sentences: list[bytes]
    epoch: Epoch
    """Holds only the time, the fix, the satellites used and the C/N0 by band."""
    error_m: tuple[float, float] | None
    """The north and east error of the fix."""


class _SkyOutput(NamedTuple):
    sentences: list[bytes]
    """GSA and GSV."""
    used: Satellites
    cn0_by_band: Cn0ByBand


class SimulatedReceiver:
    def __init__(self, scenario: Scenario, antenna: Antenna, rng: np.random.Generator) -> None:
        self._scenario, self._antenna = scenario, antenna
        self._position_noise, self._velocity_noise = (
            CorrelatedNoise(rng, 3, correlation_time_s=100),
            CorrelatedNoise(rng, 2, correlation_time_s=2),
        )
        self._systems: dict[System, list[tuple[int, str]]] = {}
        for column, sat in sorted(enumerate(antenna.satellites), key=lambda entry: entry[1]):
            system, number = split_satellite_id(sat)
            name = f"{number + _GLONASS_FIRST_NUMBER * (system is System.GLONASS):02d}"
            self._systems.setdefault(system, []).append((column, name))
        self._talker = _TALKERS[next(iter(self._systems))] if len(self._systems) == 1 else "GN"
        self._frequency_ranges = ["L1", *filter(None, [scenario.receiver.second_band])]

    def generate_epochs(
        self, t_s: Array, lat_deg: Array, lon_deg: Array, movement: Movement
    ) -> Iterator[ReceiverOutput]:
        talker, reception = self._talker, self._antenna.compute_reception(t_s, lat_deg, lon_deg, movement)
        skies = list(
            map(
                self._build_sky_output,
                reception.satellites.tolist(),
                reception.dops.tolist(),
                strict=False,
            )
        )
        _, hdop, vdop = reception.dops[reception.row_index_by_epoch].T
        range_sigma_m = self._scenario.receiver.range_sigma_m
        sigma_m = hdop * range_sigma_m / 2**0.5
        north_m, east_m, up_m = self._position_noise.sample_at(t_s).T * [
            sigma_m,
            sigma_m,
            vdop * range_sigma_m,
        ]
        noise_mps = self._velocity_noise.sample_at(t_s).T * sigma_m * _VELOCITY_PER_POSITION_HZ
        north_mps, east_mps = movement.north_mps + noise_mps[0], movement.east_mps + noise_mps[1]
        columns = (
            t_s, reception.row_index_by_epoch, lat_deg, lon_deg, north_m, east_m,
            movement.altitude_m + up_m, np.hypot(north_mps, east_mps),
            np.degrees(np.arctan2(east_mps, north_mps)), hdop, sigma_m,
        )  # fmt: skip
        for time_s, row_index, lat, lon, north, east, altitude, speed, course, dop, sigma in zip(
            *(column.tolist() for column in columns), strict=True
        ):
            unix_s = self._scenario.start_unix_s + time_s
            time, day = nmea.format_time((unix_s + 1e-4) % 86_400), nmea.format_date(unix_s)
            sky_sentences, used, cn0_by_band = skies[row_index]
            epoch = Epoch(time_s, used=used, parse_signals=partial(TrackedSignals.from_dict, cn0_by_band))
            if used_count := len(used):
                epoch.fix, epoch.altitude_m = "gnss", altitude
                epoch.speed_mps, epoch.course_deg = speed, course % 360
                epoch.lat_deg, epoch.lon_deg = move_position(lat, lon, north, east)
                position_fields = nmea.format_position(epoch.lat_deg, epoch.lon_deg)
                rmc = nmea.format_rmc(talker, time, day, "gnss", position_fields, speed, course)
                gga = nmea.format_gga(talker, time, "gnss", position_fields, used_count, dop, altitude)
                gst = nmea.encode_sentence(nmea.format_gst(talker, time, sigma))
                yield ReceiverOutput(
                    [nmea.encode_sentence(rmc), nmea.encode_sentence(gga), *sky_sentences, gst],
                    epoch,
                    (north, east),
                )
            else:
                rmc = nmea.format_rmc(talker, time, day, "none", nmea.NO_POSITION, None, None)
                gga = nmea.format_gga(talker, time, "none", nmea.NO_POSITION, 0, None, None)
                yield ReceiverOutput(
                    [nmea.encode_sentence(rmc), nmea.encode_sentence(gga), *sky_sentences], epoch, None
                )

    def _build_sky_output(self, satellites: Sequence[Sequence[int]], dops: Sequence[float]) -> _SkyOutput:
        state, elevation, azimuth, snr = satellites
        mode, dop_fields = (1, ",,") if isnan(dops[0]) else (3, ",".join([f"{dop:.2f}" for dop in dops]))
        gsa, gsv, satellite_ids = [], [], self._antenna.satellites
        cn0_by_band: Cn0ByBand = {}
        for system, members in self._systems.items():
            used = [name for index, name in members if state[index] == USED]
            system_id = f",{system:d}" if self._talker == "GN" else ""
            for first_index in range(0, max(1, len(used)), _GSA_SLOTS):
                slots = ",".join([*used[first_index:], *[""] * _GSA_SLOTS][:_GSA_SLOTS])
                gsa.append(
                    _build_cached_sentence(f"{self._talker}GSA,A,{mode},{slots},{dop_fields}{system_id}")
                )
            for frequency_range in self._frequency_ranges:
                if not (signal_id := _SIGNAL_IDS[frequency_range].get(system)):
                    continue
                cn0_dbhz = {
                    index: snr[index] + _CN0_OFFSETS_DB[frequency_range]
                    for index, _ in members
                    if state[index] >= TRACKED
                }
                listed = [
                    f",{name},{elevation[index]:02d},{azimuth[index]:03d},{cn0_dbhz.get(index, '')}"
                    for index, name in members
                    if state[index]
                ]
                gsv += _encode_gsv(system, listed, f",{signal_id}" if len(self._frequency_ranges) > 1 else "")
                if cn0_dbhz:
                    cn0_by_band[BAND_BY_SIGNAL_ID[system, signal_id]] = {
                        satellite_ids[index]: value for index, value in cn0_dbhz.items()
                    }
        used_ids = frozenset(sat for sat, each in zip(satellite_ids, state, strict=True) if each == USED)
        return _SkyOutput(gsa + gsv, used_ids, cn0_by_band)


def _encode_gsv(system: System, satellite_fields: list[str], signal_field: str) -> list[bytes]:
    part_count = max(1, (len(satellite_fields) + 3) // 4)
    return [
        _build_cached_sentence(
            f"{_TALKERS[system]}GSV,{part_count},{index + 1},{len(satellite_fields):02d}"
            f"{''.join(satellite_fields[4 * index : 4 * index + 4])}{signal_field}"
        )
        for index in range(part_count)
    ]
