// The tables of incidents and of outages. Rows are `Incident` of incidents.py and `OutageRow` of outages.py.
// A column is [heading, function from a row to its cell].
"use strict";

const CAUSE_LABELS = {
  no_fix: "No fix",
  dead_reckoning: "Dead reckoning",
  silence: "No data",
  rejected: "Fix refused",
};

const EARLIEST_EVIDENCE_COUNT = 8; // as in incidents.py

const createTag = (colour, text) => createHtml("span", { class: `tag ${colour}` }, text);
const createNoWrap = (text) => createHtml("span", { class: "nowrap" }, text);
const createNotedCell = (content, note) =>
  createHtml("div", {}, content, note ? createHtml("small", {}, note) : "");
const getEnd_s = (row) => row.start_s + (row.duration_s ?? 0);

// `injections` are the intervals of --outage and --fault. A row that starts earlier is only partly injected.
function createInjectionTag(row, injections) {
  const overlapping = injections.filter(
    (injection) => injection.start_s <= getEnd_s(row) && row.start_s <= getEnd_s(injection),
  );
  if (!overlapping.length) return "";
  return createTag(
    "violet",
    overlapping.some((injection) => injection.start_s <= row.start_s) ? "Cut in" : "Partly cut in",
  );
}

function describeEnd({ ended, lasts_to_log_end }) {
  if (ended) return "";
  return lasts_to_log_end ? "to the end of the log" : "not ended";
}

// Omits the date if it is that of `row`'s start.
const formatRowTime = (clock, row, t_s) =>
  clock.formatDate(t_s) === clock.formatDate(row.start_s)
    ? clock.formatTime(t_s)
    : clock.formatDateAndTime(t_s);

const formatTimeHeading = (clock, heading) => (clock.hasTime ? `${heading}, UTC` : heading);

const renderDateAndTime = (clock, t_s) =>
  createHtml("div", {}, createNoWrap(clock.formatDate(t_s)), " ", createNoWrap(clock.formatTime(t_s)));

function buildCommonColumns(clock, injections) {
  return [
    [
      "No.",
      (row) => createHtml("div", {}, `${formatCount(row.number)} `, createInjectionTag(row, injections)),
    ],
    [formatTimeHeading(clock, "Start"), (row) => renderDateAndTime(clock, row.start_s)],
    ["Lasted", (row) => createNotedCell(createNoWrap(formatDuration(row.duration_s ?? 0)), describeEnd(row))],
  ];
}

// `renderFooter(row)` returns a node to show under the titles.
function buildIncidentColumns(clock, injections = [], renderFooter = () => "") {
  const renderTitles = (row) =>
    createHtml(
      "div",
      { class: "titles" },
      ...row.titles.map((title) => createTag(STATES[row.worst_state].colour, title)),
      row.cleared_by ? createHtml("small", {}, `Cleared by ${row.cleared_by}`) : "",
      renderFooter(row),
    );
  function renderEvidence(row) {
    const entries = row.evidence.map(([t_s, text, repeatCount, last_s]) => [
      formatRowTime(clock, row, t_s),
      repeatCount
        ? `${text} (${repeatCount + 1}\u00a0times, last at ${formatRowTime(clock, row, last_s)})`
        : text,
    ]);
    if (row.omitted_event_count) {
      const text = `Left out here: ${formatCountWithNoun(row.omitted_event_count, "event")}. “navwatch watch --events” lists every one.`;
      entries.splice(EARLIEST_EVIDENCE_COUNT, 0, ["…", text]);
    }
    if (row.suspect_position_deg)
      entries.push(["", `The first fix in doubt was at ${formatPosition(row.suspect_position_deg)}.`]);
    if (row.rejected_position_deg) {
      entries.push([
        "",
        `The false fix was up to ${formatMetres(row.rejected_offset_m)} off, at ${formatPosition(row.rejected_position_deg)}.`,
      ]);
    }
    const lines = entries.flatMap(([time, text]) => [createHtml("dt", {}, time), createHtml("dd", {}, text)]);
    return createHtml("dl", { class: "evidence" }, ...lines);
  }
  const renderPosition = (row) =>
    row.position_deg
      ? createNotedCell(formatPosition(row.position_deg), `at ${formatRowTime(clock, row, row.position_s)}`)
      : "None";
  const [numberColumn, startColumn, durationColumn] = buildCommonColumns(clock, injections);
  return [
    numberColumn,
    startColumn,
    [
      formatTimeHeading(clock, "End"),
      (row) => (row.ended ? renderDateAndTime(clock, getEnd_s(row)) : UNKNOWN),
    ],
    durationColumn,
    ["Last trusted position", renderPosition],
    ["What", renderTitles],
    ["Evidence", renderEvidence],
  ];
}

