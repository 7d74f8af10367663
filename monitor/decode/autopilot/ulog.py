"""PX4's onboard log (.ulg). pyulog parses the required topics after the whole log is read."""

import heapq
import io
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, repeat
from math import degrees
from operator import itemgetter
from typing import Any, Final

from ...epoch import Fix, ReceiverStatus
from ..reports import FixReport, Report
from ..ubx.interference import JammingStateFilter, is_interference_detected
from .optional_imports import import_extra
from .ulog_topics import MAGIC, TopicFilter
from .vehicle import FIX_2D, RECEIVERS, AutopilotState, build_status_reports, quaternion_to_readings

type Fields = dict[str, Any]
type Reader = Callable[[int, Fields], list[Report]]

# In each pair, the second name is that of PX4 after 1.18.
_RAW_GPS_TOPICS: Final = ("sensor_gps", "sensor_gnss")
_SELECTED_GPS_TOPICS: Final = ("vehicle_gps_position", "vehicle_gnss")
_OLD_FIELD_NAMES: Final = {
    "latitude": "latitude_deg",
    "longitude": "longitude_deg",
    "altitude_msl": "altitude_msl_m",
    "ground_speed": "vel_m_s",
    "course": "cog_rad",
    "noise": "noise_per_ms",
}
_EXTRAPOLATED: Final = 8  # A `fix_type`.
_BATCH_ROW_COUNT: Final = 1000
_SPECIFIC_FORCE_FIELDS: Final = tuple(f"accelerometer_m_s2[{axis}]" for axis in range(3))
_get_specific_force: Final = itemgetter(*_SPECIFIC_FORCE_FIELDS)
_DECODED_FIELDS_BY_TOPIC: Final = {
    "sensor_combined": ("timestamp", *_SPECIFIC_FORCE_FIELDS, "baro_alt_meter")
}
"""For the topic that is logged at 200 Hz or more. All fields of any other topic are decoded."""


