"""The `navwatch` command: dispatches to the subcommand and maps exceptions to exit statuses."""

import argparse
import atexit
import gc
import importlib
import logging
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from io import TextIOWrapper
from types import ModuleType
from typing import NoReturn, cast
lazy from importlib.machinery import ExtensionFileLoader
lazy from importlib.util import find_spec

from navwatch import __version__
from navwatch.config.errors import InputError
from navwatch.firmware_sim.errors import BoardError
from navwatch.models.errors import ModelError

from ..outputs.console import NoticeHandler, escape_unprintable, print_notice
from .signals import get_stop_signals

# Each is a module of this package with `add_arguments(parser)` and `run(args) -> exit status`.
# Only the selected module is imported, to keep start-up time short.
COMMANDS = {
    "watch": "monitor a receiver, a log or a simulated flight",
    "simulate": "write a scenario's NMEA and telemetry",
    "replay": "send a log to hardware at its recorded rate, with outages cut in",
    "test": "replay a log with faults into a device, and check its output",
    "report": "write one HTML page about a log",
    "audit": "list the incidents in each of many logs",
    "evaluate": "cut outages into logs and score the predictions beside simple rules",
    "train": "fit a model",
    "screen": "rank calibrated inertial units by predicted error",
    "export": "write a model for a microcontroller",
    "inspect": "describe a model file",
    "verify": "run a model file on a board and compare it with the host",
    "study": "rerun a published experiment",
}


class _EscapingArgumentParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(escape_unprintable(message))  # the message quotes what the user typed


class _VersionAction(argparse.Action):
    """Prints the version and the kind of build. `setup.py` compiles all of its listed modules or none."""

    def __call__(self, parser: argparse.ArgumentParser, *_args: object, **_kwargs: object) -> NoReturn:
        spec = find_spec("navwatch.monitor.engine.monitor")
        is_compiled = spec is not None and isinstance(spec.loader, ExtensionFileLoader)
        print(f"navwatch {__version__} ({'compiled' if is_compiled else 'plain Python'})")
        parser.exit()


def main(argv: Sequence[str]) -> int:
    parser = _EscapingArgumentParser(
        prog="navwatch", description="How far can I trust my position, and for how much longer?"
    )
    parser.add_argument(
        "--version",
        action=_VersionAction,
        nargs=0,
        help="show the version, and whether the build is compiled",
    )
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    try:
        for name in [name for name in COMMANDS if name in argv[:1]] or COMMANDS:
            description = COMMANDS[name]
            command = commands.add_parser(
                name, help=description, description=f"{description[0].upper()}{description[1:]}."
            )
            if name in argv[:1]:
                module = _import_command(name)
                module.add_arguments(command)
                command.set_defaults(run=module.run)
        args = parser.parse_args(argv)
        status: int = args.run(args)
        sys.stdout.flush()
    except (InputError, ModelError, BoardError) as error:
        print_notice(str(error))
        return 2
    except KeyboardInterrupt:
        return 0
    except BrokenPipeError:
        _redirect_stdout_to_devnull()
        return 0
    except OSError as error:
        path_prefix = f"{error.filename}: " if error.filename else ""
        print_notice(
            f"{path_prefix}{error.strerror or error}. Check the path, its permissions and the free space."
        )
        _redirect_stdout_to_devnull()
        return 2
    return status


def _import_command(name: str) -> ModuleType:
    """Without garbage collection, which would take a twentieth of the start-up time and find nothing."""
    gc.disable()
    try:
        _import_libraries()
        return importlib.import_module(f"navwatch.monitor.cli.{name}")
    finally:
        gc.freeze()
        gc.enable()


def _import_libraries() -> None:
    """Defer what numpy and xopen import from the standard library, as navwatch calls little of it."""
    mode, import_filter = sys.get_lazy_imports(), sys.get_lazy_imports_filter()
    sys.set_lazy_imports_filter(lambda _importer, name, _names: name.split(".")[0] in sys.stdlib_module_names)
    sys.set_lazy_imports("all")
    try:
        importlib.import_module("numpy")
        importlib.import_module("xopen")
    finally:
        sys.set_lazy_imports(mode)
        sys.set_lazy_imports_filter(import_filter)


def _redirect_stdout_to_devnull() -> None:
    """Prevent the interpreter's final flush of stdout from failing again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)


def _exit_without_teardown(statuses: list[int]) -> None:
    """If the command returned a status, it has closed its files. Freeing the modules would take 10 ms."""
    if statuses:
        for stream in filter(None, (sys.stdout, sys.stderr)):
            with suppress(OSError):
                stream.flush()
        os._exit(statuses[0])


def run(argv: Sequence[str] | None = None) -> NoReturn:
    # The matrices are small: BLAS threads would only cost start-up time, memory and idle CPU.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(20_000)  # reference counting frees the many short-lived fields and rows
    if sys.stdout is None:
        print_notice("Standard output is closed. To discard the output, send it to /dev/null.")
        sys.exit(2)
    cast(TextIOWrapper, sys.stdout).reconfigure(errors="backslashreplace")
    logging.getLogger("navwatch").addHandler(NoticeHandler())
    for signal_number in get_stop_signals():
        signal.signal(signal_number, signal.default_int_handler)
    statuses: list[int] = []
    atexit.register(_exit_without_teardown, statuses)  # before the command's handlers, so it runs after them
    statuses.append(main(sys.argv[1:] if argv is None else argv))
    sys.exit(statuses[0])
