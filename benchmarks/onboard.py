"""What each exported model costs on the emulated board, how accurate it is, and how well it matches the host.

python -m benchmarks.onboard [DATA]
"""

import json
import subprocess
from pathlib import Path

import numpy as np

from benchmarks import onboard_coast, onboard_direct, onboard_gdop
from benchmarks.support import NAVWATCH, get_data_directory, print_table
from navwatch.config.unit import PRESETS
from navwatch.firmware_sim.kinds.coast import OPTIONAL_CALL_GROUPS, OPTIONAL_CALLS
from navwatch.firmware_sim.link import Link
from navwatch.monitor.onboard.verify import (
    compare_with_host,
    measure_combined_footprint,
    measure_constant_model_flash_bytes,
    measure_costs,
    measure_flash_bytes,
)
from navwatch.monitor.unit_models import get_cache_directory
from tests.onboard_support import create_board, export_model

COAST_BUDGETS = (16 << 10, 3 << 10, 15_000), (28 << 10, 6 << 10, 60_000)
ACCURACY_FORMATTERS = {
    "drift": onboard_direct.format_accuracy,
    "coast": onboard_coast.format_accuracy,
    "gdop": onboard_gdop.format_accuracy,
    "screen": lambda: "",
}


def build_cost_row(kind: str) -> list[str]:
    """For `drift`, the worst of the presets in each column."""
    board, figures = create_board(), []
    for unit in PRESETS if kind == "drift" else ["navigation"]:
        model = export_model(kind, unit)
        costs, agreement = (
            measure_costs(board, model, get_cache_directory()),
            compare_with_host(Link(board), model, 1000, seed=1),
        )
        sizes = (
            len(model),
            costs.instructions,
            costs.countdown_instructions or 0,
            costs.flash_bytes,
            costs.ram_bytes,
        )
        figures.append([*sizes, agreement.max_relative_error])
    *sizes, difference = np.max(figures, axis=0)
    cells = [f"{size:,.0f}" if size else "" for size in sizes]
    return [f"`{kind}`", *cells, f"{difference:.4%}", ACCURACY_FORMATTERS[kind]()]


def print_coast_budgets() -> None:
    """Each cell is the measured cost, then its budget."""
    board, cache_directory = create_board(), get_cache_directory()
    costs = measure_costs(board, export_model("coast"), cache_directory)
    builds = {
        "A receiver alone": (costs.flash_bytes, costs.ram_bytes, costs.instructions),
        "Every call, with 40 satellites": (
            costs.full_flash_bytes,
            costs.full_ram_bytes,
            costs.full_instructions,
        ),
    }
    rows = [
        [name, *(f"{cost:,} / {budget:,}" for cost, budget in zip(build, budgets, strict=True))]
        for (name, build), budgets in zip(builds.items(), COAST_BUDGETS, strict=True)
    ]
    print_table(["`coast`", "Flash (B)", "RAM (B)", "Instructions an epoch"], rows)
    groups = OPTIONAL_CALL_GROUPS | {
        "none": (),
        "instruments and signals": OPTIONAL_CALL_GROUPS["instruments"] + OPTIONAL_CALL_GROUPS["signals"],
        "all": OPTIONAL_CALLS,
    }
    rows = []
    for name, calls in groups.items():
        size = measure_flash_bytes(cache_directory, "coast", calls)
        sizes = (
            size,
            size - costs.flash_bytes,
            measure_constant_model_flash_bytes(board, cache_directory, calls),
        )
        rows.append([name, *(f"{each:,}" for each in sizes)])
    print_table(["Optional calls", "Flash (B)", "Added (B)", "With a constant model (B)"], rows)


def build_agreement_row(name: str, *source: str | Path) -> list[str]:
    command = [*NAVWATCH, "watch", *source, "--unit", "navigation", "--board", "emulated", "--json"]
    pairs = []
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        for line in process.stdout:
            if drift := json.loads(line).get("drift"):
                pairs.append((drift["board_radius95_m"], drift["lssvm_radius95_m"]))
    board_m, host_m = np.array(pairs, float).T
    one_sided_count = (np.isnan(board_m) != np.isnan(host_m)).sum()
    max_error = np.nanmax(abs(board_m / host_m - 1))
    return [name, f"{np.isfinite(board_m + host_m).sum():,}", f"{one_sided_count}", f"{max_error:.5%}"]


def main() -> None:
    jet = get_data_directory() / "platforms" / "jet.iwg1"
    footprint = measure_combined_footprint(
        create_board(), [export_model(kind) for kind in ACCURACY_FORMATTERS]
    )
    heading = [
        "File (B)",
        "Step and answer",
        "Countdown",
        "Flash (B)",
        "RAM (B)",
        "From the reference",
        "Accuracy",
    ]
    total = ["All four", "", "", "", f"{footprint.flash_bytes:,}", f"{footprint.ram_bytes:,}", "", ""]
    print_table(["Model", *heading], [*map(build_cost_row, ACCURACY_FORMATTERS), total])
    print_coast_budgets()
    outage_options = [f"--outage={start_s}+3600" for start_s in range(10, 18_000, 3610)]
    row = build_agreement_row("Real jet, hour-long outages end to end", jet, *outage_options)
    print_table(["`watch --board`", "Radii compared", "Given by one side only", "Largest difference"], [row])


if __name__ == "__main__":
    main()
