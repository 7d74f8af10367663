// The report. report.py embeds its data in the page.
"use strict";

const view = JSON.parse(getElement("data").textContent);
const clock = createClock(view.clock);
const INITIAL_ROW_COUNT = 20;
const MAX_LEAP_S = 20; // a smaller clock step is the receiver's leap second correction
const MIN_RANGE_S = 10;
const getUtc_s = (t_s) => t_s + clock.getOffset_s(t_s);
const SORT_KEYS = {
  time: (row) => getUtc_s(row.start_s),
  length: (row) => -(row.duration_s ?? 0),
  severity: (incident) => -incident.worst_state,
  error: (outage) => -(outage.true_error_m ?? -1),
  ratio: (outage) => -(outage.outside_radius == null ? -1 : outage.true_error_m / outage.radius95_m),
};
const CORRUPTION_LABELS = {
  checksum: "Wrong checksum",
  cut: "Cut short",
  run_together: "Run together",
  malformed: "Fields that make no sense",
  overlong: "Too long, with no line end",
  noise: "Noise",
};
const last_s = view.segments_s.at(-1)[1];
const fullRange_s = [0, Math.max(1, last_s)];
const isRecorded = (injection) =>
  view.segments_s.some(([from_s, to_s]) => injection.start_s <= to_s && from_s < getEnd_s(injection));
let range_s = fullRange_s;
let selectedRow = null;
let printedIncident = null; // set while one incident is being printed

// Rounds down, so that only a fault-free log shows 100%.
const formatPercent = (fraction) => `${Math.floor(10000 * fraction + 1e-6) / 100}%`;
const formatPeriod = ([from_s, to_s]) =>
  `${clock.formatDateAndTime(from_s)} to ${clock.formatDateAndTime(to_s)} ${clock.zone}`;

function drawMetadata({ summary, injections }) {
  document.title = `${view.source} · navwatch report`;
  setText("source", view.source);
  getElement("simulated").hidden = !summary.simulated;
  const { segments_s } = view;
  const clockStepCount = clock.steps_s
    .filter((t_s) => segments_s.some(([from_s, to_s]) => from_s + 0.001 < t_s && t_s <= to_s))
    .filter((t_s) => Math.abs(clock.getOffset_s(t_s) - clock.getOffset_s(t_s - 0.001)) > MAX_LEAP_S).length;
  const latest_s = segments_s.map(([, to_s]) => to_s).reduce((a, b) => (getUtc_s(b) > getUtc_s(a) ? b : a));
  const describeInjection = (injection) => {
    if (!isRecorded(injection)) return `Not cut in, since nothing is recorded then: ${injection.option}`;
    return `Cut in${getEnd_s(injection) > last_s + 1 ? " until the log ends" : ""}: ${injection.option}`;
  };
  const parts = [
    clock.hasTime ? formatPeriod([0, latest_s]) : "No time of day",
    clock.hasTime && !view.clock.dated && "No date",
    `${formatDuration(summary.duration_s)}${segments_s.length > 1 ? ` recorded, in ${segments_s.length} parts` : ""}`,
    clockStepCount > 0 &&
      `The receiver's clock takes ${formatCountWithNoun(clockStepCount, "step")}, which this length leaves out`,
    formatCountWithNoun(summary.epochs, "epoch"),
    `Limit ${formatExactMetres(view.limit_m)}`,
  ];
  const lines = [
    parts.filter(Boolean).join(" · "),
    view.annotations.join(" · "),
    ...injections.map(describeInjection),
  ];
  getElement("metadata").append(
    ...lines.map((line) => createHtml("p", {}, line)),
    ...view.warnings.map((line) => createHtml("p", { class: "caveat" }, line)),
  );
}

