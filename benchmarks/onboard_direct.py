"""The drift model and direct propagation in C: cost on the emulated board, and error against the host.

python -m benchmarks.onboard_direct
"""

import tempfile
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.support import print_table
from navwatch.config.unit import PRESETS
from navwatch.firmware_sim import build
from navwatch.firmware_sim.emulator import EmulatedBoard, Image
from navwatch.firmware_sim.kinds.base import to_float32
from navwatch.firmware_sim.link import Link
from navwatch.models.drift.random_paths import MAX_LAT_DEG, generate_random_paths
from navwatch.models.inertial.budget import SOURCES
from navwatch.models.inertial.dynamics import STATE_COUNT
from navwatch.models.inertial.paths import integrate_profile
from navwatch.models.inertial.propagation import INITIAL_ERROR_STATE, radius95_m
from navwatch.monitor.unit_models import load_budget
from tests.onboard_support import create_board, export_model, open_native_link

PATH_COUNT, DIRECT_PATH_COUNT = 60, 6
VERTICAL_ACCELEROMETER = 5
TURN_STEPS = to_float32([[1, 3 * second, 80] for second in range(1, 11)])
LIMITS_M = (100, 1000, 10_000)


class DirectPropagator:
    """direct_propagation.c, built for one unit."""

    def __init__(self, unit: str) -> None:
        with tempfile.TemporaryDirectory() as directory:
            Path(directory, "budget.h").write_text(_format_budget_header(unit))
            sources = [
                Path(__file__).resolve().with_name("direct_propagation.c"),
                build.RUNTIME_DIRECTORY / "nw_maths.c",
            ]
            flags = [*build.FIRMWARE_FLAGS, "-I", directory, "-ffp-contract=fast"]
            image = build.compile_image(
                [*sources, build.FIRMWARE_DIRECTORY / "board.c"], build.LINKER_SCRIPT.read_text(), flags
            )
        self.board = EmulatedBoard(Image(image))

    def compute_radii_m(self, lat_deg: float, steps: np.ndarray) -> np.ndarray:
        self.send_requests([[0, lat_deg, *steps[0, 1:]]])
        return self.send_requests(np.column_stack([np.ones(len(steps)), steps]))

    def send_requests(self, requests) -> np.ndarray:
        self.board.write(to_float32(requests).tobytes())
        return np.frombuffer(self.board.read(0), "<f4")

    def measure_instruction_count(self, request) -> int:
        """Count the instructions for `request`, excluding the harness and the UART."""
        symbols = self.board.image.symbols
        harness = [
            symbols[name] for name in ("firmware_receive", "board_reset", "board_send") if name in symbols
        ]
        with self.board.count_instructions(range(symbols["flash_end"].start), *harness) as counter:
            self.send_requests([request])
        return counter.instruction_count


def _format_budget_header(unit: str) -> str:
    budget = load_budget(unit)
    initial = [
        column
        for column in (INITIAL_ERROR_STATE.sensitivity[:, :STATE_COUNT] * budget.compute_initial_sigmas()).T
        if column.any()
    ]
    sources = [
        f"{{{source.sensor}, {source.driver}, {sigma * source.to_si:e}f}}"
        for source, sigma in zip(SOURCES, budget.get_source_sigmas(), strict=True)
        if sigma and source.sensor != VERTICAL_ACCELEROMETER
    ]
    columns = ["{" + ", ".join(f"{value:e}f" for value in column) + "}" for column in initial]
    velocity_noise, angle_noise = budget.compute_noise_densities()[[2, 4]]
    return f"""#define STRAPDOWN {int(budget.mount == "strapdown")}
#define VELOCITY_NOISE {velocity_noise:e}f
#define ANGLE_NOISE {angle_noise:e}f
static const float INITIAL[][STATES] = {{{", ".join(columns)}}};
static const error_source SOURCES[] = {{{", ".join(sources)}}};
"""


