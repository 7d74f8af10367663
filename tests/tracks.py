"""Nominal tracks as epochs, and helpers that inject faults and run the monitor on them."""

from cmath import phase, rect
from copy import replace
from math import degrees, radians
from random import Random

from navwatch.config.settings import Settings
from navwatch.models import modelfile
from navwatch.models.earth import compute_distance_m, move_position
from navwatch.monitor.engine.monitor import Monitor
from navwatch.monitor.epoch import Epoch, Motion, ReceiverDop
from navwatch.monitor.injection import inject_incidents, parse_fault, parse_outage
from navwatch.monitor.records import EpochRecord, Event
from navwatch.monitor.run.factory import build_monitor

NOMINAL_CN0_DBHZ = {1001: 47, 1007: 44, 1012: 42, 1019: 39, 1023: 36, 1030: 33, 2003: 31, 2011: 45}


def simulate_track(
    duration_s, speed_mps=4.0, instruments=False, signals=False, start=(54.0, 10.0), course_deg=70.0
):
    """Simulate 1 Hz fixes with a random-walk course, a constant current and 0.5 m of position noise."""
    rng, (lat_deg, lon_deg), epochs = Random(1), start, []
    for t_s in range(duration_s):
        course_deg += rng.gauss(0, 0.3)
        water_mps = speed_mps * (1 + rng.gauss(0, 0.01))
        ground_mps = rect(water_mps, radians(course_deg)) + (0.3j if speed_mps else 0)
        lat_deg, lon_deg = move_position(lat_deg, lon_deg, ground_mps.real, ground_mps.imag)
        epoch = Epoch(float(t_s), 36_000.0 + t_s, fix="gnss", receiver_dop=ReceiverDop(None, 1.0, None))
        epoch.lat_deg, epoch.lon_deg = move_position(lat_deg, lon_deg, rng.gauss(0, 0.5), rng.gauss(0, 0.5))
        epoch.speed_mps, epoch.course_deg = abs(ground_mps), degrees(phase(ground_mps)) % 360
        if instruments:
            epoch.motion = Motion(
                heading_deg=(course_deg + rng.gauss(3, 1)) % 360, log_speed_mps=0.95 * water_mps
            )
        if signals:
            set_cn0(epoch, {sat: dbhz + rng.randint(-1, 1) for sat, dbhz in NOMINAL_CN0_DBHZ.items()})
        epochs.append(epoch)
    return epochs


def set_cn0(epoch: Epoch, cn0_dbhz):
    epoch.tracked, epoch.get_cn0_dbhz = frozenset(cn0_dbhz), cn0_dbhz.copy


def shift_position(epoch, north_m, east_m=0.0):
    lat_deg, lon_deg = move_position(epoch.lat_deg, epoch.lon_deg, north_m, east_m)
    return replace(epoch, lat_deg=lat_deg, lon_deg=lon_deg)


def inject_faults(epochs, faults=(), outages=()):
    pairs = inject_incidents(epochs, map(parse_outage, outages), map(parse_fault, faults))
    return [observed for _, observed in pairs]


class MonitorRun:
    """Runs a monitor on `observed`, and keeps its records for comparison with `truth`."""

    def __init__(self, observed, truth=None, accept_at_s=None, monitor=None, **settings):
        self.monitor: Monitor = monitor or build_monitor(Settings(**settings))
        self.truth = {epoch.t_s: epoch for epoch in truth or observed}
        self.records = []
        for epoch in observed:
            self.records += self.monitor.process_epoch(replace(epoch))
            if epoch.t_s == accept_at_s:
                self.records += self.monitor.accept_fix()
        self.records_by_time = {
            record.t_s: record for record in self.records if isinstance(record, EpochRecord)
        }

    def get_trusts(self, start_s=0, end_s=1e9):
        return [record.trust for t_s, record in self.records_by_time.items() if start_s <= t_s < end_s]

    def get_verdicts(self, start_s=0, end_s=1e9):
        return {trust.verdict for trust in self.get_trusts(start_s, end_s)}

    def get_events(self, *names):
        return [record for record in self.records if isinstance(record, Event) and record.event in names]

    def get_cleared_by(self):
        return [event.cleared_by for event in self.get_events("trust_changed") if event.verdict == "trusted"]

    def compute_error_m(self, t_s):
        trust, truth = self.records_by_time[t_s].trust, self.truth[t_s]
        return compute_distance_m(trust.lat_deg, trust.lon_deg, truth.lat_deg, truth.lon_deg)

    def find_misleading_times_s(self, limit_m=100):
        """Return the timestamps at which the position error exceeds both `limit_m` and the radius, if any."""
        return [
            t_s
            for t_s, record in self.records_by_time.items()
            if self.compute_error_m(t_s) > max(limit_m, record.trust.radius95_m or 0)
        ]


def restart_monitor(monitor, live=False, **settings):
    """Return a new monitor that starts from the bytes of this one's state."""
    restarted = build_monitor(Settings(**settings), live=live)
    restarted.restore_state(modelfile.unpack_model(modelfile.pack_model("state", monitor.export_state()))[1])
    return restarted


def run_monitor(truth, *faults, outages=(), **options) -> MonitorRun:
    return MonitorRun(inject_faults(truth, faults, outages), truth, **options)
