import pickle

import pytest

from navwatch.models import modelfile
from navwatch.monitor.engine.estimation.dead_reckoning import DeadReckoner
from navwatch.monitor.epoch import Epoch
from navwatch.monitor.store.gdop import load_forecaster
from tests.inertial_trials import make_estimator
from tests.trajectories import make_coasting_estimator, simulate_legs


def make_reckoner(fixes, ins=None, state=None):
    reckoner = DeadReckoner(load_forecaster(), make_coasting_estimator(), ins)
    if state is not None:
        reckoner.coasting.restore_state(modelfile.unpack_model(modelfile.pack_model("state", state))[1])
    for fix in fixes:
        reckoner.process_fix(fix)
    return reckoner


@pytest.mark.parametrize(
    ("legs", "expected_mps"),
    [
        ([(3000, 0, 0)], 0),
        ([(40, 0, 12)], 0),
        ([(80, 0, 12)], 12),
        ([(900, 0, 0), *[(20, 0, 4), (20, 0, 0)] * 4], 4),
    ],
    ids=["at rest", "40 s under way", "80 s under way", "intermittent motion"],
)
def test_max_speed_is_zero_until_60_s_under_way(legs, expected_mps):
    assert make_reckoner(simulate_legs(legs)).max_speed_mps == pytest.approx(expected_mps, rel=0.05)


def test_state_restores_max_speed_for_checks_and_ins():
    state = make_reckoner(simulate_legs([(200, 0, 40)])).coasting.export_state()
    parked = simulate_legs([(200, 0, 0)])
    restored, fresh = (make_reckoner(parked, make_estimator("tactical"), saved) for saved in (state, None))
    assert restored.max_speed_mps == pytest.approx(40, rel=0.05)
    restored_m, fresh_m = (
        reckoner.compute_estimate(Epoch(230.0)).drift.added_radius95_m for reckoner in (restored, fresh)
    )
    assert restored_m > 2 * fresh_m


def test_rollback_discards_max_speed_of_later_fixes():
    reckoner = make_reckoner(simulate_legs([(200, 0, 3), (100, 0, 30)]))
    assert reckoner.max_speed_mps > 29
    reckoner.roll_back_to(200.0)
    assert reckoner.max_speed_mps == pytest.approx(3, rel=0.05)


def test_coasting_checkpoint_shares_no_mutated_object():
    fixes = simulate_legs([(300, 0, 3), (300, 90, 2)], compass_deg=5)
    reckoner = make_reckoner(fixes[:300])
    checkpoint = reckoner.coasting.copy()
    snapshot = pickle.dumps(checkpoint)
    for fix in fixes[300:]:
        reckoner.process_fix(fix)
    assert pickle.dumps(checkpoint) == snapshot


def test_ins_copy_continues_outage_independently():
    fixes = simulate_legs([(220, 0, 30), (40, 90, 20)], compass_deg=5)
    original = make_reckoner(fixes[:200], make_estimator("tactical")).ins
    outage = [fix.copy_without_fix() for fix in fixes[200:]]
    for epoch in outage[:30]:
        original.predict_drift(epoch)
    clone = original.copy()
    expected = [original.predict_drift(epoch) for epoch in outage[30:]]
    assert [clone.predict_drift(epoch) for epoch in outage[30:]] == expected
