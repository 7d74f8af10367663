"""Installs the four top-level directories inside the package `navwatch`, and compiles the busiest modules.

Compiling only adds speed. Without a C compiler, in an editable install, or with NAVWATCH_COMPILE=0 in the
environment, the same source runs as plain Python. The rest of the packaging is in pyproject.toml.
"""

import os
import shlex
import shutil
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from importlib.machinery import EXTENSION_SUFFIXES
from itertools import chain
from pathlib import Path

from setuptools import Extension, find_packages, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import BaseError, CCompilerError

SOURCE_DIRECTORIES = ("config", "firmware_sim", "models", "monitor")

# The modules that run for every line or epoch, by directory. Each adds most of a second to the installation.
COMPILED = {
    "models": "copying dop earth sky vector",
    "models/gdop": "forecaster most_probable_set model online_training rule samples variation",
    "models/gdop/mpfnn": "network",
    "models/gdop/usage": "probability history mask",
    "models/coasting": "calibration planar_estimator growth instruments model outage path "
    "rate_predictor scale",
    "monitor": "bands epoch tracked_signals value",
    "monitor/decode": "adapter cache cycle cycle_pattern decoder frame_search framing grouping instruments "
    "lines receiver reported_quality reports rows scanning source_reader timeline",
    "monitor/decode/autopilot": "boot_clock frames mavlink sender_selector tlog",
    "monitor/decode/nmea": "fix gsa gsv satellite_order sentence",
    "monitor/decode/timing": "arrival_delay clock deadlines message_timeout receiver_selector timestamps",
    "monitor/decode/ubx": "adapter fields frames interference signals sky solution",
    "monitor/engine": "alarms flight_parameters limit monitor outage parameters signal_parameters",
    "monitor/engine/estimation": "coasting dead_reckoning drift_estimator sensor_selection",
    "monitor/engine/geometry": "dop_tracker satellite_propagator",
    "monitor/engine/integrity": "bound hypotheses increment monitor offset_track reference_track "
    "stale_position state_machine track",
    "monitor/engine/integrity/detectors": "[a-z]*",
    "monitor/engine/integrity/signals": "[a-z]*",
}
TRANSLATION_UNIT_COUNT = 12
"""A multiple of the usual core counts. Each unit takes about 300 MB to compile."""
LIBRARY_COMPILER_FLAGS = [
    "-Wno-all",
    "-fno-plt",
    "-fno-math-errno",
    "-finline-small-functions",
    "-fomit-frame-pointer",
]
"""The analyses for `-Wall` take a sixth of the compiler's time. GCC and Clang accept every flag."""
LOADER_COMPILER_FLAGS = ["-O0", "-DPy_LIMITED_API=0x030F0000"]
"""mypyc gives each module a small loader. The limited API's headers are quicker to parse."""


def report_fallback(cause: str) -> None:
    """Also write to the terminal, because pip shows the output of a successful build only with `-v`."""
    message = f"navwatch will run as plain Python, at about a sixth of the compiled speed: {cause}."
    print(message, file=sys.stderr)
    if not sys.stderr.isatty():
        with suppress(OSError), open("/dev/tty", "w") as terminal:
            print(f"\n{message}", file=terminal)


def find_fallback_cause() -> str | None:
    """Return a cause that can be found without running mypyc."""
    if os.environ.get("NAVWATCH_COMPILE") == "0":
        return "NAVWATCH_COMPILE is 0"
    if not Path("navwatch/monitor").is_symlink():  # mypyc finds each module's name through these links.
        return "navwatch/monitor is not a symbolic link in this checkout"
    compiler = shlex.split(os.environ.get("CC") or sysconfig.get_config_var("CC") or "")
    if compiler and not shutil.which(compiler[0]):
        return f"the C compiler {compiler[0]} was not found"
    return None


def create_extensions() -> list[Extension]:
    if "bdist_wheel" not in sys.argv:
        return []
    if cause := find_fallback_cause():
        report_fallback(cause)
        return []
    from mypyc.build import mypycify

    patterns = [f"{directory}/{name}.py" for directory, names in COMPILED.items() for name in names.split()]
    paths = sorted(str(path) for pattern in patterns for path in Path("navwatch").glob(pattern))
    options = ["--config-file=", "--follow-imports=silent", "--ignore-missing-imports"]
    try:
        # One library: with several, mypyc checks each attribute access and makes each method call indirect.
        return mypycify(
            [*options, *paths],
            opt_level="1",
            debug_level="0",
            multi_file=True,
            group_name="navwatch.compiled",
        )
    except (SystemExit, Exception) as error:  # mypyc prints its errors and exits.
        report_fallback(f"mypyc failed with {error!r}. `pip install -v` shows its errors")
        return []


def write_translation_units(sources: list[str], directory: Path) -> list[str]:
    """Group `sources` into units of similar size, since each unit parses the same large headers."""
    directory.mkdir(parents=True, exist_ok=True)
    sources = sorted(sources, key=os.path.getsize, reverse=True)
    units = [directory / f"unit{index}.c" for index in range(TRANSLATION_UNIT_COUNT)]
    for index, unit in enumerate(units):
        paths = [Path(source).resolve().as_posix() for source in sources[index :: len(units)]]
        unit.write_text("".join(f'#include "{path}"\n' for path in paths), encoding="utf-8")
    return [*map(str, units)]


class BuildAllOrNothing(build_ext):
    """The compiled modules depend on each other, so if one fails to build, none is installed."""

    def run(self) -> None:
        self.parallel = True
        try:
            super().run()
            outputs = {*map(Path, self.get_outputs())}
        except (BaseError, CCompilerError) as error:
            report_fallback("the C compiler failed. `pip install -v` shows its errors")
            self.warn(str(error))
            outputs = set()
        # An extension from an earlier build in this checkout would hide its module's source.
        for path in {*Path(self.build_lib).rglob(f"*{EXTENSION_SUFFIXES[0]}")} - outputs:
            path.unlink()

    def build_extensions(self) -> None:
        """setuptools compiles an extension's sources in series, so the library's are compiled here."""
        library, *loaders = self.extensions
        if self.compiler.compiler_type == "unix":
            library.extra_compile_args = [*library.extra_compile_args, *LIBRARY_COMPILER_FLAGS]
            for loader in loaders:
                loader.extra_compile_args = LOADER_COMPILER_FLAGS
        compile_sources = partial(
            self.compiler.compile,
            output_dir=self.build_temp,
            include_dirs=[*library.include_dirs, *{*map(os.path.dirname, library.sources)}],
            extra_postargs=library.extra_compile_args,
        )
        units = write_translation_units(library.sources, Path(self.build_temp))
        with ThreadPoolExecutor(os.process_cpu_count()) as pool:
            objects = pool.map(compile_sources, ([unit] for unit in units))
            library.sources, library.extra_objects = [], [*chain.from_iterable(objects)]
        super().build_extensions()


packages = find_packages(include=[f"{directory}*" for directory in SOURCE_DIRECTORIES])
setup(
    packages=["navwatch", *(f"navwatch.{name}" for name in packages)],
    package_dir={
        "navwatch": "navwatch",
        **{f"navwatch.{directory}": directory for directory in SOURCE_DIRECTORIES},
    },
    ext_modules=create_extensions(),
    cmdclass={"build_ext": BuildAllOrNothing},
)