function buildOutageColumns(clock, injections = []) {
  // Renders the scored prediction, and also navwatch's own position where that is another.
  const renderEachBound = (renderBound) => (row) => {
    const labelBound = (label, bound) =>
      createHtml("div", { class: "bound" }, createHtml("small", {}, label), renderBound(bound, row));
    if (!row.own_position && !row.is_ins_radius) return renderBound(row, row);
    const scored = labelBound(row.is_ins_radius ? "Inertial unit" : "Dead reckoning", row);
    return createHtml(
      "div",
      {},
      row.own_position ? labelBound("Our position", row.own_position) : "",
      scored,
    );
  };
  function renderLimitPassed({ limit_passed_s, limit_passed_in_gap }, { start_s }) {
    if (limit_passed_s == null) return "No";
    const by = limit_passed_in_gap ? "by " : "";
    const elapsed = createNoWrap(formatDuration(Math.max(0, limit_passed_s - start_s)));
    const after = createHtml("span", {}, by ? "within " : "after ", elapsed);
    return createNotedCell(`${by}${clock.formatTime(limit_passed_s)}`, after);
  }
  const renderRadius = ({ radius95_m }) =>
    radius95_m == null ? "Cannot be bounded" : createNoWrap(formatMetres(radius95_m));
  function renderResult({ outside_radius, unscored_reason = "it has not ended" }) {
    if (outside_radius == null) return createNotedCell(createTag("faint", "Not scored"), unscored_reason);
    return outside_radius ? createTag("danger", "Outside") : createTag("good", "Inside");
  }
  function renderForecast({ gdop_forecast }) {
    if (!gdop_forecast) return UNKNOWN;
    const [value, low, high] = gdop_forecast.map((dop) => formatFixed(dop, 2));
    return createNotedCell(value, createNoWrap(`${low}–${high}`));
  }
  return [
    ...buildCommonColumns(clock, injections),
    ["Place", ({ position_deg }) => (position_deg ? formatPosition(position_deg) : "No position")],
    ["Cause", (row) => CAUSE_LABELS[row.cause]],
    ["Limit passed", renderEachBound(renderLimitPassed)],
    ["95% radius", renderEachBound(renderRadius)],
    ["True error", (row) => createNoWrap(formatMetres(row.true_error_m))],
    ["Result", renderResult],
    ["GDOP forecast", renderForecast],
    ["True GDOP", (row) => formatFixed(row.true_gdop, 2)],
  ];
}

function createTable(columns, rows, emptyText) {
  if (!rows.length) return createHtml("p", { class: "empty" }, emptyText);
  const rowElements = rows.map((row) =>
    createHtml(
      "tr",
      { "data-key": row.number },
      ...columns.map(([heading, renderCell]) => createHtml("td", { "data-label": heading }, renderCell(row))),
    ),
  );
  const headings = columns.map(([heading]) => createHtml("th", {}, heading));
  const head = createHtml("thead", {}, createHtml("tr", {}, ...headings));
  return createHtml("table", {}, head, createHtml("tbody", {}, ...rowElements));
}

// `retained` says which rows are kept.
const formatOmittedRows = (rows, totalCount, retained) =>
  totalCount > rows.length
    ? `Listed: ${formatCount(rows.length)} of ${formatCount(totalCount)}, ${retained}. `
    : "";
