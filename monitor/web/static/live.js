// The live page: polls status.json twice a second, and shows a prominent warning when its data is stale.
// history.json, for the charts and tables, is polled as often as the link allows.
"use strict";

const RESPONSE_TIMEOUT_S = 3.5;
const STALE_ALARM_DELAY_S = 10; // a shorter network interruption does not sound the alarm
const HISTORY_TIMEOUT_S = 30;
const MIN_HISTORY_PAUSE_S = 0.4;
const MAX_HISTORY_PAUSE_S = 5;
const HISTORY_PAUSE_RATIO = 3; // of the pause to the last transfer, so that the history uses a quarter of a slow link
const MIN_CHART_WINDOW_S = 60;
const POSITION_SOURCE_LABELS = {
  fix: "The receiver's fix",
  unit: "From the inertial unit",
  coast: "By dead reckoning",
  second_receiver: "From the second receiver",
  reference: "The antenna's reference position",
};

// Uses both clocks: performance.now() pauses while a phone sleeps, and Date.now() can be set back.
function startTimer() {
  const [wall_ms, monotonic_ms] = [Date.now(), performance.now()];
  return () => Math.max(Date.now() - wall_ms, performance.now() - monotonic_ms) / 1000;
}

let liveStatus = null;
let liveHistory = null;
let getResponseAge_s = startTimer();
let isStatusPending = false;
let isHistoryDue = () => true;
let stale = null; // while the page is stale: {id, getElapsed_s}
let drawnHistoryJson = null;
let charts = null;
let isTrackZoomedIn = null; // null: zoom in during dead reckoning unless there is a rejected fix
const setActiveAlarms = initAlarm(getElement("sound"), getElement("silence"), getElement("sound-off"));
const setDoubtedFix = initAcceptDialog();

const getPosition = (fix) => (fix?.lat_deg == null ? null : [fix.lat_deg, fix.lon_deg]);
const getRejectedPosition = (record) => (record?.trust.verdict === "rejected" ? getPosition(record) : null);

// Returns a replacement headline if the feed has ended or the last response is stale, or else null.
function getOutdatedHeadline() {
  if (liveStatus?.ended) {
    const detail = `Nothing here is current. It ended with: ${liveStatus.headline.title.toLowerCase()}.`;
    return { state: "ended", level: "waiting", title: "The feed has ended", detail };
  }
  const responseAge_s = getResponseAge_s();
  const buildStaleHeadline = (title, detail) => ({ state: "stale", level: "danger", title, detail });
  if (responseAge_s > RESPONSE_TIMEOUT_S) {
    const detail = `Nothing here is current. It has stopped, or the network has been down for ${formatDuration(Math.floor(responseAge_s))}.`;
    return buildStaleHeadline("No answer from navwatch", detail);
  }
  if (liveStatus?.age_s != null && liveStatus.age_s + responseAge_s > liveStatus.stale_timeout_s) {
    const detail = `navwatch has made no new record for ${formatDuration(Math.floor(liveStatus.age_s + responseAge_s))}.`;
    return buildStaleHeadline("Nothing here is current", detail);
  }
  return null;
}

// Each reading is [value, note].
function formatPositionReading({ record, ins_radius }) {
  const { trust } = record;
  const source =
    trust.verdict === "suspect"
      ? `${POSITION_SOURCE_LABELS[trust.position_from]}, in doubt`
      : POSITION_SOURCE_LABELS[trust.position_from];
  return [formatPosition(getPosition(trust)), ins_radius ? `${source}; ${ins_radius}` : source];
}

function formatRadiusReading({ record: { trust }, limit_m, radius_basis }) {
  const limit = `Your limit is ${formatExactMetres(limit_m)}.`;
  if (trust.radius95_m == null) return ["Cannot be bounded", limit];
  return [
    formatMetres(trust.radius95_m),
    `${radius_basis[0].toUpperCase()}${radius_basis.slice(1)}. ${limit}`,
  ];
}

