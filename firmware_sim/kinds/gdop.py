"""The `gdop` kind. Its reference runs the host's history, usage probabilities and MPFNN at every step.

A step is `dt_s`, then each satellite's id, azimuth, elevation, C/N0 and `used` flag. An id of 0 is padding.
"""

from collections.abc import Mapping, Sequence
from math import inf, nan
from typing import Any

import numpy as np

from navwatch.models.gdop import storage
from navwatch.models.gdop.model import GdopModel
from navwatch.models.gdop.most_probable_set import MAX_GDOP
from navwatch.models.gdop.mpfnn import network
from navwatch.models.gdop.online_training import MIN_STRONG_CN0_DBHZ
from navwatch.models.gdop.samples import SkySample
from navwatch.models.gdop.usage.history import NO_HISTORY
from navwatch.models.gdop.usage.mask import (
    BIN_COUNT,
    ELEVATIONS_DEG,
    MAX_MASK_DEG,
    UNKNOWN_MASK,
    ElevationMask,
)
from navwatch.models.gdop.usage.probability import OutageFeatures
from navwatch.models.gdop.variation import GdopVariation
from navwatch.models.modelfile import Fields
from navwatch.models.sky import NO_SATELLITES, SYSTEM_STRIDE, Sky, System

from .base import Reference, Run, Trial, sample_log_uniform, to_float32

# As in the runtime.
MAX_SATELLITE_COUNT = 64
_NEURON_COUNTS = range(4, 65, 4)
_SHORT_LAG_S, _LONG_LAG_S = 3, 7
_SATELLITE_WIDTH = 5
_P_ABOVE_MASK_AT_LOWEST_USED = 0.6
"""Under 1, because elevations are integers and the mask may lie within that degree."""

_NO_FORECAST = (nan,) * 7


def build_onboard_fields(fields: Fields) -> Mapping[str, Any]:
    """Return the onboard fields, in format 2, of a model, an export, or the `gdop` section of a state."""
    if "host" in fields:
        model, mask, _ = storage.from_fields(fields)
    else:
        model, mask = _read_model_and_mask(fields)
    exported = storage.to_fields(model, mask, 0)
    del exported["host"]
    exported["widened_interval"] = True  # describes the test vectors
    return exported | ({"accuracy": fields["accuracy"]} if "accuracy" in fields else {})


def _read_model_and_mask(fields: Fields) -> tuple[GdopModel, ElevationMask]:
    model, p_above_mask = (
        storage.read_model(fields, None),
        storage.read_array(fields, "mask_clear", BIN_COUNT),
    )
    if not ((p_above_mask >= 0) & (p_above_mask <= 1)).all():
        raise fields.make_field_error("mask_clear", "from 0 to 1")
    for name, usage_network in zip(storage.USAGE_SECTIONS, model.usage_networks, strict=True):
        if len(usage_network.hidden_gains) not in _NEURON_COUNTS:
            raise fields.get_section(name).make_field_error(
                "hidden_gains", "a multiple of 4 long, and at most 64"
            )
    return model, ElevationMask(UNKNOWN_MASK.counts, p_above_mask.tolist())


class _SkyRun(Run):
    def __init__(self, model: GdopModel, mask: ElevationMask) -> None:
        self._model, self._host_mask, self._mask = model, mask, mask
        self._lowest_used_deg, self._highest_excluded_deg = 90.0, -90.0
        self._t_s, self._sky_t_s, self._history = 0.0, 0.0, NO_HISTORY
        self._variation, self._fix_t_s = GdopVariation(), -inf
        self._tracked = [NO_SATELLITES] * _LONG_LAG_S  # in each of the last seconds

    def process_step(self, row: Sequence[float]) -> Sequence[float]:
        self._t_s += row[0]
        entries = (row[offset : offset + _SATELLITE_WIDTH] for offset in range(1, len(row), _SATELLITE_WIDTH))
        listed = {int(sat): entry for sat, *entry in entries if sat}
        if not listed:
            return _NO_FORECAST
        sky = Sky(
            frozenset(listed), {sat: (azimuth, elevation) for sat, (azimuth, elevation, *_) in listed.items()}
        )
        snr_dbhz = {sat: cn0_dbhz for sat, (_, _, cn0_dbhz, _) in listed.items() if cn0_dbhz}
        used = frozenset(sat for sat, (*_, is_used) in listed.items() if is_used)
        # Hold the tracked set of the last non-empty step for each second since then.
        self._tracked += self._tracked[-1:] * (
            int(min(max(self._t_s - self._sky_t_s + 0.5, 1), _LONG_LAG_S)) - 1
        )
        self._sky_t_s = self._t_s
        lagged_tracked = self._tracked[-_SHORT_LAG_S], self._tracked[-_LONG_LAG_S]
        sample = SkySample(self._t_s, sky, snr_dbhz, lagged_tracked, used)
        history, forecast = self._history, None
        if used:
            forecast = self._model.predict_dops([sky.directions_deg[sat] for sat in used], [1.0] * len(used))
            if forecast:
                self._variation.add_fix(forecast.value, self._t_s - self._fix_t_s)
            self._fix_t_s = self._t_s
        elif history.usage_statistics:
            features = OutageFeatures(history, history, sample, self._mask)
            forecast = self._model.predict_dops(
                features.directions_deg, self._model.predict_probabilities(features)
            )
            forecast = forecast and self._variation.widen_interval(forecast)
        self._history = history.copy_with_sample(sample, self._mask)
        known_satellites = self._history.signals
        self._tracked = [
            tracked.intersection(known_satellites)
            for tracked in (*self._tracked[-_LONG_LAG_S:], frozenset(snr_dbhz))
        ]
        if used:
            self._update_mask_bounds(sample)
        return forecast or _NO_FORECAST

    def _update_mask_bounds(self, fix: SkySample) -> None:
        """A board estimates no mask: clamp the host's between the highest excluded and lowest used angles."""
        elevations_deg = {
            sat: azimuth_elevation[1]
            for sat, azimuth_elevation in fix.sky.directions_deg.items()
            if sat // SYSTEM_STRIDE != System.SBAS
        }
        self._lowest_used_deg = min(
            [self._lowest_used_deg, *(elevations_deg[sat] for sat in fix.used if sat in elevations_deg)]
        )
        if self._highest_excluded_deg > self._lowest_used_deg:  # the mask did not exclude it
            self._highest_excluded_deg = -90.0
        for sat in elevations_deg.keys() - fix.used:
            if fix.cn0_dbhz.get(sat, 0) >= MIN_STRONG_CN0_DBHZ and elevations_deg[sat] <= min(
                self._lowest_used_deg, MAX_MASK_DEG - 1
            ):
                self._highest_excluded_deg = max(self._highest_excluded_deg, elevations_deg[sat])
        upper_bound = np.clip(ELEVATIONS_DEG - self._highest_excluded_deg, 0, self._host_mask.p_above_mask)
        lower_bound = np.minimum(ELEVATIONS_DEG - self._lowest_used_deg + _P_ABOVE_MASK_AT_LOWEST_USED, 1)
        self._mask = ElevationMask(self._mask.counts, np.maximum(upper_bound, lower_bound).tolist())