@cache
def simulate_outages(unit: str) -> list[tuple[float, np.ndarray, np.ndarray]]:
    """Return held-out simulated paths at 1 Hz: the latitude, the steps, and the propagated radii."""
    paths, outages = generate_random_paths(PATH_COUNT, np.random.default_rng(2027)), []
    for t_s, lat_deg, heading_deg, speed_mps in zip(
        paths.t_s.T, paths.lat_deg.T, paths.heading_deg.T, paths.speed_mps.T, strict=True
    ):
        seconds = np.arange(min(t_s[-1], 3600))
        motion = np.column_stack([np.interp(seconds, t_s, values) for values in (heading_deg, speed_mps)])
        motion[0] = motion[1]  # The first sample's motion counts from the fix.
        if abs(lat_deg).max() < MAX_LAT_DEG and abs(np.diff(motion[:, 0])).max() < 179:
            path = integrate_profile(seconds, np.column_stack([motion, 0 * seconds]), lat_deg[0], 0)
            steps = to_float32(np.column_stack([np.ones(len(motion)), motion[:, 0] % 360, motion[:, 1]])[1:])
            outages.append((lat_deg[0], steps, radius95_m(load_budget(unit), path)))
    return outages


@cache
def compute_model_errors(unit: str) -> np.ndarray:
    """Return the runtime's relative errors wherever propagation gives a radius. NaN counts as 100%."""
    link, errors = open_native_link(export_model("drift", unit)), []
    for lat_deg, steps, reference_m in simulate_outages(unit):
        link.start_run(to_float32([lat_deg, 0]).tobytes())
        board_m = np.array(link.run_steps([step.tobytes() for step in steps]))[:, 0]
        errors.append(np.nan_to_num(abs(board_m / reference_m - 1), nan=1.0)[np.isfinite(reference_m)])
    return np.concatenate(errors)


def format_accuracy() -> str:
    fractions = [np.mean(compute_model_errors(unit) <= 0.02) for unit in PRESETS]
    return f"Within 2% of the physics at {min(fractions):.1%} to {max(fractions):.1%} of seconds, by preset"


def measure_model_costs(unit: str) -> tuple[int, int]:
    board = create_board()
    link = Link(board)
    link.load_model(export_model("drift", unit))
    link.start_run(to_float32([45, 0]).tobytes())
    link.run_steps([step_cost.tobytes() for step_cost in TURN_STEPS[:-1]])
    with board.count_runtime_instructions() as counter:
        link.run_steps([TURN_STEPS[-1].tobytes()])
        step_cost = counter.pop_count()
        return step_cost, max(
            (link.query_seconds_to_limit(limit_m), counter.pop_count())[1] for limit_m in LIMITS_M
        )


def measure_direct_costs(direct: DirectPropagator) -> tuple[int, int]:
    countdowns = []
    for limit_m in LIMITS_M:
        direct.compute_radii_m(45, TURN_STEPS[:-1])
        step_cost = direct.measure_instruction_count([1, *TURN_STEPS[-1]])
        countdowns.append(direct.measure_instruction_count([2, limit_m, 0, 0]))
    return step_cost, max(countdowns)


def main() -> None:
    lines = []
    for unit in PRESETS:
        direct = DirectPropagator(unit)
        errors = np.concatenate(
            [
                abs(direct.compute_radii_m(lat, steps) / reference_m - 1)
                for lat, steps, reference_m in simulate_outages(unit)[:DIRECT_PATH_COUNT]
            ]
        )
        costs = zip(measure_model_costs(unit), measure_direct_costs(direct), strict=True)
        lines.append(
            [
                f"`{unit}`",
                *(f"{model_cost:,} / {direct_cost:,}" for model_cost, direct_cost in costs),
                f"{np.percentile(compute_model_errors(unit), 95):.2%} / {np.nanpercentile(errors, 95):.2%}",
            ]
        )
    print(
        "Each cell is the model / direct propagation. The step is one second of a 3°/s turn, with its radius."
    )
    print_table(["Unit", "Instructions a step", "Instructions a countdown", "Error, 95th percentile"], lines)
    image = direct.board.image
    print(
        f"Direct propagation: {image.flash_bytes:,} B of flash, {len(image.symbols['state']):,} B of state."
    )


if __name__ == "__main__":
    main()
