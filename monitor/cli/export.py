"""`navwatch export`: write a model, the runtime or the firmware for a microcontroller."""

import argparse
from collections.abc import Mapping
from pathlib import Path

from navwatch.config.errors import InputError
from navwatch.config.unit import UNIT_HELP
from navwatch.firmware_sim.build import build_firmware_image
from navwatch.models import modelfile

from ..onboard.c_files import generate_c_sources, read_library_files
from ..onboard.export import (
    build_onboard_file,
    load_shipped_fields,
    prune_model,
    read_learned_state,
    read_model,
    select_board_fields,
)
from ..onboard.summary import format_value, summarize_model
from ..onboard.thresholds import parse_threshold
from ..outputs.console import escape_unprintable
from ..store.files import build_model_signature, check_output_path, write_atomically
from ..unit_models import get_cache_directory, load_or_train_drift_model, load_or_train_screen_model
from .options import add_force_option, parse_positive_integer

_EXPORT_DESCRIPTIONS = {
    "coast": "the integrity monitor, and the position with its radius",
    "drift": "the live error radius of an inertial unit",
    "gdop": "the GDOP forecast and its interval",
    "screen": "the screening model of an error budget",
    "runtime": "the C library, with its files for CMake, Zephyr and PlatformIO",
    "firmware": "the firmware that `verify` and `watch --board` communicate with, as an ELF image",
}
_FIRMWARE_SIGNATURE = rb"\x7fELF\x01.{13}\x28\x00"  # ELF header: 32-bit class, e_machine = Arm


def add_arguments(parser: argparse.ArgumentParser) -> None:
    commands = parser.add_subparsers(metavar="WHAT", dest="kind", required=True)
    for kind, description in _EXPORT_DESCRIPTIONS.items():
        command = commands.add_parser(kind, help=description, description=f"Export {description}.")
        command.set_defaults(unit=None, state=None, example=False, thresholds=None)
        add_argument, output_kind = command.add_argument, "directory" if kind == "runtime" else "file"
        add_argument(
            "-o",
            "--output",
            type=Path,
            required=True,
            metavar=output_kind.upper(),
            help=f"the {output_kind} to write",
        )
        add_force_option(command)
        if kind in ("runtime", "firmware"):
            continue
        requires_ins = kind in ("drift", "screen")
        source_group = command.add_mutually_exclusive_group(required=requires_ins)
        if requires_ins:
            source_group.add_argument("--unit", metavar="PRESET|FILE.toml", help=UNIT_HELP)
        source_group.add_argument("--model", type=Path, metavar="FILE", help="export this trained model")
        add_argument(
            "--max-bytes",
            type=parse_positive_integer,
            metavar="N",
            help="prune the model until its file fits",
        )
        add_argument(
            "--c-dir",
            type=Path,
            metavar="DIRECTORY",
            help="also write the runtime, and the model as a C array",
        )
        if kind == "coast":
            add_argument(
                "--threshold",
                dest="thresholds",
                action="append",
                metavar="NAME=VALUE",
                help="change a threshold of the board's integrity monitor; repeatable. NAME is listed in "
                "nw_thresholds.h and described in monitor/engine/parameters.py. Prefix that of a signal "
                "test or a vehicle, as in signals.low_loss_db or boat.max_speed_mps",
            )
        if kind != "screen":
            add_argument(
                "--state", type=Path, metavar="FILE", help="include what `watch --state FILE` has learned"
            )
            add_argument(
                "--example", action="store_true", help="add an example program to the --c-dir directory"
            )


def run(args: argparse.Namespace) -> int:
    export_files = {"runtime": _export_runtime, "firmware": _export_firmware}.get(args.kind, _export_model)
    print("\n".join(map(escape_unprintable, export_files(args))))
    return 0


def _export_runtime(args: argparse.Namespace) -> list[str]:
    output_directory: Path = args.output
    is_previous_export = (output_directory / "src" / "navwatch.h").is_file()
    if (
        output_directory.is_dir()
        and any(output_directory.iterdir())
        and not (is_previous_export or args.force)
    ):
        raise InputError(
            f"{output_directory} holds other files. Give a new directory, or add --force to write among them."
        )
    _write_files(output_directory, read_library_files())
    return [f"Wrote {output_directory}: the C library, for CMake, Zephyr and PlatformIO."]


def _export_firmware(args: argparse.Namespace) -> list[str]:
    check_output_path(args.output, _FIRMWARE_SIGNATURE, force=args.force)
    write_atomically(args.output, build_firmware_image(get_cache_directory()))
    return [f"Wrote {args.output}: the firmware for an Arm MPS2 AN386 (Cortex-M4F)."]


def _export_model(args: argparse.Namespace) -> list[str]:
    if args.example and not args.c_dir:
        raise InputError("--example writes into the directory of --c-dir. Give --c-dir DIRECTORY too.")
    check_output_path(
        args.output, build_model_signature(args.kind), args.unit, args.model, args.state, force=args.force
    )
    learned_state = read_learned_state(args.state, args.kind) if args.state else None
    thresholds = dict(map(parse_threshold, args.thresholds or ()))
    fields = select_board_fields(args.kind, _load_trained_fields(args), learned_state, thresholds)
    unpruned_data = build_onboard_file(args.kind, fields)
    data = prune_model(unpruned_data, args.max_bytes) if args.max_bytes else unpruned_data
    if args.c_dir:
        _write_files(args.c_dir, generate_c_sources(data, args.example))
    write_atomically(args.output, data)

    model_summary, unpruned_summary = summarize_model(data), summarize_model(unpruned_data)
    count_key = "neurons" if "neurons" in model_summary else "support_vectors"
    lines = [
        f"Wrote {args.output}: a {args.kind} model of {model_summary[count_key]} "
        f"{count_key.replace('_', ' ')}, {len(data):,} bytes."
    ]
    if args.state and "scale" in model_summary:
        lines.append(
            f"Its radius is multiplied by {model_summary['scale']:.3g}, as {args.state} has learned."
        )
    for name, value in model_summary.get("changed_thresholds", {}).items():
        lines.append(f"  threshold {name}: {format_value(value)}")
    if data != unpruned_data:
        lines.append(
            f"Pruned from {unpruned_summary['support_vectors']} support vectors "
            f"and {len(unpruned_data):,} bytes:"
        )
    for name, value in model_summary.get("accuracy", {}).items():
        unpruned_suffix = (
            f", was {format_value(unpruned_summary['accuracy'].get(name))}" if data != unpruned_data else ""
        )
        lines.append(f"  {name}: {format_value(value)}{unpruned_suffix}")
    if args.c_dir:
        lines.append(f"Wrote the runtime and navwatch_{args.kind}_model.h in {args.c_dir}.")
    return lines


def _load_trained_fields(args: argparse.Namespace) -> modelfile.Fields:
    if args.unit:
        model = (
            load_or_train_drift_model(args.unit)
            if args.kind == "drift"
            else load_or_train_screen_model(args.unit)
        )
        return modelfile.Fields(model.to_fields())
    if not args.model:
        return load_shipped_fields(args.kind)
    kind, fields = modelfile.unpack_model(read_model(args.model))
    if (kind, args.kind) == ("state", "gdop"):
        return read_learned_state(args.model, "gdop")
    if kind != args.kind:
        raise InputError(f"{args.model} holds a {kind} model. Give a {args.kind} model instead.")
    return fields


def _write_files(output_directory: Path, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        try:
            (output_directory / name).parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"Cannot make the directory {output_directory}: {error.strerror}. Give another."
            ) from error
        write_atomically(output_directory / name, content)
