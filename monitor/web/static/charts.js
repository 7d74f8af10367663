// Time charts, on uPlot. `columns` is `SeriesView.columns` of series.py.
"use strict";

const TICK_STEPS_S = [
  1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200,
].concat([1, 2, 7, 14, 28, 91, 364, 3640].map((days) => days * 86400));
const LABEL_WIDTHS_PX = { short: 46, long: 72, elapsed: 86 }; // of 12:00; 12:00:00 or a date; +12 min 30 s
const AXIS_WIDTH_PX = 54;
const RIGHT_MARGIN_PX = 32; // room for half of the last time label

// For each state, the fraction of each pixel column's time span that was spent in it.
function computeStateFractions(plot, { t_s, trusted_s, state: states }) {
  const { left, width } = plot.bbox;
  const fractions = STATES.map(() => new Float32Array(Math.max(0, Math.ceil(width))));
  const getX_px = (i) => plot.valToPos(t_s[i], "x", true) - left - 0.01; // keeps the right edge inside
  states.forEach((state, i) => {
    const next = Math.min(i + 1, states.length - 1);
    const [from, to] = [getX_px(i), Math.max(getX_px(next), getX_px(i) + 0.001)];
    const trusted = next > i ? Math.min(0.999, (trusted_s[next] - trusted_s[i]) / (t_s[next] - t_s[i])) : 0;
    for (let pixel = Math.max(0, Math.floor(from)); pixel < Math.min(to, width); pixel++) {
      const covered = Math.min(to, pixel + 1) - Math.max(from, pixel);
      fractions[TRUSTED][pixel] += covered * trusted;
      fractions[state][pixel] += covered * (1 - trusted);
    }
  });
  return fractions;
}

// Stacks the states by their fractions, the worst at the bottom. The worst has a minimum height, so that
// a short outage stays visible. With `asShading`, only NO_FIX and worse are painted, at low opacity.
function paintStates(plot, columns, asShading) {
  const { ctx, bbox } = plot;
  const fractions = computeStateFractions(plot, columns);
  ctx.save();
  ctx.globalAlpha = asShading ? 0.14 : 1;
  const filled = new Float32Array(fractions[0].length);
  for (let state = STATES.length - 1; state >= (asShading ? NO_FIX : UNRECORDED); state--) {
    ctx.fillStyle = getColour(STATES[state].colour);
    ctx.beginPath(); // one path per state avoids seams in print
    fractions[state].forEach((fraction, pixel) => {
      if (!fraction) return;
      const minHeight = state < NO_FIX || filled[pixel] ? 0 : state === NO_FIX ? 0.1 : 0.3;
      const height = Math.min(1 - filled[pixel], Math.max(minHeight, fraction));
      filled[pixel] += height;
      const top = bbox.top + bbox.height * (1 - filled[pixel]);
      ctx.rect(Math.round(bbox.left) + pixel, top, 1, bbox.height * height);
    });
    ctx.fill();
  }
  ctx.restore();
}

function paintSelection(plot, span_s) {
  const { ctx, bbox } = plot;
  const [from, to] = span_s.map((t_s) => plot.valToPos(t_s, "x", true));
  ctx.save();
  ctx.beginPath();
  ctx.rect(bbox.left, 0, bbox.width, ctx.canvas.height);
  ctx.clip();
  ctx.strokeStyle = getColour("accent");
  ctx.lineWidth = 2 * uPlot.pxRatio;
  ctx.strokeRect(from, bbox.top - uPlot.pxRatio, to - from, bbox.height + uPlot.pxRatio);
  ctx.restore();
}

