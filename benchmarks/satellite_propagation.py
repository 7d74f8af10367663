"""Error of the propagated satellite directions in an outage, against those that real receivers reported.

python -m benchmarks.satellite_propagation DATA
"""

import copy
import time
from bisect import bisect_left

import numpy as np

from benchmarks.support import get_data_directory
from navwatch.models.sky_motion import compute_unit_vectors
from navwatch.monitor.engine.geometry.satellite_propagator import SatellitePropagator
from navwatch.monitor.epoch import Epoch
from navwatch.monitor.run.pipeline import read_epochs

LOGS = ("sail-4h", "weak-signal-1", "weak-signal-2", "car-garmin", "boat-gps", "car-four-systems")
AGES_S = (60, 300, 900, 1800)


def compute_angle_deg(first, second):
    cosine = compute_unit_vectors(*np.array(first)) @ compute_unit_vectors(*np.array(second))
    return np.degrees(np.arccos(min(1.0, cosine)))


def measure_errors_deg(epochs, ages_s=AGES_S, interval_s=120):
    """For each age, return a (propagated, held constant) error pair for each satellite in each outage."""
    propagator, times_s = SatellitePropagator(None), [epoch.t_s for epoch in epochs]
    rows, sky, next_outage_s = {age_s: [] for age_s in ages_s}, None, interval_s
    for epoch in epochs:
        if epoch.sky is not sky:
            sky = epoch.sky
            propagator.observe_sky(epoch)
        if epoch.t_s < next_outage_s:
            continue
        next_outage_s, snapshot = epoch.t_s + interval_s, copy.copy(propagator)
        for age_s in ages_s:
            for later in epochs[bisect_left(times_s, epoch.t_s + age_s) :][:1]:
                predicted = snapshot.predict_sky(Epoch(later.t_s, is_silent=True)).directions_deg
                rows[age_s] += [
                    (
                        compute_angle_deg(predicted[sat], azimuth_elevation),
                        compute_angle_deg(sky.directions_deg[sat], azimuth_elevation),
                    )
                    for sat, azimuth_elevation in later.sky.directions_deg.items()
                    if sat in predicted and sat in sky.directions_deg and later.t_s < epoch.t_s + age_s + 5
                ]
    return rows


def main():
    data = get_data_directory()
    pooled = {age_s: [] for age_s in AGES_S}
    for name in LOGS:
        epochs = list(read_epochs(data / "trips" / f"{name}.nmea"))
        for age_s, rows in measure_errors_deg(epochs).items():
            pooled[age_s] += rows
    print("silence   sightings   track: median, 95%   held still: median, 95%   (degrees)")
    for age_s, rows in pooled.items():
        (predicted, held), (predicted_95, held_95) = np.percentile(rows, [50, 95], axis=0)
        print(
            f"{age_s:5d} s {len(rows):11d} {predicted:15.1f} {predicted_95:4.1f} {held:20.1f} {held_95:4.1f}"
        )
    propagator, start_s = SatellitePropagator(None), time.process_time()
    for epoch in epochs * 100:
        propagator.observe_sky(epoch)
    print(f"observe: {(time.process_time() - start_s) / len(epochs) * 1e4:.2f} µs")


if __name__ == "__main__":
    main()
