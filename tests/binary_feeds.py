"""Builders for small UBX, MAVLink and flight logs. pyubx2 and pymavlink are independent encoders."""

import struct
from datetime import UTC, datetime
from itertools import pairwise

from pymavlink.dialects.v20 import all as dialect
from pyubx2 import GET, UBXMessage

START_UNIX_S = 1_781_524_800  # 2026-06-15 12:00:00, a Monday.
START_ITOW_MS = (36 * 3600 + 18) * 1000
WEEK = 2423
STEP_DEG = 9e-5  # Northward at 10 m/s.


def compute_lat_deg(t_s):
    return round(48.5 + STEP_DEG * t_s, 7)


def build_ubx(name, **fields):
    return UBXMessage(name.split("-")[0], name, GET, **fields).serialize()


def build_mon_rf(*jamming_states, noise_per_ms=0):
    """Build MON-RF with one 24-byte block per RF band. pyubx2 accepts it only as a packed payload."""
    header = struct.pack("<xB2x", len(jamming_states))  # nBlocks at offset 1.
    block = struct.Struct("<BB10xH10x")  # blockId, flags (jammingState in bits 0-1), noisePerMS at offset 12.
    blocks = [block.pack(block_id, state, noise_per_ms) for block_id, state in enumerate(jamming_states)]
    return build_ubx("MON-RF", payload=header + b"".join(blocks))


def build_nav(name, t_s, **fields):
    return build_ubx(name, iTOW=(START_ITOW_MS + round(t_s * 1000)) % 604_800_000, **fields)


def build_nav_pvt(t_s, **changes):
    timestamp = datetime.fromtimestamp(START_UNIX_S + t_s, UTC)
    fields = dict(zip(("year", "month", "day", "hour", "min", "second"), timestamp.timetuple(), strict=False))
    fields |= {
        "nano": timestamp.microsecond * 1000,
        "validDate": 1,
        "validTime": 1,
        "fixType": 3,
        "gnssFixOk": 1,
    }
    fields |= {
        "lat": compute_lat_deg(t_s),
        "lon": 3.25,
        "hMSL": 50_000,
        "height": 97_000,
        "hAcc": 1500,
        "numSV": 9,
    }
    return build_nav("NAV-PVT", t_s, **fields | {"velN": 10_000, "gSpeed": 10_000, "pDOP": 1.5} | changes)


def build_nav_sat(t_s, satellite_count=8):
    fields = {}
    for n in range(1, satellite_count + 1):
        block = {"gnssId": 0, "svId": n, "cno": 30 + 2 * n, "elev": 9 * n, "azim": 43 * n, "svUsed": 1}
        fields |= {f"{name}_{n:02}": value for name, value in block.items()}
    return build_nav("NAV-SAT", t_s, version=1, numSvs=satellite_count, **fields)


def build_ubx_messages(duration_s):
    """Build the messages of both modern and legacy receivers."""
    return [
        message
        for t_s in range(duration_s)
        for message in (
            build_nav_pvt(t_s),
            build_nav("NAV-STATUS", t_s, gpsFix=3, gpsFixOk=1, towSet=1, wknSet=1, spoofDetState=1),
            build_nav("NAV-POSLLH", t_s, lat=compute_lat_deg(t_s), lon=3.25, hAcc=1500),
            build_nav("NAV-VELNED", t_s, velN=1000, gSpeed=1000),
            build_nav_sat(t_s),
            build_nav("NAV-DOP", t_s, pDOP=1.5, hDOP=1.0, vDOP=1.25),
            build_nav("NAV-TIMEGPS", t_s, week=WEEK, leapS=18, towValid=1, weekValid=1, leapSValid=1),
            build_mon_rf(1, noise_per_ms=80),
        )
    ]


