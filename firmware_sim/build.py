"""Building the firmware for a Cortex-M4F with the compiler from the `board` extra."""

import hashlib
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from os import environ
from pathlib import Path

from .errors import BoardError

LIBRARY_DIRECTORY = Path(__file__).with_name("runtime")
RUNTIME_DIRECTORY = LIBRARY_DIRECTORY / "src"
FIRMWARE_DIRECTORY = Path(__file__).with_name("firmware")
LINKER_SCRIPT = FIRMWARE_DIRECTORY / "board.ld"
RUNTIME_SOURCES = tuple(sorted(RUNTIME_DIRECTORY.glob("*.c")))
PORTABLE_SOURCES = (
    *RUNTIME_SOURCES,
    FIRMWARE_DIRECTORY / "firmware.c",
    FIRMWARE_DIRECTORY / "coast_driver.c",
)
SOURCES = (*PORTABLE_SOURCES, FIRMWARE_DIRECTORY / "board.c")

TARGET_FLAGS = (
    *("-target", "thumb-freestanding-eabihf", "-mcpu=cortex_m4+vfp4d16sp", "-std=c99", "-O2"),
    *("-ffp-contract=off", "-fno-math-errno", "-fno-unwind-tables", "-fomit-frame-pointer"),
    *("-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections", "-Wl,--entry=board_reset"),
)
FIRMWARE_FLAGS = ("-ffreestanding", "-nostdlib", "-rtlib=none", "-fno-unroll-loops")
"""The firmware links no library, so the image contains all the code that it needs."""

_SINGLE_KIND_LINKER_SCRIPT = """
board_reset = 0;
SECTIONS
{
    .kind : { KEEP(*nw_KIND.o(.text.*)) CALLS }
    .core : { *(.text .text.* .rodata .rodata.*) }
    /DISCARD/ : { *(.ARM.exidx .ARM.exidx.*) }
}
"""


def has_board_extra() -> bool:
    return all(find_spec(module) for module in ("elftools", "unicorn", "ziglang"))


def build_firmware_image(cache_directory: Path) -> bytes:
    """Build the firmware and return the ELF file."""
    return _build_cached_image(cache_directory, SOURCES, LINKER_SCRIPT.read_text())


def build_single_kind_image(
    cache_directory: Path | None, kind: str, optional_calls: Sequence[str] = (), opens_file: bool = True
) -> bytes:
    """Build an ELF file with only the functions of `kind` and `optional_calls`, to measure flash size.

    `opens_file` adds the opening function and the self-test, which a program with a constant model omits.
    """
    calls = [*optional_calls, *((f"nw_open_{kind}", "nw_self_test") if opens_file else ())]
    sections = " ".join(f"KEEP(*(.text.{call}))" for call in calls)
    return _build_cached_image(
        cache_directory,
        RUNTIME_SOURCES,
        _SINGLE_KIND_LINKER_SCRIPT.replace("KIND", kind).replace("CALLS", sections),
    )


def _build_cached_image(cache_directory: Path | None, sources: Sequence[Path], linker_script: str) -> bytes:
    """Compile `sources`, or read the image from `cache_directory`, keyed by a hash of the build inputs."""
    if not has_board_extra():
        raise BoardError(
            "Building and emulating the board need the `board` extra. "
            "Install it from the navwatch checkout: pip install '.[board]'"
        )
    if cache_directory is None:
        return compile_image(sources, linker_script, FIRMWARE_FLAGS)
    cache_key = hashlib.sha256(
        repr((version("ziglang"), TARGET_FLAGS, FIRMWARE_FLAGS, linker_script)).encode()
    )
    for source in (*sources, *sorted(RUNTIME_DIRECTORY.glob("*.h")), *sorted(FIRMWARE_DIRECTORY.glob("*.h"))):
        cache_key.update(source.read_bytes())
    cache_path = cache_directory / f"firmware-{cache_key.hexdigest()[:16]}.bin"
    with suppress(OSError):
        entry = cache_path.read_bytes()
        if _append_digest(entry[:-32]) == entry:
            return entry[:-32]
    image = compile_image(sources, linker_script, FIRMWARE_FLAGS)
    with suppress(OSError):  # a read-only cache costs only a rebuild of a few seconds
        cache_directory.mkdir(parents=True, exist_ok=True)
        cache_path.write_bytes(_append_digest(image))
    return image


def _append_digest(image: bytes) -> bytes:
    """Append the SHA-256, so that a truncated or partly written cache entry is detected."""
    return image + hashlib.sha256(image).digest()


@cache
def _get_object_cache() -> tempfile.TemporaryDirectory[str]:
    """The compiler's default cache. It lasts until this process exits, so later images only need linking."""
    return tempfile.TemporaryDirectory(prefix="navwatch-")


def compile_image(sources: Sequence[Path], linker_script: str, flags: Sequence[str] = ()) -> bytes:
    with tempfile.TemporaryDirectory(prefix="navwatch-") as build_directory:
        image, script = Path(build_directory, "image.elf"), Path(build_directory, "image.ld")
        script.write_text(linker_script)
        arguments = [
            *TARGET_FLAGS,
            *flags,
            "-I",
            RUNTIME_DIRECTORY,
            "-I",
            FIRMWARE_DIRECTORY,
            "-T",
            script,
            *sources,
        ]
        object_cache = environ.get("ZIG_GLOBAL_CACHE_DIR") or _get_object_cache().name
        result = subprocess.run(
            [sys.executable, "-m", "ziglang", "cc", *map(str, arguments), "-o", str(image)],
            env={**environ, "ZIG_GLOBAL_CACHE_DIR": object_cache, "ZIG_LOCAL_CACHE_DIR": object_cache},
            cwd=LIBRARY_DIRECTORY,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        if result.returncode:
            raise BoardError(
                f"The firmware did not build: {result.stderr.strip()[:600]}. Reinstall the `board` extra."
            )
        return image.read_bytes()
