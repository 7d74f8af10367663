"""Loads and saves the GDOP forecaster: the shipped model, a trained model, or a `--state` file."""

from collections.abc import Mapping
from pathlib import Path

from navwatch import config
from navwatch.models.errors import ModelError
from navwatch.models.gdop.forecaster import GdopForecaster
from navwatch.models.gdop.format1 import migrate_model
from navwatch.models.gdop.storage import from_fields, read_mask, to_fields
from navwatch.models.modelfile import Fields, pack_model, unpack_model

from .files import load_model, write_atomically

SHIPPED_MODEL = Path(config.__file__).with_name("shipped") / "gdop.msgpack"


def load_forecaster(path: Path | None = None) -> GdopForecaster:
    """Load a file written by `train gdop` or `watch --state`. `path=None` loads the shipped model."""
    return load_model(path or SHIPPED_MODEL, _decode_forecaster)


def save_forecaster(forecaster: GdopForecaster, path: Path, accuracy: Mapping[str, float]) -> None:
    write_atomically(path, pack_model("gdop", {"accuracy": dict(accuracy), **forecaster.export_state()}))


def upgrade_gdop_fields(fields: Fields) -> Fields:
    """A model or state in the current format. An export (no section `host`) is returned unchanged."""
    if fields.version > 1 or "host" not in fields:
        return fields
    host = fields.get_section("host")
    probes = load_model(SHIPPED_MODEL.with_name("gdop-format-1.msgpack"), unpack_model)[1]
    model = migrate_model(host, load_forecaster().model, probes)
    return unpack_model(pack_model("gdop", to_fields(model, read_mask(host), host.get_integer("updates"))))[1]


def _decode_forecaster(data: bytes) -> GdopForecaster:
    kind, fields = unpack_model(data)
    if kind not in ("gdop", "state"):
        raise ModelError(f"This file holds a {kind:.20} model. Give a gdop model instead.")
    return GdopForecaster(
        *from_fields(upgrade_gdop_fields(fields.get_section("gdop") if kind == "state" else fields))
    )