function formatCountdownReading({ record: { trust, drift }, ins_radius }) {
  const formatTimeLeft = (s) => (s == null ? "Over 1 h" : formatDuration(Math.floor(s)));
  if (trust.limit === "passed") return ["Passed", "Navigate by other means."];
  if (trust.verdict === "suspect") return [UNKNOWN, "Unknown while the fix is in doubt."];
  if (trust.position_from === "second_receiver") return [UNKNOWN, "The second receiver still has a fix."];
  if (trust.position_from === "reference") return [UNKNOWN, "The antenna's position is known without a fix."];
  if (!drift) return [formatTimeLeft(trust.reserve_s), "Until your limit, if GNSS went now."];
  return [
    formatTimeLeft(drift.seconds_to_limit),
    `${ins_radius ? "For the inertial unit's own position" : "If the present motion goes on"}. The last good fix was ${formatDuration(drift.elapsed_s)} ago.`,
  ];
}

function drawHeadline() {
  const outdated = getOutdatedHeadline();
  const headline = outdated ?? liveStatus?.headline;
  stale =
    headline?.state === "stale" ? (stale ?? { id: `stale-${Date.now()}`, getElapsed_s: startTimer() }) : null;
  const alarms = (liveStatus?.ended === false ? liveStatus.alarms : [])
    .filter(({ has_recovered }) => !has_recovered)
    .map(({ id }) => id);
  setActiveAlarms(stale?.getElapsed_s() > STALE_ALARM_DELAY_S ? [...alarms, stale.id] : alarms);
  if (!headline) return;
  Object.assign(document.body.dataset, { state: headline.state, level: headline.level });
  setText("headline", headline.title);
  setText("headline-detail", headline.detail);

  const view = !outdated && getPosition(liveStatus.record?.trust) ? liveStatus : null;
  const readings = {
    position: formatPositionReading,
    radius: formatRadiusReading,
    countdown: formatCountdownReading,
  };
  for (const [id, formatReading] of Object.entries(readings)) {
    const [value, note] = view
      ? formatReading(view)
      : [UNKNOWN, outdated ? "Unknown now." : "No position yet."];
    setText(id, value);
    setText(`${id}-note`, note);
  }
  setText("countdown-title", view?.record.drift ? "Time to limit" : "Reserve");
  const fraction = view ? (view.record.trust.radius95_m ?? Infinity) / view.limit_m : 0;
  getElement("gauge").style.width = `${100 * Math.min(1, fraction)}%`;
  document.title = `${headline.title}${view ? ` · ${getElement("radius").textContent}` : ""} · ${liveStatus?.name ?? "navwatch"}`;
  drawDoubts(outdated ? null : liveStatus);
}

function describeDoubtedFix({ record }) {
  const [fix_deg, estimate_deg] = [getPosition(record), getPosition(record.trust)];
  const hasOffset = estimate_deg && record.trust.position_from !== "fix";
  const offset = hasOffset ? `, ${formatRangeAndBearing(estimate_deg, fix_deg)} of our position` : "";
  return `The receiver reports ${formatPosition(fix_deg)}${offset}.`;
}

// `status` is null while it is not current.
function drawDoubts(status) {
  const { clearing_conditions = [], doubted_track_id = null, can_accept = false } = status ?? {};
  getElement("doubts").hidden = !clearing_conditions.length;
  updateChildren(
    getElement("clearing-conditions"),
    clearing_conditions.map(([tests, text]) => createHtml("li", {}, createHtml("b", {}, `${tests}. `), text)),
  );
  getElement("accept").hidden = !(can_accept && doubted_track_id);
  let note = "Time alone does not clear a doubt.";
  if (!can_accept) note += " To accept a fix from this page, start navwatch with --operator-token-file.";
  else if (!doubted_track_id) note += " There is no fix to accept now.";
  setText("accept-note", note);
  setDoubtedFix(doubted_track_id && { trackId: doubted_track_id, description: describeDoubtedFix(status) });
}

function drawNotices({ alarms, trust_message, lost_links, excluded_sensors }, clock) {
  const notices = [
    ...(alarms.some(({ message }) => message.includes(trust_message)) || !trust_message
      ? []
      : [["caution", trust_message]]),
    ...alarms
      .toReversed()
      .map(({ t_s, message, has_recovered }) => [
        has_recovered ? "faint" : "danger",
        `Alarm at ${clock.formatTime(t_s)}${has_recovered ? ", now over" : ""}: ${message}`,
      ]),
    ...lost_links.map((text) => ["warning", text]),
    ...excluded_sensors.map((text) => ["caution", `${text[0].toUpperCase()}${text.slice(1)}.`]),
  ];
  updateChildren(
    getElement("notices"),
    notices.map(([colour, text]) => createHtml("li", { class: colour, "data-key": text }, text)),
  );
}

