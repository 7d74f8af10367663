"""Scores the GDOP forecast on real logs, none of which it was trained on.

    python -m benchmarks.gdop_rotation DATA [parts | inputs | rotation]

The scores are those of `navwatch evaluate`. `parts` disables each component in turn, and `inputs` retrains
without each input of the usage networks. `rotation` is leave-one-out: it trains on the other real logs too.
Each row of `parts` and `inputs` takes about 40 s.
"""

import sys
from dataclasses import replace

import numpy as np

from benchmarks.support import get_data_directory, print_table
from navwatch.models.gdop.forecaster import GdopForecaster
from navwatch.models.gdop.model import GdopModel
from navwatch.models.gdop.mpfnn.network import Mpfnn
from navwatch.models.gdop.offline.training import simulate_examples, train_gdop_model
from navwatch.models.gdop.usage.probability import INPUTS
from navwatch.models.gdop.variation import GdopVariation
from navwatch.monitor.evaluate.gdop import GdopTrial, compute_gdop_scores
from navwatch.monitor.evaluate.schedule import GDOP_SCHEDULES, scale_schedules_to_log
from navwatch.monitor.run.pipeline import read_epochs
from navwatch.monitor.store.gdop import load_forecaster
from navwatch.monitor.train.gdop import extract_gdop_examples

TRIPS = ("sail-4h", "weak-signal-1", "weak-signal-2", "car-garmin", "car-four-systems", "boat-gps")
NOMINAL_LOGS = (
    "trip-attenuated",
    "car-freeway",
    "car-multiband",
    "city-f9p-moving",
    "city-f9p-static",
    "city-phone",
    "gnsslogger-long",
)
LOGS = TRIPS + NOMINAL_LOGS
COLUMN_HEADERS = [
    "Error",
    "Best rule",
    "Ratio",
    "With strengths",
    "Without",
    "Inside",
    "Width",
    "Interval score",
]


class UncalibratedVariation(GdopVariation):
    def widen_interval(self, forecast):
        return forecast


def find_log(name):
    (path,) = (get_data_directory() / ("trips" if name in TRIPS else "nominal")).glob(f"{name}.*")
    return path


def read_log(name):
    return list(read_epochs(find_log(name)))


def create_trial(epochs, trial_class=GdopTrial):
    """Return the trial and its schedules."""
    return trial_class(epochs), scale_schedules_to_log(GDOP_SCHEDULES, epochs)


def freeze_filter(state):
    """A copy of the filter `state` with a prior so strong that no weight changes."""
    return replace(state, prior_strength=1e15)


def ablate_components(model):
    usage_networks, network = model.usage_networks, model.network
    uncorrected = GdopForecaster(model)
    uncorrected.use_network = False
    yield "As shipped", GdopForecaster(model)
    yield "Without the MPFNN's correction", uncorrected
    uncalibrated = GdopForecaster(model)
    uncalibrated.variation = UncalibratedVariation()
    yield "Without the calibration on the feed", uncalibrated
    for name, mpfnn in ("filtering of the MPFNN", network), ("the MPFNN's weights", Mpfnn.create_untrained()):
        frozen_mpfnn = Mpfnn(freeze_filter(mpfnn.correction), freeze_filter(mpfnn.interval))
        yield f"Without {name}", GdopForecaster(GdopModel(usage_networks, frozen_mpfnn))
    unfiltered = [
        usage_network.replace_output(freeze_filter(usage_network.output)) for usage_network in usage_networks
    ]
    yield "Without filtering of the probabilities", GdopForecaster(GdopModel(unfiltered, network))


def ablate_inputs():
    simulated = simulate_examples()
    for name in INPUTS[1:]:
        yield f"Without `{name}`", GdopForecaster(train_gdop_model(simulated, excluded_input=name))


def run_trial(trial, schedules, forecaster):
    return np.concatenate([trial.run_schedule(schedule, forecaster) for schedule in schedules])


def format_row(name, samples):
    scores = compute_gdop_scores(samples)
    reference, low, high = np.log([samples["true"], samples["low"], samples["high"]])
    # The interval score is the width, plus 20 times the distance of any miss. The true quantiles minimise it.
    interval_score = np.nanmean(
        high - low + 20 * np.maximum(np.maximum(low - reference, reference - high), 0)
    )
    return [
        name,
        f"{scores['error']:.1%}",
        f"{min(scores['simple_rules'].values()):.1%}",
        *(
            f"{subset['ratio']:.3f}"
            for subset in (scores, scores["with_strengths"], scores["without_strengths"])
        ),
        f"{scores['interval_coverage']:.1%}",
        f"{np.nanmean(high - low):.3f}",
        f"{interval_score:.3f}",
    ]


def main():
    logs = {name: read_log(name) for name in LOGS}
    trials, mode = {name: create_trial(log) for name, log in logs.items()}, "".join(sys.argv[2:])
    if mode in ("parts", "inputs"):
        variants = ablate_components(load_forecaster().model) if mode == "parts" else ablate_inputs()
        rows = [
            format_row(name, np.concatenate([run_trial(*trial, forecaster) for trial in trials.values()]))
            for name, forecaster in variants
        ]
        print_table(["Pooled", *COLUMN_HEADERS], rows)
        return
    forecasters = dict.fromkeys(LOGS, load_forecaster())
    if mode == "rotation":
        simulated, real = (
            simulate_examples(),
            {name: extract_gdop_examples(log) for name, log in logs.items()},
        )
        for name in LOGS:
            forecasters[name] = GdopForecaster(
                train_gdop_model(simulated, [real[other] for other in LOGS if other != name])
            )
    samples = {name: run_trial(*trials[name], forecasters[name]) for name in LOGS}
    samples["pooled"] = np.concatenate(list(samples.values()))
    print_table(
        ["Log", *COLUMN_HEADERS], [format_row(name, log_samples) for name, log_samples in samples.items()]
    )


if __name__ == "__main__":
    main()
