"""The inertial radius on a real car's 39 outages: one run of `watch` for each, with a shared `--state`.

python -m benchmarks.inertial_outages [DATA]
"""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.support import NAVWATCH, get_data_directory, print_table
from tests.inertial_trials import OPTIMISTIC_UNIT_TOML, generate_car_outage_logs

AGES_S = (10, 30, 60)
WARM_UP_OUTAGE_COUNT = 5
BIAS_AND_NOISE_UNIT_TOML = "".join(
    line for line in OPTIMISTIC_UNIT_TOML.splitlines(True) if not line.endswith("= 0\n")
)


def score_unit(data: Path, unit_text: str, telemetry: bool) -> list[str]:
    radii_m, errors_m, unscaled_m = [], [], []
    with tempfile.TemporaryDirectory() as directory:
        unit, log = Path(directory, "unit.toml"), Path(directory, "drive.nmea")
        unit.write_text(unit_text)
        command = [*NAVWATCH, "watch", str(log), "--json", "--unit", str(unit)]
        command += ["--state", str(Path(directory, "state"))]
        for sentences, errors_by_age_m in generate_car_outage_logs(data, telemetry):
            log.write_bytes(sentences)
            lines = subprocess.run(command, capture_output=True, check=True).stdout.splitlines()
            drifts = [drift for line in lines if (drift := json.loads(line).get("drift"))]
            drifts_by_age = {round(drift["elapsed_s"]): drift for drift in drifts}
            radii_m.append([drifts_by_age[age_s]["radius95_m"] for age_s in AGES_S])
            unscaled_m.append(drifts_by_age[60]["physics_radius95_m"])
            errors_m.append([errors_by_age_m[age_s] for age_s in AGES_S])
    error95_m = np.percentile(errors_m, 95, axis=0)[-1]
    radii, errors = (np.array(rows)[WARM_UP_OUTAGE_COUNT:] for rows in (radii_m, errors_m))
    median_m = np.median(radii[:, -1])
    inside = [f"{count} of {len(radii)}" for count in (errors <= radii).sum(axis=0)]
    without_learning = f"{(errors[:, -1] <= unscaled_m[WARM_UP_OUTAGE_COUNT:]).sum()} of {len(radii)}"
    return [without_learning, *inside, f"{median_m:,.0f} m", f"{median_m / error95_m:.2f}"]


def main() -> None:
    trials = {
        "Far too hopeful": (OPTIMISTIC_UNIT_TOML, True),
        "The same with no telemetry": (OPTIMISTIC_UNIT_TOML, False),
        "Biases and noise alone": (BIAS_AND_NOISE_UNIT_TOML, True),
    }
    print_table(
        [
            "Unit file",
            "Inside at 60 s with no learning",
            *(f"Inside at {age_s} s" for age_s in AGES_S),
            "Median radius at 60 s",
            "Of the real 95th",
        ],
        [[name, *score_unit(get_data_directory(), *trial)] for name, trial in trials.items()],
    )


if __name__ == "__main__":
    main()
