"""The live terminal view. It redraws in its own thread, so it never blocks the monitor."""

import sys
import threading
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from io import FileIO, TextIOWrapper
from math import cos, radians, sin

from msgspec import UNSET
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from navwatch.models.sky import format_satellite_name

from ..epoch import Epoch
from ..records import AlarmEvent, Drift, EpochRecord, Event, Record, Summary
from . import formatting
from .console import escape_unprintable
from .formatting import format_distance, format_duration, format_optional

_MAX_EVENT_COUNT = 5
_SKY_ROWS, _SKY_COLUMNS = 13, 29
_BAR_CELLS = 30
_COMPASS_LABELS = {0: "N", 90: "E", 180: "S", 270: "W"}
_LEVEL_STYLES: dict[formatting.Level, str] = {
    "good": "bold black on green",
    "waiting": "bold reverse",
    "caution": "bold black on yellow",
    "warning": "bold black on dark_orange",
    "danger": "bold white on red",
}
_BASIS_LABELS = {"lssvm": "LSSVM", "physics": "error model", "coast": "coasting"}
_CLOSE_TIMEOUT_S = 1.5


class TerminalView:
    def __init__(self, source: str, simulated: bool, limit_m: float, accept_key: str | None = None) -> None:
        self._title = Text(
            f"navwatch  {escape_unprintable(source)}" + ("  SIMULATED" if simulated else ""), "bold"
        )
        self._limit_m, self._accept_key = limit_m, accept_key
        self._latest: tuple[EpochRecord, Epoch] | None = None
        self._events: tuple[Event, ...] = ()
        self._summary: Summary | None = None
        # A separate file object, so that a suspended terminal holds no lock that interpreter exit needs.
        terminal = TextIOWrapper(FileIO(1, "w", closefd=False), sys.stdout.encoding, "replace")
        self._console = Console(file=terminal if sys.platform != "win32" else None)
        self._live = Live(console=self._console, get_renderable=self.render_panel, refresh_per_second=2)
        self._live.start()

    def write(self, records: Sequence[Record], epochs: Sequence[Epoch]) -> None:
        events = deque(self._events, maxlen=_MAX_EVENT_COUNT)
        for record in records:
            if isinstance(record, EpochRecord):
                self._latest = record, epochs[-1]
            elif isinstance(record, Summary):
                self._summary = record
            else:
                events.append(record)
        self._events = tuple(events)

    def close(self) -> None:
        closing_thread = threading.Thread(target=self._draw_final_frame, daemon=True)
        closing_thread.start()
        closing_thread.join(_CLOSE_TIMEOUT_S)

    def _draw_final_frame(self) -> None:
        with suppress(OSError):  # the terminal has hung up
            self._live.stop()
            if self._summary:
                self._console.print(Text(formatting.format_summary(self._summary)), soft_wrap=True)

    def render_panel(self) -> RenderableType:
        renderables: list[RenderableType] = ["Waiting for the receiver's first message."]
        if latest := self._latest:
            record, epoch = latest
            headline = formatting.build_headline(record, epoch.is_silent)
            body = Table.grid(padding=(0, 2), expand=True)
            body.add_column(ratio=1)
            body.add_column(width=_SKY_COLUMNS)
            body.add_row(self._render_readings(record), _render_sky(epoch))
            renderables = [
                Text.assemble(
                    (f" {headline.title.upper()} ", _LEVEL_STYLES[headline.level]), " ", headline.detail
                ),
                body,
            ]
            if self._accept_key and record.trust.verdict in ("suspect", "rejected"):
                renderables.append(
                    Text(f"If you know that the fix is right, press {self._accept_key} to accept it.", "bold")
                )
        events = self._events
        for event in events:
            style = "bold red" if isinstance(event, AlarmEvent) and event.event == "alarm_raised" else ""
            renderables.append(
                Text(
                    f"{event.t_s:7.0f} s  {formatting.format_event(event)}",
                    style,
                    no_wrap=event is not events[-1],
                    overflow="ellipsis",
                )
            )
        return Panel(Group(*renderables), title=self._title, title_align="left", border_style="dim")

    def _render_readings(self, record: EpochRecord) -> RenderableType:
        satellites, dop, forecast, trust = record.satellites, record.dop, record.gdop_forecast, record.trust
        table = Table.grid(padding=(0, 2))
        table.add_column(style="dim", no_wrap=True)
        table.add_row("", "")
        table.add_row("position", formatting.format_position(trust.lat_deg, trust.lon_deg))
        if trust.lat_deg is not None:
            table.add_row("95% radius", formatting.format_radius(trust))
        if trust.verdict == "rejected":
            table.add_row("refused", Text(formatting.format_position(record.lat_deg, record.lon_deg), "red"))
        if record.drift and formatting.has_independent_position(trust):
            table.add_row("outage", format_duration(record.drift.elapsed_s))
        elif record.drift:
            self._add_drift_rows(table, record.drift)
        elif trust.verdict != "none":
            table.add_row("reserve", f"{formatting.format_reserve(trust)} if GNSS went now")
        if trust.board_verdict is not UNSET:
            style = "" if trust.board_verdict == trust.verdict else "bold yellow"
            table.add_row("board verdict", Text(formatting.format_board_verdict(trust), style))
        if trust.test_ratios:
            table.add_row("test ratios", formatting.format_test_ratios(trust.test_ratios))
        table.add_row(
            "time", f"{record.utc[:19].replace('T', ' ') + ' UTC' if record.utc else '-'}  {record.t_s:.0f} s"
        )
        table.add_row(
            "sky",
            f"{format_optional(satellites.used, 'd')} used, "
            f"{format_optional(satellites.tracked, 'd')} tracked, "
            f"{format_optional(satellites.in_view, 'd')} in view",
        )
        if dop:
            dop_components = f"P {dop.pdop:.1f} H {dop.hdop:.1f} V {dop.vdop:.1f} T {dop.tdop:.1f}"
            table.add_row("GDOP", f"{'≤ ' if dop.upper_bound else ''}{dop.gdop:.2f}  {dop_components}")
        if forecast:
            table.add_row(
                "forecast", f"GDOP {forecast.value:.2f} ({forecast.low:.2f} to {forecast.high:.2f})"
            )
        table.add_row(
            "learning",
            f"{record.model_updates:,} updates" + ("" if trust.verdict == "trusted" else ", paused"),
        )
        return table

    def _add_drift_rows(self, table: Table, drift: Drift) -> None:
        style = "bold red" if drift.seconds_to_limit == 0 else "bold yellow"
        limit_fraction = 1.0 if drift.radius95_m is None else min(1.0, drift.radius95_m / self._limit_m)
        filled_cell_count = round(limit_fraction * _BAR_CELLS)
        table.add_row(
            "outage", f"{format_duration(drift.elapsed_s)}, motion: {drift.motion.replace('_', ' ')}"
        )
        radius = formatting.format_ins_radius(drift) or format_distance(drift.radius95_m)
        table.add_row(
            "drift", f"{radius} ({_BASIS_LABELS[drift.basis]}); limit {format_distance(self._limit_m)}"
        )
        table.add_row(
            "",
            Text.assemble(("█" * filled_cell_count, style), ("░" * (_BAR_CELLS - filled_cell_count), "dim")),
        )
        table.add_row("", Text(formatting.format_time_to_limit(drift), style))
        if drift.board_radius95_m is not None:
            host_m = drift.lssvm_radius95_m or drift.radius95_m
            table.add_row(
                "board", f"{format_distance(drift.board_radius95_m)}, host {format_distance(host_m)}"
            )


