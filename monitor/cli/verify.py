"""`navwatch verify`: run a model file on a board, and compare its outputs with the host's."""

import argparse
import json
import logging
from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict, fields, replace
from itertools import chain
from pathlib import Path
from typing import Any, get_args

from navwatch.config.errors import InputError
from navwatch.config.settings import Vehicle
from navwatch.firmware_sim.build import has_board_extra
from navwatch.firmware_sim.errors import BoardError
from navwatch.firmware_sim.kinds.base import TOLERANCE
from navwatch.firmware_sim.link import Link
from navwatch.firmware_sim.ports import EMULATED, add_remedy, create_emulated_board, open_port
from navwatch.models import modelfile

from ..epoch import Epoch
from ..injection import FAULT_HELP, OUTAGE_HELP, EpochInjector, parse_fault, parse_outage
from ..onboard.coast_reference import CoastReference
from ..onboard.export import build_onboard_file, read_model, select_board_fields
from ..onboard.verify import Agreement, Costs, compare_with_host, measure_costs
from ..onboard.verify_log import MIN_VERDICT_AGREEMENT, VerdictComparison, compare_verdicts
from ..outputs.console import show_progress_bar
from ..run.pipeline import read_epochs
from ..unit_models import get_cache_directory
from .options import parse_positive_integer

_MAX_LISTED_DIFFERENCE_COUNT = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_argument = parser.add_argument
    add_argument("file", type=Path, metavar="FILE", help="a file from `export`")
    add_argument(
        "--board",
        default=EMULATED,
        metavar="emulated|DEVICE",
        help="the emulated board (default) or a serial port",
    )
    add_argument(
        "--samples",
        type=parse_positive_integer,
        default=500,
        metavar="N",
        help="random steps to compare, at least (default 500)",
    )
    add_argument(
        "--seed",
        type=parse_positive_integer,
        default=1,
        metavar="N",
        help="random seed of the inputs (default 1)",
    )
    add_argument(
        "--log", type=Path, metavar="LOG", help="for a coast model: also compare the verdicts on this log"
    )
    add_argument("--telemetry", type=Path, metavar="LOG", help="with --log: a log of heading and speed")
    add_argument(
        "--vehicle", choices=get_args(Vehicle.__value__), help="with --log: the nw_vehicle of both sides"
    )
    add_argument(
        "--outage", dest="outages", action="append", metavar="START+SECONDS[:KIND]", help=OUTAGE_HELP
    )
    add_argument(
        "--fault", dest="faults", action="append", metavar="START+SECONDS:KIND[=VALUE]", help=FAULT_HELP
    )
    add_argument("--json", action="store_true", help="print one JSON object")


def run(args: argparse.Namespace) -> int:
    model, cache_directory = _load_board_model(args.file), get_cache_directory()
    epochs, comparison = _open_log(args, model), None
    with (
        closing(open_port(args.board, cache_directory)) as port,
        show_progress_bar("Comparing board and host") as report_progress,
    ):
        try:
            link = Link(port)
            agreement = compare_with_host(link, model, args.samples, args.seed, report_progress)
            if epochs is not None:
                reference = CoastReference(modelfile.unpack_model(model)[1])
                comparison = compare_verdicts(link, reference, args.vehicle, epochs)
        except BoardError as error:
            raise add_remedy(args.board, error) from None
    if comparison is not None and comparison.agreement < MIN_VERDICT_AGREEMENT:
        agreement = replace(agreement, passed=False)
    costs = None
    if has_board_extra():  # only the emulator can count instructions, so costs always come from it
        with closing(create_emulated_board(cache_directory)) as board:
            costs = measure_costs(board, model, cache_directory)
    if args.json:
        result = {"board": args.board, "model_bytes": len(model), **asdict(agreement)}
        result |= asdict(costs) if costs else dict.fromkeys(field.name for field in fields(Costs))
        print(json.dumps(result | (_describe_comparison(comparison) if comparison else {})))
    else:
        lines = [*_format_agreement(agreement), *(_format_comparison(comparison) if comparison else ())]
        print("\n".join([*lines, *_format_costs(costs, len(model))]))
    return 0 if agreement.passed else 1


