"""Loads the shipped coasting model or a user's model file."""

from pathlib import Path

from navwatch import config
from navwatch.models.coasting.model import CoastModel
from navwatch.models.modelfile import unpack_model

from .files import load_model

SHIPPED_MODEL = Path(config.__file__).with_name("shipped") / "coast.msgpack"


def load_coast_model(path: Path | None = None) -> CoastModel:
    """Load a file written by `train coast` or `export coast`. `path=None` loads `SHIPPED_MODEL`."""
    return load_model(
        path or SHIPPED_MODEL, lambda data: CoastModel.from_fields(unpack_model(data, "coast")[1])
    )