// Returns ticks at round clock times, as [t_s, label lines]. The first tick of a day includes the date.
function computeTimeTicks(clock, [from_s, to_s], width_px) {
  const isShort = (step_s) => clock.hasTime && step_s >= 60;
  const getLabelSpan_s = (step_s) =>
    ((to_s - from_s) / width_px) *
    LABEL_WIDTHS_PX[!clock.hasTime ? "elapsed" : isShort(step_s) && step_s < 86400 ? "short" : "long"];
  const step_s = TICK_STEPS_S.find((step_s) => step_s >= getLabelSpan_s(step_s)) ?? to_s - from_s;
  const ends_s = [from_s, ...clock.steps_s.filter((t_s) => t_s > from_s && t_s < to_s), to_s + 0.001];
  const times_s = [];
  ends_s.slice(1).forEach((end_s, i) => {
    const offset_s = clock.getOffset_s(ends_s[i]);
    const earliest_s = Math.max(ends_s[i], (times_s.at(-1) ?? -Infinity) + getLabelSpan_s(86400));
    for (let n = Math.ceil((earliest_s + offset_s) / step_s); n * step_s - offset_s < end_s; n++) {
      times_s.push(n * step_s - offset_s);
    }
  });
  const isDayStart = (i) =>
    i < times_s.length && clock.formatDate(times_s[i]) !== clock.formatDate(times_s[i - 1]);
  const isCrowded = isDayStart(1) && step_s < getLabelSpan_s(86400);
  return times_s.map((t_s, i) => {
    const time = isShort(step_s) ? clock.formatTime(t_s).slice(0, 5) : clock.formatTime(t_s);
    return [t_s, (i ? isDayStart(i) : !isCrowded) ? [time, clock.formatDate(t_s)] : [time]];
  });
}

// Dragging a mouse or a finger across the plot selects a span of time.
function enableDragZoom(plot, onZoom) {
  let start_px = null;
  const getPointerX_px = ({ clientX }) =>
    Math.min(Math.max(0, clientX - plot.over.getBoundingClientRect().left), plot.over.clientWidth);
  const setSelection = (from_px, to_px) => {
    const [left, width] = [Math.min(from_px, to_px), Math.abs(to_px - from_px)];
    plot.setSelect({ left, width, top: 0, height: plot.over.clientHeight }, false);
  };
  const endDrag = () => {
    start_px = null;
    setSelection(0, 0);
  };
  plot.over.addEventListener("pointerdown", (event) => {
    start_px = getPointerX_px(event);
    plot.over.setPointerCapture(event.pointerId);
  });
  plot.over.addEventListener(
    "pointermove",
    (event) => start_px != null && setSelection(start_px, getPointerX_px(event)),
  );
  plot.over.addEventListener("pointercancel", endDrag);
  plot.over.addEventListener("pointerup", () => {
    const { left, width } = plot.select;
    endDrag();
    if (width > 8) onZoom(plot.posToVal(left, "x"), plot.posToVal(left + width, "x"));
  });
}

// Returns the last index of each run of values that is too short for a visible line, to draw as a dot.
function findShortRunEnds(plot, line) {
  const values = plot.data[line];
  const getX_px = (i) => plot.valToPos(plot.data[0][i], "x");
  const ends = [];
  let start = 0;
  values.forEach((value, i) => {
    if (value == null) start = i + 1;
    else if (values[i + 1] == null && getX_px(i) - getX_px(start) < 3) ends.push(i);
  });
  return ends;
}

function buildLineOptions(line) {
  const getLineColour = () => (line.label ? getColour(line.colour) : "transparent");
  const points = line.dots ? { show: true, size: 5 } : { show: false, size: 4, filter: findShortRunEnds };
  return {
    stroke: getLineColour,
    width: line.dots ? 0 : (line.width ?? 1.5),
    dash: line.dashed ? [4 * uPlot.pxRatio, 3 * uPlot.pxRatio] : [],
    pxAlign: false,
    points: { ...points, width: 0, fill: getLineColour },
  };
}

