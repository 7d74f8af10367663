"""Comparing a board's outputs with the host's, and measuring instruction counts, flash and RAM."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from navwatch.firmware_sim.build import build_single_kind_image
from navwatch.firmware_sim.kinds import coast, coast_trials
from navwatch.firmware_sim.kinds.base import TOLERANCE, Array, Reference, Trial
from navwatch.firmware_sim.link import Link
from navwatch.models.modelfile import unpack_model
lazy from navwatch.firmware_sim.emulator import EmulatedBoard, Image

from .references import create_reference

_COUNTDOWN_STRIDE = 8  # steps
_MEASURED_STEP_COUNT = 12
_SIGNAL_STEP_COUNT = 45  # enough for a baseline before the measured steps
_MEASURED_LIMITS_M = (30.0, 100.0, 1e3, 1e4, 1e9)
"""A countdown's cost depends on how far away the limit is. The last is never reached."""


@dataclass(frozen=True)
class Agreement:
    passed: bool
    max_relative_error: float
    """1 if only one side gave an output."""
    predictions: int
    outside_envelope: int
    """The number of predictions for which both sides gave NaN."""
    test_vectors_passed: bool


@dataclass(frozen=True)
class Costs:
    instructions: int
    """The maximum for one step at 1 Hz, including its features and outputs."""
    countdown_instructions: int | None
    """The maximum for one countdown. `None` for a kind that has none."""
    flash_bytes: int
    """The code linked by a program that uses only this kind, including the self-test."""
    flash_with_instruments_bytes: int | None
    """For `coast`: the same, if the program also calls `nw_coast_instruments`."""
    ram_bytes: int
    """The caller's structs, plus the peak stack usage of the whole firmware.

    For `coast`, this and `instructions` are for a receiver alone, built with `NW_RECEIVER_ONLY`.
    """
    full_instructions: int | None = None
    full_flash_bytes: int | None = None
    full_ram_bytes: int | None = None
    """For `coast`: the three with every optional call, and 40 satellites in two bands."""
    constant_model_flash_bytes: int | None = None
    full_constant_model_flash_bytes: int | None = None
    """For `coast`: with `NAVWATCH_COAST_MODEL` in place of `nw_open_coast` and the self-test."""


class Footprint(NamedTuple):
    flash_bytes: int
    ram_bytes: int


def collect_board_outputs(link: Link, reference: Reference, trial: Trial, countdown_stride: int = 1) -> Array:
    """Run `trial` on a board with the model open, in the layout of `reference.compute_outputs`."""
    link.start_run(trial.start.tobytes())
    output_count = len(reference.output_names)
    outputs = np.full((len(trial.steps), output_count + reference.has_countdown), np.nan)
    for start in range(0, len(outputs), countdown_stride):
        end = start + countdown_stride
        rows = link.run_steps([row.tobytes() for row in trial.steps[start:end]])
        outputs[start:end, :output_count] = [row[:output_count] for row in rows]
        if reference.has_countdown and end <= len(outputs):
            outputs[end - 1, output_count] = link.query_seconds_to_limit(trial.limit_m)
    return outputs


def compare_with_host(
    link: Link,
    model: bytes,
    min_step_count: int,
    seed: int,
    progress: Callable[[float], None] = lambda _: None,
) -> Agreement:
    """Load `model`, which runs its test vectors. Compare random trials of `min_step_count` steps or more."""
    reference, rng = create_reference(*unpack_model(model)), np.random.default_rng(seed)
    test_vectors_passed = link.load_model(model)
    max_error, compared_count, declined_count, step_count = 0.0, 0, 0, 0
    while step_count < min_step_count:
        trial = reference.generate_trial(rng)
        expected = reference.compute_outputs(trial, _COUNTDOWN_STRIDE)
        errors = reference.compute_errors(
            collect_board_outputs(link, reference, trial, _COUNTDOWN_STRIDE), expected
        )
        is_compared = errors <= TOLERANCE
        if not is_compared.all():
            is_compared |= ~reference.find_threshold_steps(trial, _COUNTDOWN_STRIDE)
        max_error = max(max_error, float(errors[is_compared].max(initial=0.0)))
        compared_count += int(is_compared.sum())
        declined_count += int((np.isnan(expected[:, 0]) & (errors == 0)).sum())
        step_count += len(errors)
        progress(min(step_count / min_step_count, 1.0))
    passed = test_vectors_passed and max_error <= TOLERANCE and compared_count > 0
    return Agreement(passed, max_error, compared_count, declined_count, test_vectors_passed)