function drawTiles({ summary, totals, first_fix_s, trusted_s, incident_count }) {
  const fraction = summary.duration_s
    ? trusted_s / summary.duration_s
    : Number(view.series.columns.state[0] === TRUSTED);
  let start = first_fix_s ? `First fix after ${formatDuration(first_fix_s)}` : "A fix from the start";
  if (first_fix_s == null) start = "The receiver never had a fix";
  const fixCounts = `${formatCount(summary.fixes_rejected)} fixes refused, ${formatCount(summary.fixes_suspect)} in doubt`;
  const lengths = `${formatDuration(summary.outage_s)} in all, longest ${formatDuration(totals.longest_s)}`;
  const tiles = {
    availability: [formatPercent(fraction), `of the time. ${start}`],
    "incident-count": [
      formatCount(incident_count),
      `${formatCountWithNoun(summary.alarms, "alarm")}, ${fixCounts}`,
    ],
    "outage-count": [formatCount(totals.outage_count), totals.outage_count ? lengths : "None"],
    "radius-score": totals.scored_count
      ? [
          `${formatCount(totals.inside_radius_count)} of ${formatCount(totals.scored_count)}`,
          "outages that a returning fix scored",
        ]
      : [UNKNOWN, "No outage was scored"],
  };
  for (const [id, [value, note]] of Object.entries(tiles)) {
    setText(id, value);
    setText(`${id}-note`, note);
  }
  const gdops = `${formatCount(totals.gdop_inside_interval_count)} of ${formatCountWithNoun(totals.gdop_scored_count, "outage")}`;
  if (totals.gdop_scored_count)
    setText("gdop-score", `The true GDOP was in the forecast's 90% band after ${gdops}.`);
}

function drawCorruptLines({ lines, rejected, rejected_by_kind }) {
  setText("corrupt-lines-total", `${formatCount(rejected)} of ${formatCountWithNoun(lines, "line")}`);
  const rows = Object.entries(rejected_by_kind)
    .filter(([, n]) => n)
    .sort((a, b) => b[1] - a[1])
    .map(([kind, n]) =>
      createHtml(
        "tr",
        {},
        createHtml("td", {}, CORRUPTION_LABELS[kind] ?? kind),
        createHtml("td", {}, formatCount(n)),
      ),
    );
  getElement("corrupt-lines").append(
    rows.length
      ? createHtml("table", {}, createHtml("tbody", {}, ...rows))
      : createHtml("p", { class: "empty" }, "No damaged lines"),
  );
}

// Every row is in the DOM, so that all are printed. On screen, those after INITIAL_ROW_COUNT are collapsed.
function initTable(id, columns, totalCount, retentionNote) {
  const [orderSelect, showAllButton, rows] = [getElement(`${id}-order`), getElement(`${id}-more`), view[id]];
  showAllButton.hidden = rows.length <= INITIAL_ROW_COUNT;
  function drawRows() {
    const sorted = rows.toSorted((a, b) => SORT_KEYS[orderSelect.value](a) - SORT_KEYS[orderSelect.value](b));
    getElement(id).replaceChildren(createTable(columns, sorted, `No ${id}`));
    getElement(id)
      .querySelectorAll("tbody tr")
      .forEach((rowElement, i) => {
        rowElement.tabIndex = 0;
        rowElement.classList.toggle("collapsed", i >= INITIAL_ROW_COUNT && !showAllButton.hidden);
        rowElement.setAttribute("aria-current", sorted[i] === selectedRow);
        rowElement.addEventListener("click", () => selectRow(sorted[i], rowElement));
        rowElement.addEventListener(
          "keydown",
          (event) => event.key === "Enter" && selectRow(sorted[i], rowElement),
        );
      });
  }
  orderSelect.parentElement.hidden = rows.length < 2;
  orderSelect.addEventListener("change", drawRows);
  showAllButton.textContent = `Show all ${formatCount(rows.length)}`;
  showAllButton.addEventListener("click", () => {
    showAllButton.hidden = true;
    drawRows();
  });
  getElement(`${id}-note`).append(
    formatOmittedRows(rows, totalCount, retentionNote),
    createHtml(
      "span",
      { class: "screen-only" },
      rows.length ? "Pick a row to see it in the charts and on the track." : "",
    ),
  );
  drawRows();
}

function selectRow(row, rowElement) {
  selectedRow = row;
  document.querySelector('[aria-current="true"]')?.setAttribute("aria-current", false);
  rowElement?.setAttribute("aria-current", true);
  if (!row) return setTimeRange(...fullRange_s);
  setTimeRange(...computeRowRange_s(row));
  getElement("timeline").scrollIntoView();
}

function computeRowRange_s(row) {
  const margin_s = Math.max(30, (row.duration_s ?? 0) / 2, 10 * (view.series.bin_width_s ?? 0));
  return [Math.max(0, row.start_s - margin_s), Math.min(fullRange_s[1], getEnd_s(row) + margin_s)];
}

