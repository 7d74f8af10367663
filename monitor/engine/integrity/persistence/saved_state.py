"""The section of `--state` that carries the hypotheses, the alarms and the last trusted fix over a restart.

Times are stored as ages, counted back from the last epoch of the run that saved them.
"""

from cmath import phase, rect
from collections.abc import Mapping
from itertools import pairwise
from math import degrees, inf, radians
from typing import Annotated, Any, Final

import msgspec
from msgspec import Meta, Struct

from navwatch.models.errors import ModelError
from navwatch.models.vector import (
    to_complex,
)

from ....epoch import Epoch, Motion, ReceiverDop
from ....records import Alarm
from ..detectors.base import Strength
from ..detectors.instruments import Sample
from ..hypotheses import FaultHypothesis, Reacquisition
from ..increment import PositionIncrement
from ..monitor import IntegrityMonitor
from ..offset_track import OffsetTrack
from ..state_machine import TESTS, Domain

type Latitude = Annotated[float, Meta(ge=-90, le=90)]
type Longitude = Annotated[float, Meta(ge=-180, le=180)]
type Magnitude = Annotated[float, Meta(ge=0, le=1e12)]
type Signed = Annotated[float, Meta(ge=-1e12, le=1e12)]


class SavedMotion(Struct):
    heading_deg: float | None
    magnetic_heading_deg: float | None
    log_speed_mps: Signed | None
    ground_speed_mps: Signed | None
    track_deg: float | None


class SavedFix(Struct):
    age_s: Magnitude
    lat_deg: Latitude
    lon_deg: Longitude
    speed_mps: Magnitude | None
    course_deg: float | None
    sigma_m: Magnitude | None
    hdop: Magnitude | None
    receiver: str
    motion: SavedMotion | None


class SavedEstimate(Struct):
    """The end of the reference track, which the telemetry since the last trusted fix has led to."""

    elapsed_s: Magnitude
    lat_deg: Latitude
    lon_deg: Longitude
    radius95_m: Magnitude
    heading_deg: float | None
    speed_mps: Magnitude | None


class SavedSample(Struct):
    age_s: Magnitude
    duration_s: Magnitude
    ground_north_m: Signed
    ground_east_m: Signed
    water_north_m: Signed
    water_east_m: Signed


class SavedHypothesis(Struct):
    strength: Strength
    statistic: Magnitude


class SavedOffset(Struct):
    age_s: Magnitude
    lat_deg: Latitude
    lon_deg: Longitude
    peak_m: Magnitude
    path_length_m: Magnitude
    jump_count: Annotated[int, Meta(ge=0)]
    slide_m: Magnitude
    noise_m: Magnitude
    gap_error_m: Magnitude
    independent_speed_mps: Magnitude
    benign_offset_m: Magnitude
    is_conclusive: bool
    is_reversed: bool
    follows_stored_position: bool
    is_ambiguous: bool


class SavedReacquisition(Struct):
    age_s: Magnitude
    north_m: float
    east_m: float
    bound_m: Magnitude


class SavedIntegrity(Struct):
    unix_s: float | None
    tod_s: float | None
    arrival_s: float | None
    """These three are the times of the last epoch."""
    track_age_s: Magnitude | None
    reported_fix: SavedFix
    trusted_fixes: dict[str, SavedFix]
    """Oldest first. A model file holds no list of maps, so the keys here and below are indices."""
    estimate: SavedEstimate | None
    instrument_samples: dict[str, SavedSample]
    hypotheses: dict[str, SavedHypothesis]
    offset: SavedOffset | None
    reacquisitions: dict[str, SavedReacquisition]
    detectors: dict[str, dict[str, float]]
    other_track_m: Magnitude
    alarms: list[Alarm]


_OFFSET_FIELDS: Final = SavedOffset.__struct_fields__[3:]
_STALE_FILTER_KEY: Final = "stale_position"


