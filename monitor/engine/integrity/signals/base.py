"""The interface of a signal test, and the median filter that the tests share."""

from math import inf
from typing import Final

from ...signal_parameters import SignalParameters
from .baseline import SignalBaseline
from .sample import NOMINAL_SAMPLE_INTERVAL_S, SignalSample

_BAND_PREFIX: Final = "band "


class SignalTest:
    """Its ratio is the median of the latest `window_count` samples, so that one fade changes nothing."""

    def __init__(self, name: str, parameters: SignalParameters, window_count: int) -> None:
        self.name, self.parameters = name, parameters
        self.ratio: float | None = None
        """The statistic over its threshold. `None` if the last sample did not allow the test."""
        self.is_failing = False
        """Unchanged while `ratio` is `None`. A test that is failing has a stricter threshold."""
        self.is_nominal = True
        """Neither the median nor the last sample fails."""
        self.onset_s = inf
        self.bands: tuple[str, ...] = ()
        """The bands that the last failing sample affected."""
        self.loss_db = 0.0
        """The loss of C/N0 against the baseline, if the test measures one."""
        self._window_count = window_count
        self._ratios: list[float] = []

    @property
    def has_recent_failure(self) -> bool:
        """Whether a sample in the window failed."""
        return any(ratio > 1 for ratio in self._ratios)

    def compute_ratio(self, sample: SignalSample, baseline: SignalBaseline) -> float | None:
        """Of this sample alone. It sets `bands` if the ratio is above 1."""
        raise NotImplementedError

    def add_sample(self, sample: SignalSample, baseline: SignalBaseline) -> None:
        ratio = self.compute_ratio(sample, baseline)
        if ratio is None:
            self.ratio, self.is_nominal = None, True
            return
        ratios = self._ratios
        if ratio > 1 and not self.has_recent_failure:
            self.onset_s = sample.t_s - NOMINAL_SAMPLE_INTERVAL_S
        ratios.append(ratio)
        if len(ratios) > self._window_count:
            ratios.pop(0)
        self.ratio = median = sorted(ratios)[(len(ratios) - 1) // 2]
        self.is_failing = median > 1
        self.is_nominal = ratio <= 1 and not self.is_failing
        if self.is_failing:
            self.onset_s = max(self.onset_s, sample.t_s - NOMINAL_SAMPLE_INTERVAL_S - self._window_count)

    def export_state(self) -> dict[str, float]:
        """Empty unless the test is failing, which a restart must not end."""
        if not self.is_failing:
            return {}
        bands = {_BAND_PREFIX + band: 1.0 for band in self.bands}
        return {"ratio": max(self._ratios), "loss_db": self.loss_db, **bands}

    def restore_state(self, state: dict[str, float]) -> None:
        """Continue the failure, with its stricter threshold. Raises `KeyError` for a missing value."""
        self._ratios, self.loss_db = [state["ratio"]] * self._window_count, state["loss_db"]
        self.is_failing, self.is_nominal = True, False
        self.bands = tuple(key.removeprefix(_BAND_PREFIX) for key in state if key.startswith(_BAND_PREFIX))

    def reset_window(self) -> None:
        self.ratio, self.is_failing, self.is_nominal, self._ratios = None, False, True, []
