// The integrity tests' ratios, one small chart for each test. Tests are `RatioSeries` of series.py.
"use strict";

const MIN_RATIO = 0.01; // as in series.py
const MIN_TOP_RATIO = 10;
const MIN_TICK_SPACING_PX = 14;

const formatRatio = (ratio) => (ratio === MIN_RATIO ? `≤ ${MIN_RATIO}` : formatCount(ratio));
const formatRatioTick = (ratio) => (ratio < 1e6 ? formatCount(ratio) : ratio.toExponential());

// Returns powers of ten that include 1, as many as fit.
function computeRatioTicks(plot, _, bottom, top) {
  const decadeHeight_px = plot.valToPos(1, "y") - plot.valToPos(10, "y");
  const step = Math.ceil(MIN_TICK_SPACING_PX / Math.max(1, decadeHeight_px));
  const ticks = [];
  for (let exponent = -2 * step; 10 ** exponent <= top; exponent += step) ticks.push(Number(`1e${exponent}`));
  return ticks.filter((ratio) => ratio >= bottom);
}

function createRatioPanel(parent, onZoom, label) {
  return createPanel(parent, onZoom, label, {
    lines: [{ column: "ratio", label: "Ratio", colour: "text", width: 1, format: formatRatio }],
    yScale: {
      distr: 3,
      range: (_, __, max) => [MIN_RATIO, Math.max(MIN_TOP_RATIO, 10 ** Math.ceil(Math.log10(1.5 * max)))],
    },
    yAxis: {
      splits: computeRatioTicks,
      filter: (_, ticks) => ticks,
      values: (_, ticks) => ticks.map(formatRatioTick),
    },
    paint: (plot) => paintThreshold(plot, 1, ""),
  });
}

// Returns a function that draws the view of a time chart, with `tests` added to it.
function createRatioCharts(element, onZoom) {
  const drawPanels = createPanelGrid(element);
  const noteElement = element.appendChild(createHtml("p", { class: "note" }));
  return (view) => {
    const indices = findIndicesInRange(view.columns.t_s, view.range_s);
    const panels = view.tests
      .filter(({ ratios }) => ratios)
      .map(({ test, label, ratios, stride }) => {
        const ratio = expandColumn(ratios, stride, view.columns.t_s.length);
        const peak = Math.max(0, ...indices.map((i) => ratio[i]));
        const note = peak ? `${peak > 1 ? "Failed, peak" : "Peak"} ${formatRatio(peak)}` : "Not tested";
        const create = (parent) => createRatioPanel(parent, onZoom, label);
        return { key: test, create, columns: { ratio }, note, hasFailed: peak > 1 };
      });
    drawPanels(view, panels);
    const labels = view.tests.filter(({ ratios }) => !ratios).map(({ label }) => label);
    const note = labels.length ? `Never above ${MIN_RATIO}: ${labels.join(" · ")}` : "";
    updateChildren(noteElement, [view.tests.length ? note : "No test was made. The tests need a fix."]);
  };
}
