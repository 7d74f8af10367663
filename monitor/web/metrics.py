"""`GET /metrics`: the live state as Prometheus metrics. An unknown value has no sample."""

from collections.abc import Iterator, Mapping
from math import inf
from typing import Final, get_args

import msgspec
from prometheus_client import generate_latest
from prometheus_client.metrics_core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from ..records import Alarm, EpochRecord, Reason, Verdict
from .live import LiveSnapshot
from .signal_levels import Quantity, collect_signal_levels

_LEVEL_METRICS: Final[dict[Quantity, tuple[str, str]]] = {
    "cn0_dbhz": ("band", "Mean C/N0 of the band's three strongest satellites."),
    "cn0_baseline_dbhz": ("band", "This antenna's baseline for navwatch_cn0_dbhz."),
    "noise_level": ("path", "Noise level of the RF path, in the receiver's own unit."),
    "agc_gain": ("path", "AGC gain of the RF path, in the receiver's own unit."),
}


def encode_metrics(snapshot: LiveSnapshot) -> bytes:
    return generate_latest(_SnapshotCollector(snapshot))


class _SnapshotCollector(Collector):
    def __init__(self, snapshot: LiveSnapshot) -> None:
        self._snapshot = snapshot
        self._common_labels = {"name": snapshot.name} if snapshot.name else {}

    def collect(self) -> Iterator[Metric]:
        snapshot, build_gauge = self._snapshot, self._build_labelled_gauge
        yield self._build_gauge("simulated", "1 if the source is simulated.", snapshot.simulated)
        yield self._build_gauge("limit_meters", "The largest acceptable error, --limit.", snapshot.limit_m)
        yield build_gauge("link_up", "0 while the source's link is lost.", "role", snapshot.is_link_up)
        alarms = {alarm: alarm in snapshot.active_alarms for alarm in get_args(Alarm.__value__)}
        yield build_gauge("alarm_active", "1 while the alarm is raised.", "alarm", alarms)
        for name, count in snapshot.event_counts.items():
            counter = CounterMetricFamily(
                f"navwatch_{name}", f"Number of {name} since the start.", labels=[*self._common_labels]
            )
            counter.add_metric([*self._common_labels.values()], count)
            yield counter
        yield self._build_gauge("record_age_seconds", "Time since the last epoch record.", snapshot.age_s)
        verdict = snapshot.record.trust.verdict if snapshot.record else "none"
        verdicts = {each: each == verdict for each in get_args(Verdict.__value__)}
        yield build_gauge("verdict", "1 for the verdict on the last fix.", "verdict", verdicts)
        if snapshot.record:
            yield from self._collect_record_metrics(snapshot.record)

    def _collect_record_metrics(self, record: EpochRecord) -> Iterator[Metric]:
        trust, build_gauge = record.trust, self._build_labelled_gauge
        radius95_m = inf if trust.radius95_m is None else trust.radius95_m
        yield self._build_gauge("radius95_meters", "95% error radius; +Inf if it has no bound.", radius95_m)
        yield self._build_gauge("jamming", "1 while the signals show jamming.", trust.jamming)
        reasons = {reason: reason in trust.reasons for reason in get_args(Reason.__value__)}
        yield build_gauge("reason_active", "1 for each reason to doubt the fix.", "reason", reasons)
        yield build_gauge("test_ratio", "The test fails above 1.", "test", trust.test_ratios or {})
        yield build_gauge(
            "satellites", "Number of satellites.", "state", msgspec.structs.asdict(record.satellites)
        )
        levels = collect_signal_levels(record, self._snapshot.epoch)
        for quantity, (label, description) in _LEVEL_METRICS.items():
            values = {name: value for (each, name), value in levels.items() if each == quantity}
            yield build_gauge(quantity, description, label, values)

    def _build_gauge(self, name: str, description: str, value: float | None) -> Metric:
        gauge = GaugeMetricFamily(f"navwatch_{name}", description, labels=[*self._common_labels])
        if value is not None:
            gauge.add_metric([*self._common_labels.values()], value)
        return gauge

    def _build_labelled_gauge(
        self, name: str, description: str, label: str, values: Mapping[str, float | None]
    ) -> Metric:
        gauge = GaugeMetricFamily(f"navwatch_{name}", description, labels=[*self._common_labels, label])
        for label_value, value in values.items():
            if value is not None:
                gauge.add_metric([*self._common_labels.values(), label_value], value)
        return gauge
