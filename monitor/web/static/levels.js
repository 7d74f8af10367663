// C/N0 against its baseline for each band, and the noise level and AGC gain for each RF path.
// Levels are `LevelSeries` of series.py.
"use strict";

const CN0_RANGE_DBHZ = [10, 55]; // the same for every band, so that bands can be compared
const RF_LABELS = { noise_level: "Noise level", agc_gain: "AGC gain" };
const formatLevel = (level) => formatFixed(level, 0);

function createBandPanel(parent, onZoom, band) {
  return createPanel(parent, onZoom, band, {
    lines: [
      { column: "baseline", label: "Baseline", colour: "violet", dashed: true, format: formatLevel },
      { column: "level", label: "C/N0", colour: "text", width: 1, format: formatLevel },
    ],
    yScale: {
      range: (_, min, max) => [
        Math.min(CN0_RANGE_DBHZ[0], min ?? Infinity),
        Math.max(CN0_RANGE_DBHZ[1], max),
      ],
    },
    yAxis: { splits: () => [20, 30, 40, 50] },
  });
}

function createRfPanel(parent, onZoom, title) {
  return createPanel(parent, onZoom, title, {
    lines: [{ column: "level", label: "Level", colour: "text", format: formatCount }],
    ...buildZeroBasedScale(1, Infinity, formatCount),
  });
}

// `indices` are the points to consider. Names the largest difference, whether a loss or a gain.
function describeBandLevel({ level, baseline }, indices) {
  const received = indices.filter((i) => level[i] != null);
  const differences_db = received.filter((i) => baseline[i] != null).map((i) => level[i] - baseline[i]);
  if (!received.length) return "Not received";
  if (!differences_db.length) return "No baseline yet";
  const largest_db = Math.round(differences_db.reduce((a, b) => (Math.abs(b) > Math.abs(a) ? b : a)));
  if (!largest_db) return "At its baseline";
  return `${indices.length > 1 ? "Up to " : ""}${Math.abs(largest_db)} dB ${largest_db < 0 ? "below" : "above"} baseline`;
}

function describeRfLevel({ level }, indices) {
  const values = indices.map((i) => level[i]).filter((value) => value != null);
  if (!values.length) return "Not reported";
  return [...new Set([Math.min(...values), Math.max(...values)])].map(formatCount).join(" to ");
}

// Returns a function that draws the view of a time chart, with `levels` added to it.
// Each heading describes the last point with `isLive`, and otherwise the time range shown.
function createLevelCharts(element, onZoom, isLive = false) {
  const noteElement = element.appendChild(createHtml("p", { class: "note" }));
  const drawPanels = createPanelGrid(element);
  return (view) => {
    const { t_s } = view.columns;
    const indices = isLive ? [t_s.length - 1] : findIndicesInRange(t_s, view.range_s);
    const getColumn = (quantity, name) => {
      const series = view.levels.find((each) => each.quantity === quantity && each.name === name);
      return expandColumn(series?.values ?? [], series?.stride ?? 1, t_s.length);
    };
    const listNames = (prefix) =>
      [
        ...new Set(view.levels.filter(({ quantity }) => quantity.startsWith(prefix)).map(({ name }) => name)),
      ].sort();
    const bandPanels = listNames("cn0").map((band) => {
      const columns = { level: getColumn("cn0_dbhz", band), baseline: getColumn("cn0_baseline_dbhz", band) };
      const create = (parent) => createBandPanel(parent, onZoom, band);
      return { key: band, create, columns, note: describeBandLevel(columns, indices) };
    });
    const rfPanels = Object.entries(RF_LABELS).flatMap(([quantity, label]) =>
      listNames(quantity).map((path) => {
        const [key, columns] = [`${label}, ${path}`, { level: getColumn(quantity, path) }];
        const create = (parent) => createRfPanel(parent, onZoom, key);
        return { key, create, columns, note: describeRfLevel(columns, indices) };
      }),
    );
    updateChildren(noteElement, [
      bandPanels.length
        ? "C/N0 of the three strongest satellites in dB-Hz, against this antenna's dashed baseline. "
        : "",
      rfPanels.length ? "Noise and gain are in the receiver's own units." : "",
    ]);
    drawPanels(view, [...bandPanels, ...rfPanels]);
  };
}