class MavlinkSender:
    """Builds the frames of a vehicle that booted 100 s before `t_s` = 0."""

    def __init__(self, system=1, component=1, version=2, signed=False):
        self.link, self.version = dialect.MAVLink(None, system, component), version
        self.link.signing.secret_key, self.link.signing.sign_outgoing = bytes(32), signed

    def build_frame(self, name, **fields):
        message_class = getattr(dialect, f"MAVLink_{name.lower()}_message")
        lengths = dict(zip(message_class.ordered_fieldnames, message_class.array_lengths, strict=True))
        zeros = {field: [0] * lengths[field] if lengths[field] else 0 for field in message_class.fieldnames}
        message = message_class(**zeros | fields)
        return bytes(message.pack(self.link, force_mavlink1=self.version == 1))

    def build_heartbeat(self, mav_type=2):
        return self.build_frame("HEARTBEAT", type=mav_type, autopilot=3, mavlink_version=3)

    def build_system_time(self, t_s, boot_s=100):
        unix_usec = round((START_UNIX_S + t_s) * 1e6)
        return self.build_frame(
            "SYSTEM_TIME", time_unix_usec=unix_usec, time_boot_ms=round((boot_s + t_s) * 1000)
        )

    def build_gps(self, t_s, name="GPS_RAW_INT", boot_s=100, **changes):
        fields = {
            "time_usec": round((boot_s + t_s) * 1e6),
            "fix_type": 3,
            "lat": round(compute_lat_deg(t_s) * 1e7),
        }
        fields |= {"lon": 32_500_000, "alt": 50_000, "eph": 120, "epv": 65_535, "vel": 1000, "h_acc": 1500}
        return self.build_frame(name, **fields | {"satellites_visible": 9} | changes)

    def build_estimate(self, t_s, **changes):
        fields = {"time_boot_ms": round((100 + t_s) * 1000), "lat": round(compute_lat_deg(t_s) * 1e7) + 3}
        return self.build_frame("GLOBAL_POSITION_INT", **fields | {"lon": 32_500_000, "vx": 1000} | changes)

    def build_attitude(self, t_s, **changes):
        return self.build_frame("ATTITUDE", time_boot_ms=round((100 + t_s) * 1000), **changes)

    def build_cycle(self, t_s, **gps_fields):
        """Build all the frames of second `t_s`."""
        other_frames = self.build_heartbeat(), self.build_system_time(t_s), self.build_attitude(t_s)
        return [*other_frames, self.build_gps(t_s, **gps_fields), self.build_estimate(t_s)]


def build_mavlink_messages(duration_s, **sender):
    vehicle = MavlinkSender(**sender)
    return [frame for t_s in range(duration_s) for frame in vehicle.build_cycle(t_s)]


def build_tlog_record(t_s, frame):
    return struct.pack(">Q", round((START_UNIX_S + t_s) * 1e6)) + frame


def build_tlog_messages(duration_s):
    vehicle = MavlinkSender()
    return [build_tlog_record(t_s, frame) for t_s in range(duration_s) for frame in vehicle.build_cycle(t_s)]


DATAFLASH_FORMATS = {
    "GPS": ("QBBIHBcLLeffffB", "TimeUS,I,Status,GMS,GWk,NSats,HDop,Lat,Lng,Alt,Spd,GCrs,VZ,Yaw,U"),
    "GPA": ("QBCC", "TimeUS,I,VDop,HAcc"),
    "POS": ("QLLf", "TimeUS,Lat,Lng,Alt"),
    "ATT": ("QccC", "TimeUS,Roll,Pitch,Yaw"),
    "ARSP": ("QBfB", "TimeUS,I,Airspeed,H"),
    "XKF4": ("QBIb", "TimeUS,C,SS,PI"),
}


def build_dataflash(records, formats=DATAFLASH_FORMATS):
    """Build a list of DataFlash records from (name, raw values…) tuples."""
    messages = [
        b"\xa3\x95\x80\x80\x59"
        + struct.pack("4s16s64s", b"FMT", b"BBnNZ", b"Type,Length,Name,Format,Columns")
    ]
    packers = {}
    for type_id, (name, (codes, columns)) in enumerate(formats.items(), 130):
        packer = struct.Struct("<" + codes.translate(str.maketrans("cCeL", "hHii")))
        packers[name] = bytes([0xA3, 0x95, type_id]), packer
        texts = name.encode(), codes.encode(), columns.encode()
        messages.append(b"\xa3\x95\x80" + struct.pack("BB4s16s64s", type_id, 3 + packer.size, *texts))
    return messages + [packers[name][0] + packers[name][1].pack(*values) for name, *values in records]


