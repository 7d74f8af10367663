"""The host's implementation of each kind of onboard model, which a board is compared with."""

from navwatch.firmware_sim.kinds.base import Reference
from navwatch.firmware_sim.kinds.drift import DriftReference
from navwatch.firmware_sim.kinds.gdop import GdopReference
from navwatch.firmware_sim.kinds.screen import ScreenReference
from navwatch.models.errors import ModelError
from navwatch.models.modelfile import Fields

from .coast_reference import CoastReference

REFERENCE_CLASSES: tuple[type[Reference], ...] = (
    CoastReference,
    DriftReference,
    GdopReference,
    ScreenReference,
)


def create_reference(kind: str, fields: Fields) -> Reference:
    for reference_class in REFERENCE_CLASSES:
        if reference_class.kind == kind:
            return reference_class(fields)
    raise ModelError(f"A board cannot run a file of kind {kind!r:.20}. Give a file from `navwatch export`.")