def parse_saved_integrity(section: Mapping[str, Any], integrity: IntegrityMonitor) -> SavedIntegrity:
    """Raises `ModelError` for a corrupt section. `integrity` is a scratch monitor that tries the values."""
    try:
        saved = msgspec.convert(dict(section), SavedIntegrity)
        has_offset = any(TESTS[test][1] == Domain.OFFSET for test in saved.hypotheses)
        if has_offset != (saved.offset is not None):
            raise KeyError("offset")
        if any(a.duration_s >= b.duration_s for a, b in pairwise(saved.instrument_samples.values())):
            raise KeyError("instrument_samples")
        _restore_detectors(saved, integrity)
    except (msgspec.ValidationError, LookupError) as error:
        raise ModelError(
            f"The state's `integrity` section is not valid: {error}. Delete the state."
        ) from None
    return saved


def capture_integrity(
    integrity: IntegrityMonitor, epoch: Epoch, other_track_m: float, alarms: list[Alarm]
) -> SavedIntegrity | None:
    """`epoch` is the last one with a time or a fix. `None` if no fix has had a position to follow."""
    last, hypotheses = integrity.track.last, integrity.hypotheses
    if last is None:
        return None
    newest = integrity.reckoner.last_trusted_fix
    trusted_fixes = [*(fix for fix in integrity.history if fix.t_s < newest.t_s), newest] if newest else []
    t_s, offset = max(epoch.t_s, last.t_s), hypotheses.offset
    reported_fix = _capture_fix(last.fix, t_s)
    if last.has_velocity:
        reported_fix.speed_mps, reported_fix.course_deg = (
            last.speed_mps,
            degrees(phase(to_complex(last.velocity_mps))),
        )
    states = {detector.name: detector.export_state() for detector in integrity.detectors}
    states[_STALE_FILTER_KEY] = integrity.track.stale_filter.export_state()
    saved_offset = None
    if offset is not None:
        values = [getattr(offset, name) for name in _OFFSET_FIELDS]
        saved_offset = SavedOffset(t_s - offset.start_s, offset.lat_deg, offset.lon_deg, *values)
    return SavedIntegrity(
        epoch.unix_s,
        epoch.tod_s,
        epoch.arrival_s,
        t_s - hypotheses.track_start_s if hypotheses.track_start_s < inf else None,
        reported_fix,
        {str(index): _capture_fix(fix, t_s) for index, fix in enumerate(trusted_fixes)},
        _capture_estimate(integrity),
        {str(index): _capture_sample(each, t_s) for index, each in enumerate(integrity.instruments.samples)},
        {test: SavedHypothesis(each.strength, each.statistic) for test, each in hypotheses.live.items()},
        saved_offset,
        {
            str(index): SavedReacquisition(
                t_s - each.t_s, each.offset_m.real, each.offset_m.imag, each.bound_m
            )
            for index, each in enumerate(hypotheses.reacquisitions)
        },
        {name: state for name, state in states.items() if state},
        other_track_m,
        alarms,
    )


def restore_integrity(integrity: IntegrityMonitor, saved: SavedIntegrity, saved_s: float, t_s: float) -> None:
    """`saved_s` is the `t_s` that the saving run's last epoch has in this run, which is now at `t_s`."""
    _restore_tracks(integrity, saved, saved_s)
    _restore_estimate(integrity, saved, t_s)
    _restore_detectors(saved, integrity)
    integrity.instruments.restore_samples(
        [_create_sample(each, saved_s) for each in saved.instrument_samples.values()]
    )
    _restore_hypotheses(integrity, saved, saved_s)


def _capture_fix(fix: Epoch, t_s: float) -> SavedFix:
    assert fix.lat_deg is not None and fix.lon_deg is not None
    hdop = fix.receiver_dop.hdop if fix.receiver_dop else None
    age_s = max(t_s - fix.t_s, 0.0)
    return SavedFix(
        age_s,
        fix.lat_deg,
        fix.lon_deg,
        fix.speed_mps,
        fix.course_deg,
        fix.position_sigma_m,
        hdop,
        fix.receiver,
        msgspec.convert(fix.motion, SavedMotion | None, from_attributes=True),
    )


