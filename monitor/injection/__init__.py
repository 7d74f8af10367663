"""Outage and fault injection: into epochs (`watch`, `report`) and into bytes (`replay`, `simulate`)."""

from .option_help import FAULT_HELP, OUTAGE_HELP
lazy from .epochs import EpochInjector, inject_incidents
lazy from .fault import Fault, parse_fault
lazy from .outage import Outage, parse_outage

__all__ = [
    "FAULT_HELP",
    "OUTAGE_HELP",
    "EpochInjector",
    "Fault",
    "Outage",
    "inject_incidents",
    "parse_fault",
    "parse_outage",
]
