"""The live page and the report. Python collects size-bounded data; the scripts in `static` render it."""

from pathlib import Path

STATIC_DIRECTORY = Path(__file__).with_name("static")
