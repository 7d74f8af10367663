"""Forecasts the DOPs that this receiver would have under the present sky. See docs/gdop.md.

The forecast depends on which satellites the receiver would use. The first method that applies is used:

1. While an elevation-mask rule is consistent with every fix so far: the satellites that it selects.
2. Within seconds of a fix, or one epoch of a slow feed: the satellites used in that fix.
3. Otherwise: the MPFNN's output, from each satellite's probability of use.

Most epochs cost a few comparisons. Sampling and batch training are scheduled by the feed's timestamps,
so a log and a live feed give the same results.
"""

from collections.abc import Callable, Mapping
from math import exp, inf, log, sqrt
from typing import Any, Final

from ..copying import Copyable
from ..dop import MIN_SATELLITE_COUNT, Dops, compute_exact_dops
from ..modelfile import Fields
from ..sky import NO_SATELLITES, NO_SKY, Satellites, Sky
from .model import Forecast, GdopModel, make_forecast
from .mpfnn.network import MISS_RATE
from .online_training import ExampleCollector, TrainingBatch
from .rule import UsageRules
from .samples import MAX_SAMPLE_INTERVAL_S, SAMPLE_INTERVAL_S, FixSets, SkySample, TrackingHistory
from .storage import from_fields, to_fields
from .usage.mask import UNKNOWN_MASK, ElevationMask
from .usage.probability import OutageFeatures
from .variation import GdopVariation

__all__ = ["Forecast", "GdopForecaster"]

type Cn0Getter = Callable[[], dict[int, float]]

_MAX_LAST_SET_AGE_S: Final = 5.5  # the probabilities are no more accurate this soon after a fix
_MAX_SHORT_GAP_S: Final = 12.0  # the log `sail-rmc-only` has over a thousand gaps of up to 11 s
_MAX_EPOCH_INTERVAL_S: Final = 120.0
_SLOW_FEED_JITTER_FACTOR: Final = 1.2
_JITTER_S: Final = 0.01

# Sampling is frequent at first, when the weights change most, and is then decimated to save CPU time.
_DECIMATION_RAMP_DURATION_S: Final = 1800.0
_BATCH_SAMPLE_COUNT: Final = 5
_MAX_INTERVAL_TO_RUN_RATIO: Final = 3.0  # caps a sample or batch interval, relative to the run's duration
_MAX_SIMULATED_OUTAGE_S: Final = 400.0

# Intervals at which an outage's forecast is recomputed while the same satellites are listed and tracked.
_REFRESH_INTERVAL_WITH_CN0_S: Final = 3.0
_REFRESH_INTERVAL_WITHOUT_CN0_S: Final = 10.0
_LONG_OUTAGE_S: Final = 300.0  # beyond this age, a few more seconds add little uncertainty
_MAX_REFRESH_INTERVAL_S: Final = 30.0

# Half-widths of the interval, as logarithms, where the MPFNN does not give it.
_MIN_WIDTH: Final = 0.004  # the error from whole-degree directions alone
_INITIAL_WIDTH: Final = 0.02
_FALLBACK_WIDTH: Final = 0.7  # a factor of two
_WIDTH_GAIN: Final = 0.5
_NEW_RULE_WIDTH: Final = 0.25  # after a long outage, for a rule that has just become valid
_RULE_CONFIRMATION_DURATION_S: Final = 600.0  # a rule valid for this long halves `_NEW_RULE_WIDTH`