def _open_log(args: argparse.Namespace, model: bytes) -> Iterator[Epoch] | None:
    """Return the epochs of `--log` with their faults. Raises `InputError` at once if the log is unusable."""
    if args.log is None:
        if args.telemetry or args.vehicle or args.outages or args.faults:
            raise InputError(
                "--telemetry, --vehicle, --outage and --fault apply to a log. Give --log LOG too."
            )
        return None
    if (kind := modelfile.unpack_model(model)[0]) != "coast":
        raise InputError(
            f"--log compares verdicts, which a {kind} model does not give. "
            "Give a file from `navwatch export coast`."
        )
    injector = EpochInjector([*map(parse_outage, args.outages or ())], [*map(parse_fault, args.faults or ())])

    def inject_incidents() -> Iterator[Epoch]:
        epochs = read_epochs(args.log, args.telemetry)
        yield from (
            filter(None, map(injector.process_epoch, epochs)) if args.outages or args.faults else epochs
        )
        for warning in injector.iter_warnings():
            logging.getLogger(__name__).warning(warning)

    epochs = inject_incidents()
    if (first_epoch := next(epochs, None)) is None:
        raise InputError(f"--outage and --fault leave no epoch of {args.log}. Give shorter ones.")
    return chain([first_epoch], epochs)


def _load_board_model(path: Path) -> bytes:
    """Return the file's bytes if a board can run them, or else the result of exporting the model."""
    data = read_model(path)
    kind, fields = modelfile.unpack_model(data)
    if kind == "state":
        raise InputError(
            f"{path} is a state. Make a model from it with `navwatch export KIND --state {path}`."
        )
    if kind in ("drift", "screen") or ("tests" in fields and fields.version == modelfile.FORMAT_VERSION):
        return data
    logging.getLogger(__name__).warning(
        f"A board cannot run {path} as it is. Verifying what `navwatch export {kind} --model` makes of it."
    )
    return build_onboard_file(kind, select_board_fields(kind, fields))


def _describe_comparison(comparison: VerdictComparison) -> dict[str, Any]:
    return {
        "verdict_agreement": comparison.agreement,
        "epochs": comparison.epoch_count,
        "board_verdict_counts": comparison.board_counts,
        "host_verdict_counts": comparison.host_counts,
        "differences": [*map(asdict, comparison.differences)],
    }


def _format_agreement(agreement: Agreement) -> Iterator[str]:
    yield (
        "The board agrees with the host."
        if agreement.passed
        else "MISMATCH: the board and the host disagree."
    )
    yield f"  largest difference  {agreement.max_relative_error:.5%} (at most {TOLERANCE:.1%} passes)"
    yield (
        f"  predictions         {agreement.predictions}, of which both sides put "
        f"{agreement.outside_envelope} outside the envelope"
    )
    if not agreement.test_vectors_passed:
        yield "  test vectors        FAILED on the board"


def _format_comparison(comparison: VerdictComparison) -> Iterator[str]:
    def format_verdict(verdict: str, reasons: list[str]) -> str:
        return f"{verdict} ({', '.join(reasons)})" if reasons else verdict

    yield f"On the log's {comparison.epoch_count:,} epochs:"
    yield f"  same verdict        {comparison.agreement:.2%} (at least {MIN_VERDICT_AGREEMENT:.0%} passes)"
    for side, counts in (("board", comparison.board_counts), ("host", comparison.host_counts)):
        names = {name: "without a fix" if name == "none" else name for name, count in counts.items() if count}
        yield f"  {side:20}" + ", ".join(f"{counts[name]:,} {label}" for name, label in names.items())
    for each in comparison.differences[:_MAX_LISTED_DIFFERENCE_COUNT]:
        board, host = (
            format_verdict(each.board, each.board_reasons),
            format_verdict(each.host, each.host_reasons),
        )
        yield f"  {each.start_s:.10g} to {each.end_s:.10g} s: board {board}, host {host}"
    if len(comparison.differences) > _MAX_LISTED_DIFFERENCE_COUNT:
        yield f"  --json lists all {len(comparison.differences):,} intervals that differ."


def _format_costs(costs: Costs | None, model_bytes: int) -> Iterator[str]:
    if costs is None:
        yield "Install the `board` extra to see instructions, flash and RAM too."
        return
    countdown_count = costs.countdown_instructions
    yield "On the emulated Cortex-M4F" + (", with a receiver alone:" if costs.full_flash_bytes else ":")
    yield f"  instructions        {costs.instructions:,} for a step and its answer" + (
        f", and up to {countdown_count:,} for a countdown" if countdown_count else ""
    )
    yield f"  flash               {costs.flash_bytes:,} bytes of runtime, and {model_bytes:,} of model"
    yield f"  RAM                 {costs.ram_bytes:,} bytes, stack included"
    if costs.full_flash_bytes:
        yield (
            f"With every optional call and 40 satellites: {costs.full_instructions:,} instructions, "
            f"{costs.full_flash_bytes:,} bytes of flash and {costs.full_ram_bytes:,} of RAM."
        )
        yield (
            f"With NAVWATCH_COAST_MODEL in place of nw_open_coast: {costs.constant_model_flash_bytes:,} "
            f"bytes of flash, or {costs.full_constant_model_flash_bytes:,} with every optional call."
        )