def _render_sky(epoch: Epoch) -> Text:
    """Polar plot: north up, zenith at the centre. Used satellites are green, and untracked ones dim."""
    cells = [[(" ", "")] * _SKY_COLUMNS for _ in range(_SKY_ROWS)]

    def project_to_cell(az_deg: float, el_deg: float) -> tuple[int, int]:
        radial_fraction = 1 - max(el_deg, 0) / 90
        row = round((_SKY_ROWS - 1) / 2 * (1 - radial_fraction * cos(radians(az_deg))))
        return row, round((_SKY_COLUMNS - 3) / 2 * (1 + radial_fraction * sin(radians(az_deg))))

    for az_deg, symbol in [*((az_deg, "·") for az_deg in range(0, 360, 10)), *_COMPASS_LABELS.items()]:
        row, column = project_to_cell(az_deg, 0)
        cells[row][column + 1] = symbol, "dim"
    label_cells: list[tuple[int, int]] = []
    for sat in sorted(epoch.sky.directions_deg, key=lambda sat: (sat not in epoch.tracked, sat)):
        row, column = project_to_cell(*epoch.sky.directions_deg[sat])
        for candidate_row in (row, row + 1, row - 1):  # omit the label if all three rows are occupied
            if 0 <= candidate_row < _SKY_ROWS and all(
                candidate_row != r or abs(column - c) > 3 for r, c in label_cells
            ):
                style = "bold green" if sat in epoch.used else "" if sat in epoch.tracked else "dim"
                cells[candidate_row][column : column + 3] = [
                    (letter, style) for letter in format_satellite_name(sat)
                ]
                label_cells.append((candidate_row, column))
                break
    return Text("\n").join(Text.assemble(*row) for row in cells)
