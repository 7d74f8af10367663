"""`Value` gives a native class the behaviour of a dataclass, in both the compiled and the plain build."""

import pickle
from copy import deepcopy, replace

import pytest

from navwatch.models.sky import Sky
from navwatch.monitor.decode.reports import DateReport, FixReport
from navwatch.monitor.epoch import (
    Epoch,
    InertialVelocity,
    Motion,
    NetworkPosition,
    ReceiverDop,
    ReceiverStatus,
)
from navwatch.monitor.value import get_fields


def test_equality_compares_type_and_nested_fields():
    assert Epoch(1.0, motion=Motion(90.0)) == Epoch(1.0, motion=Motion(heading_deg=90.0))
    assert Epoch(1.0, motion=Motion(90.0)) != Epoch(1.0, motion=Motion(91.0))
    assert DateReport(day=1, tod_ms=0) != DateReport(day=1, tod_ms=1)
    assert Motion() != ReceiverStatus()


def test_repr_names_every_field():
    expected = (
        "ReceiverStatus(spoofing=None, jamming=True, unsafe=None, no_solution=None, noise_level=3.0, "
        "rf_levels=None)"
    )
    assert repr(ReceiverStatus(jamming=True, noise_level=3.0)) == expected


@pytest.mark.parametrize("copy_value", [deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_deep_copy_shares_no_mutable_field(copy_value):
    original = Epoch(1.0, sky=Sky(frozenset({1001}), {1001: (10.0, 20.0)}), motion=Motion(90.0))
    copied = copy_value(original)
    assert copied.sky.directions_deg == original.sky.directions_deg
    assert replace(copied, sky=original.sky) == original
    assert copied.motion is not original.motion


def test_replace_returns_a_shallow_copy():
    original = Epoch(1.0, 2.0, fix="gnss", motion=Motion(90.0))
    changed = replace(original, t_s=5.0)
    assert (original.t_s, changed.t_s, changed.tod_s, changed.fix) == (1.0, 5.0, 2.0, "gnss")
    assert changed.motion is original.motion


def test_replace_copies_every_field_of_an_epoch():
    values = get_fields(Epoch(0.0))
    values = {
        name: float(index) if value is None else value for index, (name, value) in enumerate(values.items())
    }
    values |= dict.fromkeys(("is_silent", "after_gap", "after_clock_step", "is_2d"), True)
    values |= {
        "utc": "noon", "fix": "gnss", "receiver_dop": ReceiverDop(1.0, 2.0, 3.0), "used_count": 1,
        "sky": Sky(frozenset(), {}), "tracked": frozenset({1}), "used": frozenset({2}), "motion": Motion(),
        "get_cn0_dbhz": {}.copy, "parse_signals": {}.copy, "late_s": 0.5, "period_s": 0.1, "t_s": 9.0,
        "status": ReceiverStatus(), "secondary": Epoch(1.0), "receiver": "b",
        "network_position": NetworkPosition(1.0, 2.0, 3.0), "inertial": InertialVelocity(0j, 0j, 0.0, True),
    }  # fmt: skip
    assert all(value != getattr(Epoch(0.0), name) for name, value in values.items())
    assert get_fields(replace(Epoch(**values))) == values


def test_replace_rejects_an_unknown_field():
    with pytest.raises(TypeError, match="keyword argument"):
        replace(Epoch(0.0), heading=1.0)


def test_fill_from_covers_every_field_of_a_fix_report():
    known = {name: index for index, name in enumerate(get_fields(FixReport(fix="none")))}
    known |= {"fix": "gnss", "receiver": "", "is_2d": True}
    full, empty = FixReport(**known), FixReport(fix="none")
    assert get_fields(empty.fill_from(full, "gnss")) == get_fields(full.fill_from(empty, "gnss")) == known