// `lines`: [{column, label, colour, format, width, dots, dashed, optional}]; one without a label is only the edge of a band.
// An optional line is in the legend only while it has values.
// Returns a function that draws {columns, clock, range_s, selection_s}. Drag zoom needs `onZoom`.
function createTimeChart(element, onZoom, { lines, yScale, yAxis, bands = [], paint, height = 140 }) {
  const isStrip = !lines.length;
  let currentView = { columns: { t_s: [], state: [] }, range_s: [0, 1] };
  let ticks = [];
  const axis = {
    font: `11px ${getComputedStyle(element).fontFamily}`,
    stroke: () => getColour("muted"),
    grid: { show: !isStrip, stroke: () => getColour("grid"), width: 1 },
    ticks: { show: false },
  };
  const readouts = lines.filter((line) => line.label).map((line) => ({ line, value: createHtml("b") }));
  const timestamp = createHtml("span", { class: "timestamp" });
  const legend = readouts.map(({ line, value }) =>
    createHtml(
      "span",
      { class: `key ${line.colour} ${line.dots ? "dot" : ""} ${line.dashed ? "dashed" : ""}` },
      line.label,
      value,
    ),
  );
  if (!isStrip) element.append(createHtml("div", { class: "legend" }, ...legend, timestamp));

  function showReadouts({ cursor: { idx } }) {
    const { columns, clock } = currentView;
    const hasCursor = idx != null && idx < columns.t_s.length;
    for (const { line, value } of readouts)
      value.textContent = hasCursor ? line.format(columns[line.column][idx]) : "";
    timestamp.textContent = hasCursor ? clock.formatDateAndTime(columns.t_s[idx]) : "";
  }

  const plot = new uPlot(
    {
      width: element.clientWidth,
      height,
      padding: [8, RIGHT_MARGIN_PX, 0, 0],
      legend: { show: false },
      cursor: {
        y: false,
        points: { show: false },
        bind: { mousedown: () => null, dblclick: () => null },
        sync: { key: "time", filters: { pub: (type) => type === "mousemove" || type === "mouseleave" } },
      },
      scales: { x: { time: false, range: () => currentView.range_s }, y: yScale },
      axes: [
        { ...axis, size: 6, splits: () => ticks.map(([t_s]) => t_s), values: () => [] },
        { ...axis, size: AXIS_WIDTH_PX, ...yAxis },
      ],
      series: [{}, ...lines.map(buildLineOptions)],
      bands,
      hooks: {
        drawClear: [(plot) => paintStates(plot, currentView.columns, !isStrip)],
        draw: [
          (plot) => paint?.(plot),
          (plot) => currentView.selection_s && paintSelection(plot, currentView.selection_s),
        ],
        setCursor: [showReadouts],
      },
    },
    [[], ...lines.map(() => [])],
    element,
  );
  if (onZoom) enableDragZoom(plot, onZoom);
  // The labels are DOM text, which prints more sharply than the canvas.
  const timeLabels = element.appendChild(createHtml("div", { class: "time-labels" }));

  function createTimeLabel([t_s, texts]) {
    const label = createHtml("span", {}, texts.join("\n"));
    label.style.left = `${AXIS_WIDTH_PX + plot.valToPos(t_s, "x")}px`;
    return label;
  }

  return (view) => {
    const width = element.clientWidth;
    currentView = view;
    readouts.forEach(
      ({ line }, i) => (legend[i].hidden = line.optional && !hasValues(view.columns[line.column])),
    );
    ticks = computeTimeTicks(view.clock, view.range_s, Math.max(1, width - AXIS_WIDTH_PX - RIGHT_MARGIN_PX));
    plot.batch(() => {
      plot.setSize({ width, height });
      plot.setData([view.columns.t_s, ...lines.map((line) => view.columns[line.column])]);
    });
    timeLabels.replaceChildren(...ticks.map(createTimeLabel));
  };
}

const ROUND_VALUES = [0.01, 0.1, 1, 10, 100, 1e3, 1e4, 1e5, 1e6, 1e7].flatMap((powerOfTen) => [
  powerOfTen,
  2 * powerOfTen,
  5 * powerOfTen,
]);

// A y scale from 0 to at least `minTop`. It is linear up to `maxLinearValue`, and asinh for larger ranges.
function buildZeroBasedScale(minTop, maxLinearValue, format) {
  function computeRange(plot, _, max) {
    const top = Math.max(minTop, (max ?? 0) * 1.1);
    plot.scales.y.asinh = top > maxLinearValue ? minTop : top * 1e3; // the linear-to-logarithmic threshold
    return [0, top];
  }
  function computeSplits(plot, _, __, top) {
    const step = ROUND_VALUES.find((value) => top / value <= 5);
    const ticks = [0];
    for (const value of top > maxLinearValue ? ROUND_VALUES : [1, 2, 3, 4, 5].map((n) => n * step)) {
      const spacing_px = plot.valToPos(ticks.at(-1), "y") - plot.valToPos(value, "y");
      if (value <= top && (top <= maxLinearValue || spacing_px >= 20)) ticks.push(value);
    }
    return ticks;
  }
  return {
    yScale: { distr: 4, range: computeRange },
    yAxis: { splits: computeSplits, filter: (_, ticks) => ticks, values: (_, ticks) => ticks.map(format) },
  };
}