function renderIncidentFooter(incident) {
  const [logName] = view.log_starts_s.findLast(([, start_s]) => start_s <= incident.start_s) ?? [];
  const printButton = createHtml("button", { type: "button" }, "Print this incident");
  printButton.addEventListener("keydown", (event) => event.stopPropagation());
  printButton.addEventListener("click", (event) => {
    event.stopPropagation();
    setPrintedIncident(incident);
    print();
  });
  return createHtml("div", {}, logName ? createHtml("small", {}, `Starts in ${logName}`) : "", printButton);
}

// Limits the printed page to `incident` and the outages during it. With null, the whole report is printed.
function setPrintedIncident(incident) {
  printedIncident = incident;
  document.documentElement.classList.toggle("one-incident", incident != null);
  setText(
    "printed-incident",
    incident && `Incident ${incident.number} of ${formatCount(view.incident_count)}`,
  );
  const outages = view.outages.filter(
    (row) => incident && row.start_s <= getEnd_s(incident) && incident.start_s <= getEnd_s(row),
  );
  for (const [id, rows] of Object.entries({ incidents: [incident], outages })) {
    const keys = new Set(rows.map((row) => String(row?.number)));
    for (const element of getElement(id).querySelectorAll("tbody tr"))
      element.classList.toggle("printed", keys.has(element.dataset.key));
  }
}

function setTimeRange(from_s, to_s) {
  const length_s = Math.min(fullRange_s[1], Math.max(MIN_RANGE_S, to_s - from_s));
  const start_s = Math.max(0, Math.min(fullRange_s[1] - length_s, (from_s + to_s - length_s) / 2));
  range_s = [start_s, start_s + length_s];
  drawChartsAndTrack();
}

function drawWholeTrack([from_s, to_s], selectedRow) {
  const points = view.track.map(parseTrackPoint);
  const inRange = [...points, ...view.rejected_track.map(parseTrackPoint)].filter(
    ({ t_s }) => t_s >= from_s && t_s <= to_s,
  );
  const incidents = view.incidents
    .filter((row) => row.position_deg && row.start_s <= to_s && getEnd_s(row) >= from_s)
    .sort((a, b) => b.worst_state - a.worst_state);
  const marks = [
    ...points.slice(0, 1).map(({ position_deg }) => ({ position_deg, kind: "accent hollow" })),
    ...points.slice(-1).map(({ position_deg }) => ({ position_deg, kind: "accent" })),
    ...incidents.map((row) => ({
      position_deg: row.position_deg,
      kind: "text",
      optional: true,
      label: row === selectedRow ? "" : row.number,
    })),
    ...(selectedRow?.position_deg
      ? [
          {
            position_deg: selectedRow.position_deg,
            kind: "violet",
            label: selectedRow.titles ? `Incident ${selectedRow.number}` : `Outage ${selectedRow.number}`,
          },
        ]
      : []),
  ];
  const focus_deg = inRange.length > 1 ? inRange.map((point) => point.position_deg) : null;
  drawTrack(getElement("track"), view, { marks, focus_deg });
}

// Printing ignores the zoom on screen.
function drawChartsAndTrack() {
  const printRange_s = printedIncident ? computeRowRange_s(printedIncident) : fullRange_s;
  const [shown_s, row] = isPrinting() ? [printRange_s, printedIncident] : [range_s, selectedRow];
  const selection_s = row && [row.start_s, getEnd_s(row)];
  for (const draw of charts) draw({ ...view.series, clock, range_s: shown_s, selection_s });
  setText("range", `${formatPeriod(shown_s)}. ${formatBinNote(view.series)}`);
  drawWholeTrack(shown_s, row);
}

const explainMissingSatellites = () =>
  view.series.columns.used.some((count) => count > 0)
    ? "This log counts its satellites, but gives no direction or signal strength for them."
    : "This log lists no satellites.";

// Returns the reason that there is no signal data, or "" if there is some.
function explainMissingSignals({ max_in_view_count, max_tracked_count }) {
  if (max_in_view_count == null) return explainMissingSatellites();
  if (max_tracked_count) return "";
  if (view.series.columns.state.includes(TRUSTED)) return "This log gives no signal strengths.";
  return `The receiver heard no satellite${max_in_view_count ? `, though it listed ${max_in_view_count}` : ""}. Check the antenna.`;
}

