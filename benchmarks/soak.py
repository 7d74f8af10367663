"""Thirty simulated days through `watch --json`, with attacks, restarts and a rotating recording.

python -m benchmarks.soak [DAYS]

A yacht's feed goes through a pipe, which counts as a live link, and one line in 500 is corrupt. Every second
day has five attacks and an outage; the other days are nominal. The monitor is restarted with the same
`--state` and `--record`: during every attack in the first third of the days, and twice between days. That
leaves one long run for measuring memory. A simulated day takes seconds, so the recording's pattern changes
each second.
"""

import random
import re
import subprocess
import sys
import tempfile
import threading
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice, pairwise
from math import inf
from pathlib import Path
from typing import IO

import msgspec

from benchmarks.support import NAVWATCH, print_table

DAY_S = 86_400
HOUR_S = 3600
ATTACKS = {2: "jump=2000", 5: "freeze", 8: "circle", 11: "jam", 20: "drag=3"}
"""Keyed by the hour of the simulated day at which each starts."""
ATTACK_DURATION_S = 300
BUDGET_MB = 100
CORRUPT_LINE_FRACTION = 1 / 500
RESTART_OFFSETS_S = (150, 60, 240, 20, 280)
"""From the start of an attack to the restart, for successive days with attacks."""
TIME_TOLERANCE_S = 2
"""A run's `t_s` starts at its first whole epoch, so it may lag the scenario's time by this much."""
MAX_RECOVERY_S = HOUR_S
"""A fix that is not trusted this long after an attack ends counts as a failure."""


def schedule_attacks(day_count: int) -> list[tuple[int, str]]:
    return [
        (day * DAY_S + hour * HOUR_S, kind)
        for day in range(1, day_count, 2)
        for hour, kind in ATTACKS.items()
    ]