class UlogReader:
    def __init__(self) -> None:
        self.name = "ulog"
        self.message_count = 0
        self.corrupt_count = 0
        self._jamming_filter = JammingStateFilter()  # PX4 logs a u-blox receiver's state unchanged.
        self._vehicle = AutopilotState()
        self._readers: dict[str, Reader] = {
            "vehicle_global_position": self._read_estimate,
            "vehicle_attitude": self._read_attitude,
            "airspeed": self._read_airspeed,
            "sensor_combined": self._read_accelerometers,
            "vehicle_air_data": self._read_barometer,
        }
        self._filter = TopicFilter({*_RAW_GPS_TOPICS, *_SELECTED_GPS_TOPICS, *self._readers})

    def matches_header(self, head: bytes) -> bool:
        return head.startswith(MAGIC)

    def feed_bytes(self, data: bytes) -> Iterable[Report]:
        import_extra("pyulog", "A PX4 log")  # Fail before reading the whole log if the extra is missing.
        self._filter.feed_chunk(data)
        return ()

    def finish_log(self) -> Iterable[Report]:
        log = self._filter.build_filtered_log()
        self.message_count, self.corrupt_count = self._filter.message_count, self._filter.corrupt_count
        if not log:
            return
        topics = import_extra("pyulog", "A PX4 log").ULog(io.BytesIO(log)).data_list
        del log
        streams = [
            _iter_rows(topic, self._read_receiver, index)
            for index, topic in enumerate(_select_gps_topics(topics))
        ]
        if not streams:  # The estimate alone would appear as one long outage.
            return
        streams += [
            _iter_rows(topic, self._readers[topic.name], 0)
            for topic in topics
            if topic.name in self._readers and topic.multi_id == 0
        ]
        for _, reader, index, fields in heapq.merge(*streams, key=itemgetter(0)):
            try:
                if reports := reader(index, fields):
                    yield from reports
            except KeyError, ValueError, OverflowError:
                self.corrupt_count += 1

    def _read_receiver(self, index: int, fields: Fields) -> list[Report]:
        fix_kind: Fix = "gnss" if fields["fix_type"] >= FIX_2D else "none"
        if fields["fix_type"] == _EXTRAPOLATED:
            fix_kind = "dead_reckoning"
        fix = FixReport(receiver=RECEIVERS[index], fix=fix_kind, used_count=int(fields["satellites_used"]))
        fix.is_2d = fields["fix_type"] == FIX_2D
        if "latitude_deg" in fields:
            fix.lat_deg, fix.lon_deg = fields["latitude_deg"], fields["longitude_deg"]
            fix.altitude_m = fields["altitude_msl_m"]
        else:
            fix.lat_deg, fix.lon_deg = fields["lat"] / 1e7, fields["lon"] / 1e7
            fix.altitude_m = fields["alt"] / 1000
        if fields.get("vel_ned_valid", True):
            fix.speed_mps, fix.course_deg = fields["vel_m_s"], degrees(fields["cog_rad"]) % 360
        unix_ms = round((fields["time_utc_usec"] - fields.get("timestamp_time_relative", 0)) / 1000)
        jamming_state = self._jamming_filter.filter_state(index, int(fields.get("jamming_state", 0)))
        status = ReceiverStatus(
            spoofing=is_interference_detected(fields.get("spoofing_state", 0)),
            jamming=is_interference_detected(jamming_state),
            noise_level=float(fields.get("noise_per_ms", 0)) or None,
        )
        hdop, vdop, sigma_m = fields.get("hdop"), fields.get("vdop"), fields["eph"]
        reports = self._vehicle.process_fix(fix, _get_boot_ms(fields), unix_ms, hdop, vdop, sigma_m)
        return reports + build_status_reports(index, status)

    def _read_estimate(self, _index: int, fields: Fields) -> list[Report]:
        self._vehicle.estimate_sigma_m = fields["eph"]
        lat_deg, lon_deg = (fields["lat"], fields["lon"]) if fields.get("lat_lon_valid", True) else (0.0, 0.0)
        return self._vehicle.process_estimate(_get_boot_ms(fields), lat_deg, lon_deg, fields["alt"])

    def _read_attitude(self, _index: int, fields: Fields) -> list[Report]:
        readings = quaternion_to_readings(fields["q[0]"], fields["q[1]"], fields["q[2]"], fields["q[3]"])
        return self._vehicle.process_attitude(_get_boot_ms(fields), readings)

    def _read_airspeed(self, _index: int, fields: Fields) -> list[Report]:
        return self._vehicle.build_motion_reports(
            _get_boot_ms(fields), {"log_speed_mps": fields["true_airspeed_m_s"]}
        )

    def _read_accelerometers(self, _index: int, fields: Fields) -> list[Report]:
        if "accelerometer_m_s2[2]" in fields:
            forward, right, down = _get_specific_force(fields)
            self._vehicle.accelerometers.add_sample(fields["timestamp"] // 1000, forward, right, down)
        # Until PX4 1.7, this topic had the barometer too.
        return self._read_barometer(0, fields) if "baro_alt_meter" in fields else []

    def _read_barometer(self, _index: int, fields: Fields) -> list[Report]:
        if "baro_alt_meter" in fields:
            self._vehicle.barometer.add_altitude(_get_boot_ms(fields), fields["baro_alt_meter"])
        return []


def _select_gps_topics(topics: list[Any]) -> list[Any]:
    """Return one topic per receiver.

    With two receivers, PX4's selected topic may be a blend. With one, it has the same data as the raw topic
    and is often logged at a higher rate.
    """
    topics = [topic for topic in topics if {"lat", "latitude_deg"} & {*_list_field_names(topic)}]
    raw_topics = [topic for topic in topics if topic.name in _RAW_GPS_TOPICS]
    selected_topics = [topic for topic in topics if topic.name in _SELECTED_GPS_TOPICS]
    if len(raw_topics) > 1:
        return raw_topics[: len(RECEIVERS)]
    most_sampled = max(
        selected_topics,
        raw_topics,
        key=lambda candidates: sum(len(topic.data["timestamp"]) for topic in candidates),
    )
    return most_sampled[: len(RECEIVERS)]


def _list_field_names(topic: Any) -> list[str]:
    """`vehicle_gnss` nests the receiver's sample, whose timestamp then replaces that of the topic."""
    names = [name.removeprefix("receiver.") for name in topic.data]
    return [_OLD_FIELD_NAMES.get(name, name) for name in names]


def _iter_rows(topic: Any, reader: Reader, index: int) -> Iterator[tuple[int, Reader, int, Fields]]:
    columns = dict(zip(_list_field_names(topic), topic.data.values(), strict=True))
    names = [name for name in _DECODED_FIELDS_BY_TOPIC.get(topic.name, columns) if name in columns]

    def iter_batch_rows(start: int) -> Iterator[tuple[int, Reader, int, Fields]]:
        batch = {name: columns[name][start : start + _BATCH_ROW_COUNT].tolist() for name in names}
        rows = map(dict, map(zip, repeat(names), zip(*batch.values(), strict=True)))
        return zip(batch["timestamp"], repeat(reader), repeat(index), rows, strict=False)

    return chain.from_iterable(map(iter_batch_rows, range(0, len(columns["timestamp"]), _BATCH_ROW_COUNT)))


def _get_boot_ms(fields: Fields) -> int:
    return int(fields["timestamp"] // 1000)
