"""Sends a run's log to its device, and checks the output."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import chain, islice

from ..injection import Fault, Outage
from ..injection.burst import Burst
from ..links.recording import LogFile
from ..replay.playback import Playback, generate_log_bursts
from ..replay.sender import pace_bursts
from .check_result import CheckResult, build_participation_failure
from .checks import RunChecker
from .device import DeviceConnection, NotTestedError
from .ground_truth import GroundTruth
from .planning import Run


def execute_run(run: Run, report_progress: Callable[[float], None]) -> list[CheckResult]:
    """`report_progress` receives the fraction of the log that has been sent."""
    ground_truth = GroundTruth(run.speed)
    try:
        with ExitStack() as resources:
            device = DeviceConnection(run.device, run.working_directory, resources)
            device.wait_until_ready()
            _send_log(run, device, ground_truth, report_progress)
            device.drain_output()
    except NotTestedError as error:
        t_s = ground_truth.times_s[-1] if ground_truth.times_s else 0.0
        detail = f"{error} The log had reached {t_s:g} s of {run.log.duration_s:g} s."
        return [build_participation_failure(detail, t_s)]
    if reports := ground_truth.build_reports(device.output.received_epochs):
        checker = RunChecker(
            run.expectations, run.incidents, ground_truth.times_s, ground_truth.fix_times_s, reports
        )
        return list(checker.run_checks())
    if size_bytes := device.output.size_bytes:
        return [
            build_participation_failure(f"The device's {size_bytes:,} bytes contained no position report.")
        ]
    return [build_participation_failure("The device sent no output.")]


def _generate_bursts(run: Run) -> Iterator[Burst]:
    playback = Playback(
        [incident for incident, _ in run.incidents if isinstance(incident, Outage)],
        [incident for incident, _ in run.incidents if isinstance(incident, Fault)],
        strip_stamps=True,
        protocol=run.device.protocol,
        start_unix_s=time.time() if run.now else run.start_unix_s,
    )
    return generate_log_bursts(lambda: LogFile(run.log.path), playback, log_warnings=False)


def _send_log(
    run: Run, device: DeviceConnection, ground_truth: GroundTruth, report_progress: Callable[[float], None]
) -> None:
    """Pacing starts once the device has read the first burst, however slow its startup."""
    bursts, latest_epoch = _generate_bursts(run), None
    for index, burst in enumerate(chain(islice(bursts, 1), pace_bursts(bursts, run.speed))):
        if burst.true_epoch and burst.true_epoch is not latest_epoch:
            latest_epoch = burst.true_epoch
            ground_truth.record_epoch(latest_epoch, burst.change, time.monotonic())
            report_progress(latest_epoch.t_s / (run.log.duration_s or 1))
        device.write(burst.data)
        if not index:
            device.wait_until_input_read()
