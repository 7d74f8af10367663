"""A log is monitored in small batches, whatever the length of its epochs."""

from navwatch.config.settings import Settings
from navwatch.monitor.run.inputs import BATCH_EPOCH_COUNT
from navwatch.monitor.run.session import Session
from tests.feeds import NOON_S, build_rmc, compute_records


def test_short_epochs_are_split_into_batches_with_same_records(tmp_path):
    log = b"".join(build_rmc(NOON_S + n) for n in range(3000))
    (tmp_path / "log").write_bytes(log)
    with Session(Settings(source=str(tmp_path / "log"))) as session:
        first, *later = session.iter_batches()
    assert len(first.epochs) > 10 * BATCH_EPOCH_COUNT  # No epoch length is known for the first chunk.
    assert max(len(batch.epochs) for batch in later) <= BATCH_EPOCH_COUNT + 1
    assert [record for batch in (first, *later) for record in batch.records] == list(compute_records(log))