class GdopForecaster(Copyable):
    def __init__(self, model: GdopModel, mask: ElevationMask = UNKNOWN_MASK, update_count: int = 0) -> None:
        self.model = model
        self.update_count = update_count
        self.use_network = True
        """`False` disables the MPFNN's correction, to measure its effect."""
        self.variation = GdopVariation()
        self._collector = ExampleCollector(mask, _MAX_SIMULATED_OUTAGE_S)
        self._tracking_history = TrackingHistory()
        self._rules = UsageRules()
        self._has_valid_rule = True
        self._last_set_width = _INITIAL_WIDTH

        # The last fix.
        self._fix_t_s = -inf
        self._fix_sky = NO_SKY
        self._get_fix_cn0_dbhz: Cn0Getter = dict
        self._used = NO_SATELLITES
        self._fix_tracked = NO_SATELLITES
        self._earlier_fixes: list[FixSets] = []  # for the next `SkySample`
        self._last_solvable_set = NO_SATELLITES  # the last sampled set that determined a position

        self._first_fix_t_s = inf
        self._sample_t_s = -inf
        self._sample_due_s = -inf
        self._batch_t_s = -inf
        self._batch_due_s = -inf
        self._last_gap = -inf, 0.0  # end time and duration of the last long gap between epochs
        self._epoch_t_s = -inf
        self._in_outage = False

        # The cached forecast and its inputs. `_sky` is `None` once it is stale.
        self._forecast: Forecast | None = None
        self._sky: Sky | None = None
        self._usable_tracked = NO_SATELLITES
        self._forecast_t_s = -inf

    @property
    def mask(self) -> ElevationMask:
        return self._collector.mask

    def export_state(self) -> dict[str, Any]:
        """The weights and mask after online training, as fields for `modelfile.pack_model`."""
        return to_fields(self.model, self.mask, self.update_count)

    def restore_state(self, fields: Mapping[str, Any]) -> None:
        """Restore the unpacked `fields` of `export_state`. A `ModelError` leaves the state unchanged."""
        self.model, self._collector.mask, self.update_count = from_fields(Fields(fields))

    def predict_dops(
        self, t_s: float, sky: Sky, tracked: Satellites, get_cn0_dbhz: Cn0Getter
    ) -> Forecast | None:
        """Call on every epoch, before `train_on_fix`. Returns the same object until its inputs change."""
        if tracked is not self._tracking_history.tracked:
            self._tracking_history.record_change(t_s, tracked)
            if self._has_valid_rule:
                self._sky = None
        if (
            t_s - self._fix_t_s > _MAX_LAST_SET_AGE_S
            and self._used
            and not self._is_next_epoch_after_fix(t_s)
        ):
            self._update_outage_forecast(t_s, sky, tracked, get_cn0_dbhz)
        elif sky is not self._sky:
            self._sky, self._forecast = sky, self._predict_from_last_set(sky, tracked)
        self._epoch_t_s = t_s
        return self._forecast

    def train_on_fix(
        self,
        t_s: float,
        sky: Sky,
        tracked: Satellites,
        get_cn0_dbhz: Cn0Getter,
        used: Satellites,
        dops: Dops | None,
    ) -> None:
        """Call on every epoch with a trusted fix. `dops` is `None` when unknown or only an upper bound."""
        if dops is None and not (used and len(sky.directions_deg) >= MIN_SATELLITE_COUNT):
            return
        if dops is not None:
            self.variation.add_fix(dops[0], t_s - self._fix_t_s)
        if (used is not self._used or tracked is not self._fix_tracked) and not self._in_outage:
            self._earlier_fixes.append((self._fix_t_s, self._used, self._fix_tracked))
        if t_s >= self._sample_due_s:
            tracked_before, gdop = self._tracking_history.get_tracked_before(t_s), dops[0] if dops else None
            self._process_sample(
                SkySample(t_s, sky, get_cn0_dbhz(), tracked_before, used, gdop, self._earlier_fixes), tracked
            )
            self._earlier_fixes = []
        elif used is not self._used or self._in_outage:
            self._sky = None
            if self._has_valid_rule:
                self._update_rules(sky, tracked, used, 0.0)
        self._fix_t_s, self._fix_sky, self._get_fix_cn0_dbhz = t_s, sky, get_cn0_dbhz
        self._used, self._fix_tracked, self._in_outage = used, tracked, False

    def _is_next_epoch_after_fix(self, t_s: float) -> bool:
        """Whether the epoch at `t_s` directly follows a fix, after a short gap or a slow feed's interval."""
        (last_gap_end_s, last_gap_s), gap_s = self._last_gap, t_s - self._fix_t_s
        if self._epoch_t_s > self._fix_t_s or gap_s > _MAX_EPOCH_INTERVAL_S:
            return False
        self._last_gap = t_s, gap_s
        return gap_s <= _MAX_SHORT_GAP_S or (
            last_gap_end_s == self._fix_t_s and gap_s <= _SLOW_FEED_JITTER_FACTOR * last_gap_s
        )

    def _predict_from_last_set(self, sky: Sky, tracked: Satellites) -> Forecast | None:
        selection = self._rules.select_satellites(sky, tracked) if self._has_valid_rule else None
        dops = (
            compute_exact_dops(sky, selection.certain | (selection.ambiguous & self._used))
            if selection
            else None
        )
        if not self._used:
            return self._predict_fallback(sky, dops)
        dops = dops or compute_exact_dops(sky, self._used)
        return (
            make_forecast(dops, self._last_set_width, self._last_set_width)
            if dops
            else self._predict_fallback(sky)
        )

    def _predict_fallback(self, sky: Sky, dops: Dops | None = None) -> Forecast | None:
        """The forecast when the used set is unknown. The all-in-view GDOP is its lower bound."""
        all_in_view_dops = compute_exact_dops(sky, sky.listed)
        if all_in_view_dops is None:
            return None
        dops = dops or compute_exact_dops(sky, self._last_solvable_set) or all_in_view_dops
        return make_forecast(dops, log(dops[0] / all_in_view_dops[0]) + _MIN_WIDTH, _FALLBACK_WIDTH)

    def _update_outage_forecast(
        self, t_s: float, sky: Sky, tracked: Satellites, get_cn0_dbhz: Cn0Getter
    ) -> None:
        collector, age_s = self._collector, t_s - self._fix_t_s
        if not self._in_outage:
            self._in_outage, self._forecast_t_s = True, -inf
            if self._fix_t_s > collector.history.t_s:
                # `UsageHistory` does not read `tracked_before`.
                unknown_tracked = NO_SATELLITES, NO_SATELLITES
                collector.update_history(
                    SkySample(
                        self._fix_t_s,
                        self._fix_sky,
                        self._get_fix_cn0_dbhz(),
                        unknown_tracked,
                        self._used,
                        None,
                        self._earlier_fixes,
                    )
                )
                self._earlier_fixes = []
        usable_tracked = tracked if len(tracked) >= MIN_SATELLITE_COUNT else NO_SATELLITES
        if not self._is_forecast_stale(t_s, sky, usable_tracked, age_s):
            return
        sample = SkySample(t_s, sky, get_cn0_dbhz(), self._tracking_history.get_tracked_before(t_s))
        self._sky, self._usable_tracked, self._forecast_t_s = sky, usable_tracked, t_s
        self._forecast = self._predict_in_outage(sample, tracked, age_s)
        if t_s - collector.history.t_s >= SAMPLE_INTERVAL_S - _JITTER_S:
            collector.update_history(sample)

    def _is_forecast_stale(self, t_s: float, sky: Sky, usable_tracked: Satellites, age_s: float) -> bool:
        refresh_interval_s = (
            _REFRESH_INTERVAL_WITH_CN0_S if usable_tracked else _REFRESH_INTERVAL_WITHOUT_CN0_S
        )
        if self._has_valid_rule or self._sky is None:
            changed = sky is not self._sky or usable_tracked != self._usable_tracked
        elif age_s <= _LONG_OUTAGE_S:
            changed = usable_tracked != self._usable_tracked or sky.directions_deg != self._sky.directions_deg
        else:
            changed = (self._forecast is None) == (len(sky.directions_deg) >= MIN_SATELLITE_COUNT)
            refresh_interval_s = min(
                _REFRESH_INTERVAL_WITHOUT_CN0_S * age_s / _LONG_OUTAGE_S, _MAX_REFRESH_INTERVAL_S
            )
        return changed or t_s - self._forecast_t_s >= refresh_interval_s - _JITTER_S

    def _predict_in_outage(self, sample: SkySample, tracked: Satellites, age_s: float) -> Forecast | None:
        selection = self._rules.select_satellites(sample.sky, tracked) if self._has_valid_rule else None
        if (
            selection
            and not selection.ambiguous
            and (dops := compute_exact_dops(sample.sky, selection.certain))
        ):
            # A rule that has been valid only briefly is more likely to be violated during the outage.
            uncertainty = sqrt(min(age_s / _LONG_OUTAGE_S, 1.0)) / (
                1 + selection.valid_duration_s / _RULE_CONFIRMATION_DURATION_S
            )
            width = self._last_set_width + _NEW_RULE_WIDTH * uncertainty
            return make_forecast(dops, width, width)
        if len(sample.sky.directions_deg) < MIN_SATELLITE_COUNT:
            return None
        history = self._collector.history
        features = OutageFeatures(history, history, sample, self.mask)
        if selection:  # only the mask is uncertain
            probabilities = [
                p_above_mask if sat in selection.ambiguous else float(sat in selection.certain)
                for sat, p_above_mask in zip(features.satellites, features.p_above_mask, strict=True)
            ]
        else:
            probabilities = self.model.predict_probabilities(features)
        forecast = self.model.predict_dops(features.directions_deg, probabilities, self.use_network)
        if forecast and not selection:
            return self.variation.widen_interval(forecast)
        return forecast or self._predict_fallback(sample.sky)

    def _process_sample(self, sample: SkySample, tracked: Satellites) -> None:
        t_s, last_forecast = sample.t_s, self._forecast
        duration_s = min(t_s - self._sample_t_s, _MAX_EPOCH_INTERVAL_S) if self._used else 0.0
        self._update_rules(sample.sky, tracked, sample.used, duration_s)
        if sample.gdop is not None:
            self._last_solvable_set = sample.used
            if last_forecast and self._used and not self._in_outage:
                missed = not last_forecast.low <= sample.gdop <= last_forecast.high
                width = self._last_set_width * exp(_WIDTH_GAIN * (missed - MISS_RATE))
                self._last_set_width = min(max(width, _MIN_WIDTH), _FALLBACK_WIDTH)
        self._collector.add_fix(sample)
        self._sky, self._sample_t_s = None, t_s

        self._first_fix_t_s = min(self._first_fix_t_s, t_s)
        run_duration_s = t_s - self._first_fix_t_s
        interval_s = max(
            SAMPLE_INTERVAL_S, MAX_SAMPLE_INTERVAL_S * min(run_duration_s / _DECIMATION_RAMP_DURATION_S, 1.0)
        )
        self._sample_due_s = t_s + min(_MAX_INTERVAL_TO_RUN_RATIO * run_duration_s, interval_s) - _JITTER_S
        if t_s >= self._batch_due_s:
            self._train_on_batch(
                t_s, min(_MAX_INTERVAL_TO_RUN_RATIO * run_duration_s, _BATCH_SAMPLE_COUNT * interval_s)
            )

    def _train_on_batch(self, t_s: float, interval_s: float) -> None:
        duration_s = min(t_s - self._batch_t_s, interval_s)
        if examples := self._collector.finish_batch(duration_s):
            self.model = self.model.train_on_batch(TrainingBatch(examples), duration_s)
            self.update_count += len(examples)
        self._batch_t_s, self._batch_due_s = t_s, t_s + interval_s - _JITTER_S

    def _update_rules(self, sky: Sky, tracked: Satellites, used: Satellites, duration_s: float) -> None:
        self._rules = self._rules.apply_fix(sky, tracked, used, duration_s)
        self._has_valid_rule = self._rules.is_valid