function drawPosition(view) {
  const { record, limit_m } = view;
  const [position_deg, rejected_deg, basis] = [
    getPosition(record?.trust),
    getRejectedPosition(record),
    BASIS_CLASSES[view.basis],
  ];
  const zoomedIn = isTrackZoomedIn ?? (basis === "estimated" && !rejected_deg);
  const marks = [];
  if (position_deg)
    marks.push({ position_deg, kind: basis, label: rejected_deg ? "Our position" : "", track: view.track });
  if (position_deg && rejected_deg) {
    const label = `False fix, ${formatRangeAndBearing(position_deg, rejected_deg)}`;
    marks.push({ position_deg: rejected_deg, kind: "rejected", label, track: view.rejected_track });
  }
  const oldest_s = view.track.length ? parseTrackPoint(view.track[0]).t_s : 0;
  const rejected_track = view.rejected_track.filter((point) => parseTrackPoint(point).t_s >= oldest_s);
  const current = position_deg && { position_deg, basis, radius_m: record.trust.radius95_m, limit_m };
  drawTrack(getElement("track"), { track: view.track, rejected_track }, { current, zoomedIn, marks });
  getElement("close").setAttribute("aria-pressed", zoomedIn);
  getElement("wide").setAttribute("aria-pressed", !zoomedIn);
}

function drawSky({ record, satellites, silent }) {
  const { used, tracked, in_view } = record?.satellites ?? {};
  getElement("sky-card").hidden = !satellites.length && in_view == null;
  const predicted = silent || in_view == null;
  const counts = Object.entries({ used, tracked, "in view": in_view }).filter(([, n]) => n != null);
  const hasDirections = satellites.some((satellite) => satellite.direction_deg);
  setText(
    "satellite-counts",
    predicted && hasDirections
      ? "Predicted directions"
      : counts.map(([name, n]) => `${n} ${name}`).join(" · "),
  );
  drawSatellites(getElement("sky"), satellites, predicted);
  let emptyText = "No satellite is heard";
  if (silent) emptyText = "No data from the receiver";
  else if (in_view == null) emptyText = "The receiver lists no satellites now";
  else if (tracked == null) emptyText = "This feed gives no signal strengths";
  drawSignals(getElement("signals"), silent ? [] : satellites, emptyText);
}

function drawCharts({ series, record, limit_m }, clock) {
  const [{ columns, tests, levels }, now_s] = [series, record?.t_s ?? 0];
  const from_s = columns.t_s[0] ?? 0;
  getElement("signal-card").hidden = !hasValues(columns.mean_cn0_dbhz);
  getElement("level-card").hidden = !levels.length;
  getElement("gdop-card").hidden = !hasValues(columns.gdop) && !hasValues(columns.forecast);
  charts ??= [
    createRadiusChart(getElement("radius-chart"), null, limit_m),
    createSignalChart(getElement("signal-chart")),
    createGdopChart(getElement("gdop-chart")),
    createRatioCharts(getElement("ratio-charts")),
    createLevelCharts(getElement("level-charts"), null, true),
  ];
  for (const draw of charts)
    draw({ columns, tests, levels, clock, range_s: [from_s, Math.max(now_s, from_s + MIN_CHART_WINDOW_S)] });
  const forecast = record?.gdop_forecast;
  const interval = forecast ? ` (${formatFixed(forecast.low, 2)}–${formatFixed(forecast.high, 2)})` : "";
  const exact = `${record?.dop?.upper_bound ? "at most " : ""}${formatFixed(record?.dop?.gdop, 2)}`;
  setText("gdop-now", `Exact ${exact} · Forecast ${formatFixed(forecast?.value, 2)}${interval}`);
  setText("bin-note", formatBinNote(series));
}