class GdopReference(Reference):
    kind = "gdop"
    output_names = ("gdop", "low", "high", "pdop", "hdop", "vdop", "tdop")
    floors = (0.0,) * len(output_names)

    def __init__(self, fields: Fields) -> None:
        self.model, self.mask = _read_model_and_mask(fields)

    def start_run(self, row: Sequence[float]) -> Run:
        return _SkyRun(self.model, self.mask)

    def generate_trial(self, rng: np.random.Generator) -> Trial:
        step_count = 60
        dt_s = rng.choice([1.0, 0.25, 12.0, 70.0, 1000.0], step_count, p=[0.6, 0.1, 0.18, 0.1, 0.02])
        has_fix = np.repeat(rng.random(step_count // 6) < 0.5, 6)
        has_cn0 = np.repeat(rng.random(step_count // 10) < 0.7, 10)
        return _generate_sky_trial(
            rng, round(sample_log_uniform(rng, 5, MAX_SATELLITE_COUNT)), dt_s, has_fix, has_cn0, 0.1
        )

    def generate_test_trial(self, rng: np.random.Generator) -> Trial:
        """Fixes, then an outage with and without C/N0, then another fix and outage."""
        dt_s = np.array([1, 1, 60, 60, 60, 60, 30, 1, 1, 1, 1, 1, 20, 100, 1, 40, 1, 200, 1000, 1.0])
        indices = np.arange(len(dt_s))
        has_fix, has_cn0 = (indices < 8) | (indices == 15), (indices < 13) | (indices > 14)
        return _generate_sky_trial(rng, 8, dt_s, has_fix, has_cn0, 0.03)

    def generate_worst_case_trial(self, rng: np.random.Generator) -> Trial:
        indices = np.arange(42)
        trial = _generate_sky_trial(rng, 40, np.ones(len(indices)), indices < 32, indices >= 0, 0.0)
        elevations_deg = trial.steps[:, 3::_SATELLITE_WIDTH]
        elevations_deg[elevations_deg < MAX_MASK_DEG] += MAX_MASK_DEG  # so that none is masked
        return trial

    def describe_model(self) -> dict[str, Any]:
        usage_neuron_count = sum(len(each.hidden_gains) for each in self.model.usage_networks)
        return {
            "neurons": network.NEURON_COUNT + usage_neuron_count,
            "envelope": {"max_gdop": MAX_GDOP, "max_satellites": MAX_SATELLITE_COUNT},
        }


def _generate_sky_trial(
    rng: np.random.Generator,
    sat_count: int,
    dt_s: Any,
    has_fix: Any,
    has_cn0: Any,
    unlisted_fraction: float,
) -> Trial:
    """Return satellites that move in integer degrees, with intermittent signals. Arrays are per step."""
    shape, t_s = (len(dt_s), sat_count), np.cumsum(dt_s)[:, None]
    systems = rng.choice([System.GPS, System.GPS, System.GALILEO, System.SBAS], sat_count)
    ids = 1000 * systems + np.arange(sat_count)
    azimuth_deg = np.round(rng.uniform(0, 360, sat_count) + t_s * rng.uniform(-0.01, 0.01, sat_count)) % 360
    elevation_deg = np.round(
        85 * rng.random(sat_count) ** 2 + t_s * rng.uniform(-0.007, 0.007, sat_count)
    ).clip(-3, 90)
    snr_dbhz = np.round(rng.uniform(20, 48, sat_count) + rng.normal(0, 3, shape)) * (rng.random(shape) > 0.1)
    used = (snr_dbhz > 23) & (elevation_deg > rng.choice([0, 4, 9])) & has_fix[:, None]
    listed = rng.random(shape) >= unlisted_fraction
    skies = np.stack([ids * listed, azimuth_deg, elevation_deg, snr_dbhz * has_cn0[:, None], used], axis=-1)
    return Trial(to_float32([]), to_float32(np.column_stack([dt_s, skies.reshape(len(dt_s), -1)])))
