"""Time-correlated noise that is a function of time only, so that any interval can be generated separately."""

import numpy as np

from navwatch.models.orbits import Array


class CorrelatedNoise:
    """A sum of sinusoids per channel: zero mean, unit variance, and approximately Gaussian."""

    def __init__(
        self,
        rng: np.random.Generator,
        channel_count: int,
        correlation_time_s: float,
        wave_count: int = 8,
    ) -> None:
        """The angular rates are log-uniform in [e⁻², e] / `correlation_time_s`."""
        self._rates_rad_s = np.exp(rng.uniform(-2, 1, (channel_count, wave_count))) / correlation_time_s
        self._phases_rad = rng.uniform(0, 2 * np.pi, (channel_count, wave_count))

    def sample_at(self, t_s: Array) -> Array:
        """Return the noise at `t_s`, with shape (times, channels)."""
        waves = np.cos(t_s[:, None, None] * self._rates_rad_s + self._phases_rad)
        values: Array = waves.sum(axis=-1) * (2 / waves.shape[-1]) ** 0.5
        return values