def measure_costs(board: EmulatedBoard, model: bytes, cache_directory: Path | None = None) -> Costs:
    """Measure `model` on `board`. The images that give the flash size are cached in `cache_directory`."""
    board.reset()
    link, reference = Link(board), create_reference(*unpack_model(model))
    trial = reference.generate_worst_case_trial(np.random.default_rng(0))
    steps = [row.tobytes() for row in trial.steps]
    link.load_model(model)
    link.start_run(trial.start.tobytes())
    link.run_steps(steps[:-_MEASURED_STEP_COUNT])
    step_costs, countdown_costs = [], []
    with board.count_runtime_instructions() as counter:
        for step_number, step in enumerate(steps[-_MEASURED_STEP_COUNT:], 1):
            link.run_steps([step])
            step_costs.append(counter.pop_count())
            if reference.has_countdown and step_number in (1, _MEASURED_STEP_COUNT):
                for limit_m in _MEASURED_LIMITS_M:
                    link.query_seconds_to_limit(limit_m)
                    countdown_costs.append(counter.pop_count())
    costs = Costs(
        instructions=max(step_costs),
        countdown_instructions=max(countdown_costs, default=None),
        flash_bytes=measure_flash_bytes(cache_directory, reference.kind),
        flash_with_instruments_bytes=None,
        ram_bytes=_measure_struct_bytes(board, reference.kind) + board.measure_stack_peak_bytes(),
    )
    if reference.kind != "coast":
        return costs
    instruction_count = _count_full_coast_instructions(board, link)
    signal_count = coast_trials.WORST_CASE_SATELLITE_COUNT * coast_trials.WORST_CASE_BAND_COUNT
    struct_bytes = len(board.image.symbols["model"]) + board.read_words("coast_state_sizes")[1]
    return replace(
        costs,
        flash_with_instruments_bytes=measure_flash_bytes(cache_directory, "coast", ["nw_coast_instruments"]),
        full_instructions=instruction_count,
        full_flash_bytes=measure_flash_bytes(cache_directory, "coast", coast.OPTIONAL_CALLS),
        full_ram_bytes=struct_bytes + signal_count * coast.SIGNAL_BYTES + board.measure_stack_peak_bytes(),
        constant_model_flash_bytes=measure_constant_model_flash_bytes(board, cache_directory),
        full_constant_model_flash_bytes=measure_constant_model_flash_bytes(
            board, cache_directory, coast.OPTIONAL_CALLS
        ),
    )


def measure_flash_bytes(cache_directory: Path | None, kind: str, optional_calls: Sequence[str] = ()) -> int:
    return Image(build_single_kind_image(cache_directory, kind, optional_calls)).flash_bytes


def measure_constant_model_flash_bytes(
    board: EmulatedBoard, cache_directory: Path | None, optional_calls: Sequence[str] = ()
) -> int:
    """Includes the `nw_model`, which is then in flash."""
    image = Image(build_single_kind_image(cache_directory, "coast", optional_calls, opens_file=False))
    return image.flash_bytes + len(board.image.symbols["model"])


def _measure_struct_bytes(board: EmulatedBoard, kind: str) -> int:
    symbols = board.image.symbols
    state_bytes = (
        board.read_words("coast_state_sizes")[0] if kind == "coast" else len(symbols[f"{kind}_state"])
    )
    return len(symbols["model"]) + state_bytes


def _count_full_coast_instructions(board: EmulatedBoard, link: Link) -> int:
    """Return the maximum over the steps up to the one that detects a slow drag, with a full sky."""
    rng = np.random.default_rng(0)
    trial = coast_trials.generate_slow_drag(rng)
    link.start_run(trial.start.tobytes())
    rows = [row.tobytes() for row in trial.steps]
    results = map(coast.decode_outputs, link.run_steps(rows))
    end = next((count for count, each in enumerate(results, 1) if each and each.reasons), len(rows))
    for index in range(max(end - _SIGNAL_STEP_COUNT, 0), end):
        is_measured = index >= end - _MEASURED_STEP_COUNT
        rows[index] = coast_trials.add_worst_case_signals(rng, trial.steps[index], is_measured).tobytes()
    link.start_run(trial.start.tobytes())
    link.run_steps(rows[:end][:-_MEASURED_STEP_COUNT])
    step_costs = []
    with board.count_runtime_instructions() as counter:
        for row in rows[:end][-_MEASURED_STEP_COUNT:]:
            link.run_steps([row])
            step_costs.append(counter.pop_count())
    return max(step_costs)


def measure_combined_footprint(board: EmulatedBoard, models: Sequence[bytes]) -> Footprint:
    """Measure the whole runtime, with all of `models` open at once, and no optional input."""
    board.reset()
    link, ram_bytes = Link(board), 0
    for model in models:
        reference = create_reference(*unpack_model(model))
        link.load_model(model)
        collect_board_outputs(link, reference, reference.generate_worst_case_trial(np.random.default_rng(0)))
        ram_bytes += _measure_struct_bytes(board, reference.kind)
    return Footprint(len(board.image.sections[".runtime"]), ram_bytes + board.measure_stack_peak_bytes())