function explainMissingDop() {
  if (view.first_fix_s == null) return "The receiver never had a fix, so it used no satellites.";
  if (view.sky.max_in_view_count == null) return explainMissingSatellites();
  return "This log does not name four used satellites with their directions.";
}

function createCharts() {
  const drawFunctions = [
    [
      "radius-chart",
      createRadiusChart,
      ["radius95_m"],
      view.first_fix_s == null ? "The receiver never had a fix." : "The error could never be bounded.",
    ],
    ["signal-chart", createSignalChart, ["mean_cn0_dbhz"], explainMissingSignals(view.sky)],
    ["satellite-chart", createSatelliteChart, ["tracked", "used"], "This log has no satellite counts."],
    ["gdop-chart", createGdopChart, ["gdop", "forecast"], explainMissingDop()],
    ["dop-chart", createPositionDopChart, ["pdop", "reported_hdop"], explainMissingDop()],
  ].flatMap(([id, createChart, columns, emptyText]) => {
    const hasData = columns.some((name) => hasValues(view.series.columns[name]));
    if (!hasData) getElement(id).append(createHtml("p", { class: "note" }, emptyText));
    return hasData ? [createChart(getElement(id), setTimeRange, view.limit_m)] : [];
  });
  getElement("level-charts").parentElement.hidden = !view.series.levels.length;
  const hasState = (state) =>
    view.series.columns.state.includes(state) || (state === TRUSTED && view.trusted_s);
  const states = STATES.filter((_, state) =>
    state === UNRECORDED ? view.segments_s.length > 1 : hasState(state),
  );
  getElement("state-legend").append(
    ...states.map(({ colour, label }) => createHtml("span", { class: `key square ${colour}` }, label)),
  );
  return [
    createStateStrip(getElement("state-chart"), setTimeRange),
    createRatioCharts(getElement("ratio-charts"), setTimeRange),
    createLevelCharts(getElement("level-charts"), setTimeRange),
    ...drawFunctions,
  ];
}

function drawSky({ sky }) {
  if (!sky.cells.length) {
    const explanation =
      explainMissingSignals(sky) ||
      `The receiver heard up to ${formatCountWithNoun(sky.max_tracked_count, "satellite")}, but gave no direction for any while the signals were normal.`;
    return getElement("sky").append(createHtml("p", { class: "empty" }, explanation));
  }
  setText("sky-cell", "Point at a cell, or touch it, for its values.");
  drawSkySurvey(getElement("sky"), getElement("sky-legend"), sky, (text) => setText("sky-cell", text));
}

async function saveGpx() {
  const compressed = new Blob([Uint8Array.from(atob(view.gpx_gzip), (character) => character.charCodeAt(0))]);
  const text = await new Response(compressed.stream().pipeThrough(new DecompressionStream("gzip"))).text();
  const href = URL.createObjectURL(new Blob([text], { type: "application/gpx+xml" }));
  createHtml("a", {
    href,
    download: `${`track ${clock.formatDate(0)}`.trim().replace(" ", "-")}.gpx`,
  }).click();
}

// Each button shifts the two ends of the range by these fractions of its length.
const RANGE_SHIFTS = {
  earlier: [-0.5, -0.5],
  later: [0.5, 0.5],
  "zoom-in": [0.25, -0.25],
  "zoom-out": [-0.5, 0.5],
};
for (const [id, fractions] of Object.entries(RANGE_SHIFTS)) {
  const getShiftedRange_s = () => range_s.map((t_s, end) => t_s + fractions[end] * (range_s[1] - range_s[0]));
  getElement(id).addEventListener("click", () => setTimeRange(...getShiftedRange_s()));
}
getElement("reset").addEventListener("click", () => selectRow(null));
getElement("print").addEventListener("click", () => {
  setPrintedIncident(null);
  print();
});
addEventListener("afterprint", () => setPrintedIncident(null));
getElement("gpx").addEventListener("click", saveGpx);
getElement("gpx").hidden = !view.track.length;

const charts = createCharts();
drawMetadata(view);
drawTiles(view);
initTable(
  "incidents",
  buildIncidentColumns(clock, view.injections, renderIncidentFooter),
  view.incident_count,
  "the most severe and the longest",
);
initTable(
  "outages",
  buildOutageColumns(clock, view.injections),
  view.totals.outage_count,
  "those outside the radius and the longest",
);
drawSky(view);
drawCorruptLines(view.summary);
initTheme(drawChartsAndTrack);
