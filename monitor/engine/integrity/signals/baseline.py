"""This antenna's nominal signals, as running means. They are the `signals` section of `--state`."""

from typing import Any, Final

from navwatch.models.modelfile import Fields

from ....bands import PRIMARY_RF_PATH
from .sample import NOMINAL_SAMPLE_INTERVAL_S, SignalSample

MIN_SAMPLE_COUNT: Final = 5


class RunningMean:
    def __init__(self, value: float = 0.0, sample_count: int = 0) -> None:
        self.value, self.sample_count = value, sample_count

    @property
    def is_known(self) -> bool:
        return self.sample_count >= MIN_SAMPLE_COUNT

    def add_value(self, value: float, min_weight: float) -> None:
        self.sample_count += 1
        self.value += max(1 / self.sample_count, min_weight) * (value - self.value)


class SignalBaseline:
    def __init__(self, time_constant_s: float) -> None:
        self._min_weight = NOMINAL_SAMPLE_INTERVAL_S / time_constant_s
        self.level_dbhz, self.mean_dbhz, self.spread_db = RunningMean(), RunningMean(), RunningMean()
        self.satellite_count = RunningMean()
        """These four are of each satellite's strongest signal."""
        self.sigma_m = RunningMean()
        self.band_levels_dbhz: dict[str, RunningMean] = {}
        self.band_satellite_counts: dict[str, RunningMean] = {}
        self.noise_levels: dict[str, RunningMean] = {}
        self.agc_counts: dict[str, RunningMean] = {}
        self.agc_gains_db: dict[str, RunningMean] = {}

    def add_sample(self, sample: SignalSample) -> None:
        weight = self._min_weight
        if (overall := sample.overall) is not None:
            self.level_dbhz.add_value(overall.level_dbhz, weight)
            self.mean_dbhz.add_value(overall.mean_dbhz, weight)
            self.spread_db.add_value(overall.spread_db, weight)
            self.satellite_count.add_value(overall.count, weight)
        if (sigma_m := sample.epoch.position_sigma_m) is not None:
            self.sigma_m.add_value(sigma_m, weight)
        for band, statistics in sample.bands.items():
            self._add_value(self.band_levels_dbhz, band, statistics.level_dbhz)
            self._add_value(self.band_satellite_counts, band, statistics.count)
        for path, noise_level in sample.noise_levels.items():
            self._add_value(self.noise_levels, path, noise_level)
        for path, agc_count in sample.agc_counts.items():
            self._add_value(self.agc_counts, path, agc_count)
        for path, gain_db in sample.agc_gains_db.items():
            self._add_value(self.agc_gains_db, path, gain_db)

    def export_state(self) -> dict[str, Any]:
        """The keys other than `means` are those that release 0.2.0 reads."""
        noise_level = self.noise_levels.get(PRIMARY_RF_PATH)
        return {
            "level_dbhz": self.level_dbhz.value,
            "mean_dbhz": self.mean_dbhz.value,
            "spread_db": self.spread_db.value,
            "samples": self.level_dbhz.sample_count,
            "noise_level": noise_level.value if noise_level else 0.0,
            "means": {
                group: {
                    key: {"value": mean.value, "samples": mean.sample_count} for key, mean in means.items()
                }
                for group, means in self._get_groups().items()
            },
        }

    def restore_state(self, state: Fields) -> None:
        sample_count = state.get_integer("samples")
        self.level_dbhz = RunningMean(state.get_number("level_dbhz"), sample_count)
        self.mean_dbhz = RunningMean(state.get_number("mean_dbhz"), sample_count)
        self.spread_db = RunningMean(state.get_number("spread_db"), sample_count)
        if (noise_level := state.get_number("noise_level")) > 0:
            self.noise_levels[PRIMARY_RF_PATH] = RunningMean(noise_level, max(sample_count, MIN_SAMPLE_COUNT))
        if "means" in state:
            for group, means in self._get_groups().items():
                section = state.get_section("means").get_section(group)
                for key in section:
                    saved, mean = section.get_section(key), means.setdefault(key, RunningMean())
                    mean.value, mean.sample_count = saved.get_number("value"), saved.get_integer("samples")

    def _get_groups(self) -> dict[str, dict[str, RunningMean]]:
        return {
            "overall": {"satellite_count": self.satellite_count, "sigma_m": self.sigma_m},
            "band_levels_dbhz": self.band_levels_dbhz,
            "band_satellite_counts": self.band_satellite_counts,
            "noise_levels": self.noise_levels,
            "agc_counts": self.agc_counts,
            "agc_gains_db": self.agc_gains_db,
        }

    def _add_value(self, means: dict[str, RunningMean], key: str, value: float) -> None:
        mean = means.get(key)
        if mean is None:
            mean = means[key] = RunningMean()
        mean.add_value(value, self._min_weight)


def get_known_mean(means: dict[str, RunningMean], key: str) -> float | None:
    mean = means.get(key)
    return mean.value if mean is not None and mean.is_known else None