function drawTables({ incidents, incident_count, outages, totals }, clock) {
  setText("incident-total", incident_count ? `${formatCount(incident_count)} so far` : "");
  updateChildren(getElement("incidents"), [
    createTable(buildIncidentColumns(clock), incidents.toReversed(), "No incidents"),
  ]);
  setText(
    "incidents-note",
    formatOmittedRows(incidents, incident_count, "the latest, the most severe and the longest"),
  );
  const scores = totals.scored_count
    ? ` · ${totals.inside_radius_count} of ${totals.scored_count} scored inside the radius`
    : "";
  setText("outage-totals", totals.outage_count ? `${formatCount(totals.outage_count)} so far${scores}` : "");
  updateChildren(getElement("outages"), [
    createTable(buildOutageColumns(clock), outages.toReversed(), "No outages"),
  ]);
  setText(
    "outages-note",
    formatOmittedRows(outages, totals.outage_count, "the latest, those outside the radius and the longest"),
  );
}

function drawStatus() {
  const clock = createClock(liveStatus.clock);
  setText("name", liveStatus.name);
  setText("source", liveStatus.source);
  getElement("simulated").hidden = !liveStatus.simulated;
  setText("clock", clock.hasTime ? `${clock.formatTime(liveStatus.record.t_s)} UTC` : "");
  drawNotices(liveStatus, clock);
  if (!liveHistory) return;
  // The sky comes before the track, since it sets the height of the row that they share.
  for (const draw of [drawSky, drawPosition]) draw({ ...liveHistory, ...liveStatus });
}

function drawDetails() {
  if (!liveStatus) return;
  drawStatus();
  if (!liveHistory) return;
  for (const draw of [drawCharts, drawTables])
    draw({ ...liveStatus, ...liveHistory }, createClock(liveHistory.clock));
}

// Returns null on any failure: the page then goes stale by itself.
const fetchJsonText = (path, timeout_s) =>
  fetch(path, { signal: AbortSignal.timeout(1000 * timeout_s) })
    .then((response) =>
      response.headers.get("Content-Type") === "application/json" ? response.text() : null,
    )
    .catch(() => null);

async function pollStatus() {
  const getRequestAge_s = startTimer();
  isStatusPending = true;
  const newStatus = JSON.parse(await fetchJsonText("status.json", RESPONSE_TIMEOUT_S));
  isStatusPending = false;
  if (!newStatus) return;
  if (liveStatus && newStatus.limit_m !== liveStatus.limit_m) resetCharts(); // restarted with another limit
  const hasChanged =
    JSON.stringify({ ...newStatus, age_s: 0 }) !== JSON.stringify({ ...liveStatus, age_s: 0 });
  liveStatus = newStatus;
  if (hasChanged) drawStatus();
  getResponseAge_s = getRequestAge_s; // set last, so that an exception while drawing also makes the page stale
  drawHeadline();
  if (!document.hidden && isHistoryDue()) pollHistory();
}

async function pollHistory() {
  const getRequestAge_s = startTimer();
  isHistoryDue = () => false;
  const json = await fetchJsonText("history.json", HISTORY_TIMEOUT_S);
  const pause_s = Math.max(MIN_HISTORY_PAUSE_S, json ? HISTORY_PAUSE_RATIO * getRequestAge_s() : 0);
  const getPause_s = startTimer();
  isHistoryDue = () => getPause_s() >= Math.min(pause_s, MAX_HISTORY_PAUSE_S);
  if (!json || json === drawnHistoryJson) return;
  [liveHistory, drawnHistoryJson] = [JSON.parse(json), json];
  drawDetails();
}

function resetCharts() {
  charts = drawnHistoryJson = null;
  for (const chart of document.querySelectorAll(".chart, .charts")) chart.replaceChildren();
}

function handleTick() {
  drawHeadline();
  if (!isStatusPending) pollStatus();
}

for (const id of ["close", "wide"]) {
  getElement(id).addEventListener("click", () => {
    isTrackZoomedIn = id === "close";
    drawDetails();
  });
}
initTheme(drawDetails);
new Worker("tick.js").addEventListener("message", handleTick);
setInterval(drawHeadline, 500); // the page must go stale even if the worker never started
document.addEventListener("visibilitychange", drawHeadline);
handleTick();
