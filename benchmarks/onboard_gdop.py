"""The exported GDOP forecast on the real logs, through the C runtime's public calls alone.

    python -m benchmarks.onboard_gdop DATA

The runtime is built for this machine and given the shipped weights. It gets every epoch's satellites,
learns no weights, and is scored as `navwatch evaluate` scores the host.
"""

import ctypes
from functools import cache

import numpy as np

from benchmarks.gdop_rotation import LOGS, create_trial, read_log
from benchmarks.support import print_table
from navwatch.firmware_sim.kinds.gdop import MAX_SATELLITE_COUNT
from navwatch.monitor.evaluate.gdop import GdopTrial, compute_gdop_scores
from tests.onboard_support import export_model, load_native_library

SATELLITE_DTYPE = np.dtype(
    [("id", "u2"), ("used", "u1"), ("azimuth_deg", "f4"), ("elevation_deg", "f4"), ("snr_dbhz", "f4")],
    align=True,
)
_STRUCT_BUFFER_LENGTH = 1024  # doubles


class GdopBoard:
    """`nw_sky_start` and `nw_sky_step`, as the manual's example calls them."""

    def __init__(self, model_file):
        self._library, self._file = load_native_library(), ctypes.create_string_buffer(model_file)
        self._model, self._sky = ((ctypes.c_double * _STRUCT_BUFFER_LENGTH)() for _ in range(2))
        self.forecast = (ctypes.c_float * 7)()
        assert self._library.nw_open_gdop(self._model, self._file, ctypes.c_size_t(len(model_file))) == 0
        assert self._library.nw_sky_start(self._sky, self._model) == 0

    def process_epoch(self, dt_s, satellites):
        """Return the status. `satellites` is the result of `pack_satellites`."""
        count = ctypes.c_size_t(len(satellites) // SATELLITE_DTYPE.itemsize)
        return self._library.nw_sky_step(self._sky, ctypes.c_float(dt_s), satellites, count, self.forecast)


def pack_satellites(directions_deg, snr_dbhz, used=()):
    listed = [
        (sat, sat in used, *azimuth_elevation, snr_dbhz.get(sat, 0.0))
        for sat, azimuth_elevation in directions_deg.items()
    ]
    return np.array(listed, SATELLITE_DTYPE).tobytes()


class BoardTrial(GdopTrial):
    def __init__(self, epochs):
        super().__init__(epochs)
        self._steps_s = np.diff([epoch.t_s for epoch in epochs], prepend=0.0).tolist()
        self._skies = []
        for epoch in epochs:
            directions_deg = dict(list(epoch.sky.directions_deg.items())[:MAX_SATELLITE_COUNT])
            snr_dbhz = epoch.get_cn0_dbhz()
            self._skies.append(
                (
                    pack_satellites(directions_deg, {}),
                    pack_satellites(directions_deg, snr_dbhz),
                    pack_satellites(directions_deg, snr_dbhz, epoch.used),
                )
            )

    def generate_forecasts(self, segments, use_cn0):
        board = GdopBoard(export_model("gdop"))
        for with_fix, outage in segments:
            for dt_s, skies in zip(self._steps_s[with_fix], self._skies[with_fix], strict=True):
                board.process_epoch(dt_s, skies[-1])
            for dt_s, skies in zip(self._steps_s[outage], self._skies[outage], strict=True):
                board.process_epoch(dt_s, skies[use_cn0])
                yield board.forecast[:3]


@cache
def compute_scores():
    samples = {}
    for name in LOGS:
        trial, schedules = create_trial(read_log(name), BoardTrial)
        runs = [trial.score_forecasts(schedule, trial.generate_forecasts) for schedule in schedules]
        samples[name] = np.concatenate(runs)
    samples["pooled"] = np.concatenate(list(samples.values()))
    return {name: compute_gdop_scores(log_samples) for name, log_samples in samples.items()}


def format_accuracy() -> str:
    pooled = compute_scores()["pooled"]
    return f"{pooled['ratio']:.2f} of the best simple rule; {pooled['interval_coverage']:.0%} inside"


def main():
    rows = [
        [name, f"{scores['ratio']:.3f}", f"{scores['interval_coverage']:.1%}", str(scores["unanswered"])]
        for name, scores in compute_scores().items()
    ]
    print_table(["Log", "Of the best rule", "Inside the interval", "Unanswered"], rows)


if __name__ == "__main__":
    main()