def build_dataflash_messages(duration_s, no_fix_times_s=(), receiver_count=1):
    records = []
    for t_s in range(duration_s):
        boot_us, lat = (100 + t_s) * 10**6, round(compute_lat_deg(t_s) * 1e7)
        records += [("ATT", boot_us, 100, -200, 9000), ("ARSP", boot_us, 0, 12.5, 1)]
        for n in range(receiver_count):
            status_and_time = 1 if t_s in no_fix_times_s else 3, START_ITOW_MS + 1000 * t_s, WEEK
            records.append(
                ("GPS", boot_us, n, *status_and_time, 9, 120, lat, 32_500_000 + 100 * n, 5000, 10, 0, 0, 0, 1)
            )
            records.append(("GPA", boot_us, n, 150, 175))
        records += [("XKF4", boot_us, 0, 0x1F, 0), ("XKF4", boot_us, 1, 0x80, 0)]
        records.append(("POS", boot_us, lat + 3, 32_500_000, 50))
    return build_dataflash(records)


def build_ulog(samples):
    """Build a list of ULog messages from (topic, instance, {"type name": value}) tuples."""
    codes = {"uint64_t": "Q", "int32_t": "i", "uint8_t": "B", "float": "f", "double": "d"}

    def pack_message(type_id, body):
        return struct.pack("<H", len(body)) + type_id + body

    def pack_fields(fields):
        body = b""
        for field, value in fields.items():
            if isinstance(value, dict):  # A nested topic keeps its padding.
                body += pack_fields(value) + bytes(3)
                continue
            values = value if isinstance(value, list) else [value]
            body += struct.pack(f"<{len(values)}{codes[field.split()[0].partition('[')[0]]}", *values)
        return body

    formats = {topic: ";".join(fields) for topic, _, fields in samples}
    ids = {key: n for n, key in enumerate(dict.fromkeys(sample[:2] for sample in samples))}
    messages = [b"ULog\x01\x12\x35\x01" + bytes(8)]
    messages += [
        pack_message(b"F", f"{topic}:{text};uint8_t[3] _padding0;".encode())
        for topic, text in formats.items()
    ]
    messages += [
        pack_message(b"A", struct.pack("<BH", key[1], n) + key[0].encode()) for key, n in ids.items()
    ]
    for topic, instance, fields in samples:
        messages.append(pack_message(b"D", struct.pack("<H", ids[topic, instance]) + pack_fields(fields)))
    return messages


def build_ulog_messages(
    duration_s, no_fix_times_s=(), receiver_count=1, topic="vehicle_gps_position", has_utc=False
):
    """Build ULog messages in the layout of PX4 before version 1.15."""
    samples = []
    for t_s in range(duration_s):
        boot = {"uint64_t timestamp": (100 + t_s) * 10**6}
        for n in range(receiver_count):
            gps_fields = {"uint64_t time_utc_usec": has_utc * (START_UNIX_S + t_s) * 10**6}
            gps_fields |= {
                "int32_t lat": round(compute_lat_deg(t_s) * 1e7),
                "int32_t lon": 32_500_000 + 100 * n,
            }
            gps_fields |= {"int32_t alt": 50_000, "float eph": 1.5, "float vel_m_s": 10, "float cog_rad": 0}
            gps_fields |= {
                "uint8_t fix_type": 0 if t_s in no_fix_times_s else 3,
                "uint8_t satellites_used": 9,
            }
            samples.append((topic, n, boot | gps_fields | {"uint8_t spoofing_state": 1 + (t_s == 2)}))
        estimate_fields = {
            "double lat": compute_lat_deg(t_s) + 3e-7,
            "double lon": 3.25,
            "float alt": 50,
            "float eph": 4,
        }
        samples.append(("vehicle_global_position", 0, boot | estimate_fields))
    return build_ulog(samples)


BINARY_FEEDS = {
    "ubx": build_ubx_messages,
    "mavlink": build_mavlink_messages,
    "tlog": build_tlog_messages,
    "bin": build_dataflash_messages,
    "ulg": build_ulog_messages,
}


def split_bytes(data, split_offsets):
    return [data[start:end] for start, end in pairwise([0, *sorted(split_offsets), len(data)]) if end > start]