const buildDopLine = (column, label, colour) => ({
  column,
  label,
  colour,
  format: (dop) => formatFixed(dop, 2),
  optional: true,
});

function createGdopChart(element, onZoom) {
  return createTimeChart(element, onZoom, {
    lines: [
      buildDopLine("forecast_high"),
      buildDopLine("forecast_low"),
      buildDopLine("forecast", "Forecast, 90% band", "violet"),
      buildDopLine("gdop", "Exact", "text"),
    ],
    bands: [{ series: [1, 2], fill: () => getColour("band") }],
    ...buildZeroBasedScale(2, 15, formatCount),
  });
}

function createPositionDopChart(element, onZoom) {
  const lines = [
    buildDopLine("pdop", "PDOP", "accent"),
    buildDopLine("hdop", "HDOP", "faint"),
    buildDopLine("reported_hdop", "HDOP, as the receiver reports it", "text"),
  ];
  return createTimeChart(element, onZoom, { lines, ...buildZeroBasedScale(2, 15, formatCount), height: 110 });
}

function createSatelliteChart(element, onZoom) {
  const lines = [
    { column: "tracked", label: "Tracked", colour: "faint", format: formatCount, optional: true },
    { column: "used", label: "Used", colour: "accent", format: formatCount, optional: true },
  ];
  return createTimeChart(element, onZoom, {
    lines,
    ...buildZeroBasedScale(8, Infinity, formatCount),
    height: 110,
  });
}

function createSignalChart(element, onZoom) {
  const buildLine = (column, label, colour, width) => ({
    column,
    label,
    colour,
    width,
    format: (db) => formatFixed(db, 0),
  });
  return createTimeChart(element, onZoom, {
    lines: [
      buildLine("max_cn0_dbhz", "Strongest", "accent", 1),
      buildLine("min_cn0_dbhz", "Weakest", "faint", 1),
      buildLine("mean_cn0_dbhz", "Mean", "text", 1.5),
    ],
    ...buildZeroBasedScale(50, Infinity, formatCount),
  });
}

function createStateStrip(element, onZoom) {
  const options = { lines: [], yScale: { range: () => [0, 1] }, yAxis: { values: () => [] }, height: 50 };
  return createTimeChart(element, onZoom, options);
}

// Paints a dashed horizontal line at `value`.
function paintThreshold(plot, value, label) {
  const { ctx, bbox } = plot;
  const y = Math.round(plot.valToPos(value, "y", true));
  ctx.save();
  ctx.strokeStyle = ctx.fillStyle = getColour("danger");
  ctx.lineWidth = uPlot.pxRatio;
  ctx.setLineDash([5 * uPlot.pxRatio, 4 * uPlot.pxRatio]);
  ctx.beginPath();
  ctx.moveTo(bbox.left, y);
  ctx.lineTo(bbox.left + bbox.width, y);
  ctx.stroke();
  [ctx.textAlign, ctx.textBaseline] = ["left", "bottom"];
  ctx.fillText(label, bbox.left + 4 * uPlot.pxRatio, y - 2 * uPlot.pxRatio);
  ctx.restore();
}

function createRadiusChart(element, onZoom, limit_m) {
  return createTimeChart(element, onZoom, {
    lines: [
      { column: "radius95_m", label: "Our position, 95%", colour: "text", format: formatMetres },
      {
        column: "ins_radius95_m",
        label: "Inertial unit's own position, 95%",
        colour: "violet",
        format: formatMetres,
        optional: true,
      },
      {
        column: "true_error_m",
        label: "True error after an outage",
        colour: "accent",
        dots: true,
        optional: true,
        format: formatMetres,
      },
    ],
    ...buildZeroBasedScale(limit_m * 1.2, limit_m * 8, formatExactMetres),
    paint: (plot) => paintThreshold(plot, limit_m, "limit"),
  });
}

const formatBinNote = ({ bin_width_s }) =>
  bin_width_s == null ? "" : `Each point is the worst of ${Number(bin_width_s.toPrecision(4))} s.`;
