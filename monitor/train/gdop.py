"""Turns logs into training examples for the GDOP forecast."""

from collections.abc import Iterable

from navwatch.models.dop import compute_exact_dops
from navwatch.models.gdop.offline.training import build_log_examples
from navwatch.models.gdop.online_training import TrainingExample
from navwatch.models.gdop.samples import SkySample, TrackingHistory

from ..epoch import Epoch

_SAMPLE_INTERVAL_S = 2.0
_MAX_SAMPLE_COUNT = 21_600  # 12 hours at 1 Hz: a longer log gets no more weight


def extract_gdop_examples(epochs: Iterable[Epoch]) -> list[TrainingExample]:
    samples: list[SkySample] = []
    tracking_history = TrackingHistory()
    for epoch in epochs:
        t_s, sky, used = epoch.t_s, epoch.sky, epoch.used
        if epoch.tracked is not tracking_history.tracked:
            tracking_history.record_change(t_s, epoch.tracked)
        if sky.directions_deg and not (samples and t_s < samples[-1].t_s + _SAMPLE_INTERVAL_S):
            dops = compute_exact_dops(sky, used) if sky.directions_deg.keys() >= used else None
            gdop = dops[0] if dops else None
            samples.append(
                SkySample(
                    t_s, sky, epoch.get_cn0_dbhz(), tracking_history.get_tracked_before(t_s), used, gdop
                )
            )
            if len(samples) == _MAX_SAMPLE_COUNT:
                break
    return build_log_examples(samples)