def schedule_attack_restarts(day_count: int) -> dict[int, tuple[int, str]]:
    """Return each attack that has a restart, by the time of that restart."""
    return {
        start_s + RESTART_OFFSETS_S[start_s // DAY_S // 2 % len(RESTART_OFFSETS_S)]: (start_s, kind)
        for start_s, kind in schedule_attacks(min(day_count, max(2, day_count // 3)))
    }


def build_simulate_command(directory: Path, day_count: int) -> list[str]:
    boat = subprocess.run([*NAVWATCH, "simulate", "boat", "--show"], capture_output=True, text=True).stdout
    (directory / "boat.toml").write_text(re.sub(r"(?m)^(outages|faults) = .*", "", boat))
    return [
        *NAVWATCH, "simulate", str(directory / "boat.toml"), f"--duration={day_count * DAY_S}",
        *(f"--fault={start_s}+{ATTACK_DURATION_S}:{kind}" for start_s, kind in schedule_attacks(day_count)),
        *(f"--outage={day * DAY_S + 14 * HOUR_S}+120" for day in range(1, day_count, 2)),
    ]  # fmt: skip


def iter_corrupted_seconds(feed: IO[bytes]) -> Iterator[bytes]:
    rng, second = random.Random(0), bytearray()
    for line in feed:
        second += line
        if rng.random() < CORRUPT_LINE_FRACTION:
            second[-1 - rng.randrange(len(line))] = rng.choice(b"\n\xff,")
        if line[3:6] == b"RMC":
            yield bytes(second)
            second.clear()
    yield bytes(second)


def write_chunks(chunks: Iterator[bytes], pipe: IO[bytes]) -> None:
    with pipe:
        pipe.writelines(chunks)


def read_resident_mib(pid: int) -> float:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * 4096 / 2**20


def measure_recorded_mb(directory: Path) -> float:
    try:
        return sum(path.stat().st_size for path in directory.glob("*.nmea")) / 1e6
    except FileNotFoundError:  # the monitor has just deleted it
        return measure_recorded_mb(directory)


def main() -> None:
    day_count = int(sys.argv[1]) if len(sys.argv) > 1 else 30
    end_s = day_count * DAY_S
    restarts_s = {*schedule_attack_restarts(day_count), *(max(1, day_count // n) * DAY_S for n in (10, 5))}
    starts_s = [0, *sorted(t_s for t_s in restarts_s if t_s < end_s)]
    trust_changes: list[tuple[float, bool]] = []
    was_trusted = None
    events: list[tuple[float, str]] = []
    memory_mib: dict[int, list[float]] = defaultdict(list)
    max_recorded_mb = 0.0
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        watch_command = [
            *NAVWATCH, "watch", "-", "--json", f"--state={directory}/state",
            f"--record={directory}/%H%M%S.nmea", f"--record-budget={BUDGET_MB}",
        ]  # fmt: skip
        with subprocess.Popen(build_simulate_command(directory, day_count), stdout=subprocess.PIPE) as boat:
            seconds = iter_corrupted_seconds(boat.stdout)
            for start_s, stop_s in pairwise([*starts_s, end_s + DAY_S]):
                with subprocess.Popen(watch_command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as watch:
                    run_seconds = islice(seconds, stop_s - start_s)
                    threading.Thread(target=write_chunks, args=(run_seconds, watch.stdin)).start()
                    for line_index, line in enumerate(watch.stdout):
                        is_trusted = b'"verdict":"trusted"' in line
                        is_epoch = line.startswith(b'{"type":"epoch"')
                        if is_epoch and is_trusted == was_trusted and line_index % HOUR_S:
                            continue
                        record = msgspec.json.decode(line)
                        t_s = start_s + record.get("t_s", 0)
                        if record["type"] == "event":
                            events.append((t_s, record["event"]))
                        elif is_epoch:
                            if is_trusted != was_trusted:
                                trust_changes.append((t_s, is_trusted))
                                was_trusted = is_trusted
                            memory_mib[int(t_s // DAY_S)].append(read_resident_mib(watch.pid))
                            max_recorded_mb = max(max_recorded_mb, measure_recorded_mb(directory))
                if watch.returncode:
                    sys.exit(f"The run from {start_s} s ended with exit status {watch.returncode}.")
    print_report(day_count, starts_s, events, trust_changes, memory_mib, max_recorded_mb)


def compute_time_to_trust_s(trust_changes: list[tuple[float, bool]], start_s: float) -> float:
    """The time from `start_s` to the first trusted epoch, or infinity if there is none."""
    return next(
        (
            max(t_s - start_s, 0.0)
            for (t_s, is_trusted), (end_s, _) in pairwise([*trust_changes, (inf, False)])
            if is_trusted and end_s > start_s
        ),
        inf,
    )


def report_attack_restarts(day_count: int, trust_changes: list[tuple[float, bool]]) -> int:
    """Return the number of restarts after which a fix that had been flagged was trusted during its attack."""
    restarts, flagged_count, failure_count = schedule_attack_restarts(day_count), 0, 0
    for restart_s, (start_s, kind) in restarts.items():
        was_trusted = [is_trusted for t_s, is_trusted in trust_changes if t_s < restart_s][-1]
        if was_trusted:  # The attack was not yet detected, so only its alarm is checked.
            continue
        flagged_count += 1
        trusted_s = restart_s + compute_time_to_trust_s(trust_changes, restart_s)
        if trusted_s < start_s + ATTACK_DURATION_S - TIME_TOLERANCE_S:
            failure_count += 1
            print(f"Restarted at {restart_s} s during {kind}, it trusted the fix at {trusted_s:.0f} s.")
    print(
        f"{len(restarts)} restarts were during attacks, {flagged_count} with the fix already flagged. "
        f"After {failure_count} of those, the fix was trusted before the attack ended."
    )
    return failure_count


def print_report(day_count, starts_s, events, trust_changes, memory_mib, max_recorded_mb) -> None:
    alarms_s = [t_s for t_s, event in events if event == "alarm_raised"]
    alarms = Counter(int(t_s // DAY_S) for t_s in alarms_s)
    missed = [
        (start_s // DAY_S, kind)
        for start_s, kind in schedule_attacks(day_count)
        if not any(start_s - TIME_TOLERANCE_S <= t_s < start_s + ATTACK_DURATION_S for t_s in alarms_s)
    ]
    recoveries_s = defaultdict(list)
    for start_s, kind in schedule_attacks(day_count):
        recoveries_s[kind].append(compute_time_to_trust_s(trust_changes, start_s + ATTACK_DURATION_S))
    unrecovered_count = sum(t_s > MAX_RECOVERY_S for times_s in recoveries_s.values() for t_s in times_s)
    restart_days = {start_s // DAY_S for start_s in starts_s[1:]}
    rows = [
        [
            f"{day + 1}{' (restarted)' if day in restart_days else ''}",
            f"{max(memory_mib[day]):.1f}",
            str(len(ATTACKS) * (day % 2)),
            ", ".join(kind for attack_day, kind in missed if attack_day == day) or "none",
            str(alarms[day]),
        ]
        for day in range(day_count)
    ]
    print_table(["day", "most MiB", "attacks", "with no alarm", "alarms"], rows)
    print_table(
        ["attack", "seconds from its end to a trusted fix"],
        [[kind, ", ".join(f"{t_s:.0f}" for t_s in times_s)] for kind, times_s in recoveries_s.items()],
    )
    trusted_false_fix_count = report_attack_restarts(day_count, trust_changes)
    attack_count = len(schedule_attacks(day_count))
    false_alarm_count = sum(alarms[day] for day in range(0, day_count, 2))
    output_loss_count = sum(event == "output_lost" for _, event in events)
    print(
        f"{attack_count - len(missed)} of {attack_count} attacks raised an alarm, "
        f"and quiet days raised {false_alarm_count}. "
        f"After {unrecovered_count} attacks the fix was not trusted within {MAX_RECOVERY_S} s. "
        f"The recording took at most {max_recorded_mb:.1f} MB of {BUDGET_MB}, "
        f"and an output was lost {output_loss_count} times."
    )
    sys.exit(
        bool(missed or false_alarm_count or output_loss_count or unrecovered_count or trusted_false_fix_count)
    )


if __name__ == "__main__":
    main()
