"""The simulated platform's telemetry."""

from collections.abc import Iterator

import numpy as np

from navwatch.config.scenario import Scenario
from navwatch.models.earth import KNOT_MPS, STANDARD_GRAVITY_MPS2
from navwatch.models.orbits import Array, rotate_vector

from ..decode.nmea.writing import encode_sentence, format_time
from .noise import CorrelatedNoise
from .route import Movement


class SimulatedInstruments:
    def __init__(self, scenario: Scenario, rng: np.random.Generator) -> None:
        self._settings, self._start_unix_s = scenario.telemetry, scenario.start_unix_s
        self._noise = CorrelatedNoise(rng, 2, correlation_time_s=2)

    def generate_sentences(self, t_s: Array, movement: Movement) -> Iterator[list[bytes]]:
        columns = [
            self._format_sentence_bodies(sentence_type, t_s, movement)
            for sentence_type in self._settings.sentences
        ]
        return ([encode_sentence(column[index]) for column in columns] for index in range(len(t_s)))

    def _format_sentence_bodies(self, sentence_type: str, t_s: Array, movement: Movement) -> list[str]:
        settings = self._settings
        if sentence_type == "ROT":
            return [f"TIROT,{rate:.1f},A" for rate in (movement.turn_rate_deg_s * 60).tolist()]
        compass_noise, log_noise = self._noise.sample_at(t_s).T
        heading_deg = (
            movement.heading_deg + settings.compass_offset_deg + settings.compass_sigma_deg * compass_noise
        )
        headings = (heading_deg.round(2) % 360).tolist()
        if sentence_type == "HDT":
            return [f"HEHDT,{heading:.2f},T" for heading in headings]
        if (
            sentence_type == "PASHR"
        ):  # aircraft attitude: coordinated turns, and pitch equal to the climb angle
            times = map(format_time, ((self._start_unix_s + t_s) % 86_400).tolist())
            lateral_mps2 = movement.speed_mps * np.radians(movement.turn_rate_deg_s)
            rolls = np.degrees(np.arctan(lateral_mps2 / STANDARD_GRAVITY_MPS2)).tolist()
            pitches = np.degrees(np.arctan2(movement.climb_mps, movement.speed_mps)).tolist()
            rows = zip(times, headings, rolls, pitches, strict=True)
            return ["PASHR,{},{:.2f},T,{:.2f},{:.2f},0.00,,,,0,1".format(*row) for row in rows]
        log_mps = np.maximum(0, movement.speed_mps * settings.log_scale + settings.log_sigma_mps * log_noise)
        if sentence_type == "VHW":
            return [f"VWVHW,,T,,M,{speed / KNOT_MPS:.2f},N,{speed * 3.6:.2f},K" for speed in log_mps.tolist()]
        over_ground_mps = rotate_vector(
            movement.north_mps, movement.east_mps, -np.radians(movement.heading_deg)
        )
        speeds_kn = np.array([log_mps, *over_ground_mps]).T / KNOT_MPS
        return ["VDVBW,{:z.2f},0.00,A,{:z.2f},{:z.2f},A".format(*row) for row in speeds_kn.tolist()]