def _capture_estimate(integrity: IntegrityMonitor) -> SavedEstimate | None:
    coast = integrity.reckoner.last_coast
    if coast is None or coast.lat_deg is None or coast.lon_deg is None or coast.radius95_m is None:
        return None
    return SavedEstimate(
        coast.elapsed_s, coast.lat_deg, coast.lon_deg, coast.radius95_m, coast.heading_deg, coast.speed_mps
    )


def _capture_sample(sample: Sample, t_s: float) -> SavedSample:
    ground_m, water_m = sample.ground_m, sample.water_m
    age_s = max(t_s - sample.t_s, 0.0)
    return SavedSample(age_s, sample.duration_s, ground_m.real, ground_m.imag, water_m.real, water_m.imag)


def _create_sample(saved: SavedSample, saved_s: float) -> Sample:
    ground_m = complex(saved.ground_north_m, saved.ground_east_m)
    water_m = complex(saved.water_north_m, saved.water_east_m)
    return Sample(saved_s - saved.age_s, saved.duration_s, ground_m, water_m)


def _create_increment(saved: SavedFix, saved_s: float) -> PositionIncrement:
    fix = Epoch(saved_s - saved.age_s, fix="gnss", lat_deg=saved.lat_deg, lon_deg=saved.lon_deg)
    fix.speed_mps, fix.course_deg, fix.position_sigma_m = saved.speed_mps, saved.course_deg, saved.sigma_m
    fix.receiver_dop, fix.receiver = ReceiverDop(None, saved.hdop, None), saved.receiver
    fix.motion = Motion(**msgspec.structs.asdict(saved.motion)) if saved.motion else None
    return PositionIncrement(fix, saved.lat_deg, saved.lon_deg)


def _restore_tracks(integrity: IntegrityMonitor, saved: SavedIntegrity, saved_s: float) -> None:
    integrity.track.add_fix(_create_increment(saved.reported_fix, saved_s), 0.0)
    for saved_fix in sorted(saved.trusted_fixes.values(), key=lambda each: -each.age_s):
        fix = _create_increment(saved_fix, saved_s).fix
        integrity.history.append(fix)
        integrity.reckoner.process_fix(fix)


def _restore_estimate(integrity: IntegrityMonitor, saved: SavedIntegrity, t_s: float) -> None:
    coasting, trusted_fix = integrity.reckoner.coasting, integrity.reckoner.last_trusted_fix
    if trusted_fix is None:
        return
    if estimate := saved.estimate:
        velocity_mps = rect(estimate.speed_mps or 0.0, radians(estimate.heading_deg or 0.0))
        age_s = min(estimate.elapsed_s, t_s - trusted_fix.t_s)
        coasting.resume_outage(age_s, estimate.lat_deg, estimate.lon_deg, estimate.radius95_m, velocity_mps)
    integrity.reckoner.coast_over_restart(t_s)


def _restore_detectors(saved: SavedIntegrity, integrity: IntegrityMonitor) -> None:
    for detector in integrity.detectors:
        if state := saved.detectors.get(detector.name):
            detector.restore_state(state)
    if state := saved.detectors.get(_STALE_FILTER_KEY):
        integrity.track.stale_filter.restore_state(state)


def _restore_hypotheses(integrity: IntegrityMonitor, saved: SavedIntegrity, saved_s: float) -> None:
    hypotheses = integrity.hypotheses
    hypotheses.track_start_s = inf if saved.track_age_s is None else saved_s - saved.track_age_s
    for test, hypothesis in saved.hypotheses.items():
        hypotheses.live[test] = FaultHypothesis(test, hypothesis.strength, hypothesis.statistic)
    hypotheses.reacquisitions = [
        Reacquisition(saved_s - each.age_s, complex(each.north_m, each.east_m), each.bound_m)
        for each in saved.reacquisitions.values()
    ]
    if offset := saved.offset:
        hypotheses.offset = OffsetTrack(
            integrity.parameters, offset.lat_deg, offset.lon_deg, saved_s - offset.age_s
        )
        for name in _OFFSET_FIELDS:
            setattr(hypotheses.offset, name, getattr(offset, name))
