// Sky plots: north up, the horizon at the rim. The data comes from sky.py.
"use strict";

const SKY_RADIUS = 140;
const SIGNAL_STEPS_DBHZ = [25, 30, 35, 40, 45];
const FULL_SIGNAL_DBHZ = 55;

function projectToSky(azimuth_deg, elevation_deg) {
  const distance = (SKY_RADIUS * (90 - Math.max(0, elevation_deg))) / 90;
  const azimuth_rad = (azimuth_deg * Math.PI) / 180;
  return [distance * Math.sin(azimuth_rad), -distance * Math.cos(azimuth_rad)];
}

function createSkyGrid() {
  const rings = [0, 30, 60].map((elevation_deg) =>
    createSvg("circle", { r: -projectToSky(0, elevation_deg)[1] }),
  );
  const cross = createSvg("path", { d: `M${-SKY_RADIUS} 0H${SKY_RADIUS}M0 ${-SKY_RADIUS}V${SKY_RADIUS}` });
  const compass = [..."NESW"].map((letter, i) => {
    const [x, y] = projectToSky(90 * i, 0);
    return createSvg("text", { x: x * 1.14, y: y * 1.14 }, letter);
  });
  const elevations = [30, 60].map((deg) =>
    createSvg("text", { x: 13, y: projectToSky(0, deg)[1] + 9 }, `${deg}°`),
  );
  return createSvg("g", { class: "grid" }, ...rings, cross, ...compass, ...elevations);
}

function drawSkyPlot(element, label, layers) {
  element.replaceChildren(
    createSvg("svg", { viewBox: "-166 -166 332 332", role: "img", "aria-label": label }, ...layers),
  );
}

const getSatelliteClass = ({ used, snr_dbhz }) =>
  used ? "used" : snr_dbhz == null ? "untracked" : "tracked";

// Iteratively moves `points` until they are `minSeparation` apart, so that every label is legible.
function separateMarkers(points, minSeparation) {
  const spread = points.map(([x, y], i) => [x + 0.01 * Math.cos(i), y + 0.01 * Math.sin(i)]);
  for (let iteration = 0, moved = true; moved && iteration < 200; iteration++) {
    moved = false;
    for (const [i, a] of spread.entries()) {
      for (const b of spread.slice(i + 1)) {
        const separation = Math.hypot(b[0] - a[0], b[1] - a[1]);
        if (separation >= minSeparation) continue;
        const displacement = [0, 1].map(
          (axis) => (((b[axis] - a[axis]) / separation) * (minSeparation + 0.5 - separation)) / 2,
        );
        displacement.forEach((step, axis) => ([a[axis], b[axis]] = [a[axis] - step, b[axis] + step]));
        moved = true;
      }
      const rimRatio = Math.max(1, Math.hypot(...a) / (SKY_RADIUS + 4));
      [a[0], a[1]] = [a[0] / rimRatio, a[1] / rimRatio];
    }
  }
  return spread;
}

// With `predicted`, the directions are propagated by navwatch and the signal strengths are unknown.
function drawSatellites(element, satellites, predicted) {
  const withDirection = satellites.filter((satellite) => satellite.direction_deg);
  const size = withDirection.length > 50 ? 11 : 13;
  const points = withDirection.map((satellite) => projectToSky(...satellite.direction_deg));
  const spread = separateMarkers(points, 2 * size);
  const leaders = createSvg("path", {
    class: "leader",
    d: points.map((point, i) => `M${point}L${spread[i]}`).join(""),
  });
  const marks = withDirection.map((satellite, i) =>
    createSvg(
      "g",
      {
        class: `satellite ${predicted ? "untracked predicted" : getSatelliteClass(satellite)}`,
        transform: `translate(${spread[i]})`,
      },
      createSvg("circle", { r: size }),
      createSvg("text", { "font-size": size * 0.84 }, satellite.name),
    ),
  );
  drawSkyPlot(element, `${formatCountWithNoun(marks.length, "satellite")} in the sky`, [
    createSkyGrid(),
    leaders,
    ...marks,
  ]);
}

function drawSignals(element, satellites, emptyText) {
  const tracked = satellites.filter((satellite) => satellite.snr_dbhz != null);
  const bars = tracked.map((satellite) => {
    const bar = createHtml("i", { class: getSatelliteClass(satellite) });
    bar.style.height = `${48 * Math.min(1, satellite.snr_dbhz / FULL_SIGNAL_DBHZ)}px`;
    return createHtml(
      "div",
      {},
      createHtml("b", {}, formatFixed(satellite.snr_dbhz, 0)),
      bar,
      createHtml("span", {}, satellite.name),
    );
  });
  element.replaceChildren(...(bars.length ? bars : [createHtml("p", { class: "empty" }, emptyText)]));
}

// `onSelect` receives the description of the cell under the pointer.
function drawSkySurvey(element, legend, { cell_deg, cells }, onSelect) {
  const sectors = cells.map(({ azimuth_deg, elevation_deg, tracked_fraction, mean_snr_dbhz }) => {
    const getCorner = (right, up) =>
      projectToSky(azimuth_deg + right * cell_deg, elevation_deg + up * cell_deg);
    const formatArc = (up, clockwise) =>
      `A${Math.hypot(...getCorner(0, up))} ${Math.hypot(...getCorner(0, up))} 0 0 ${clockwise}`;
    const level = SIGNAL_STEPS_DBHZ.filter((step) => mean_snr_dbhz >= step).length;
    const signalText = tracked_fraction
      ? `${mean_snr_dbhz} dB-Hz, heard ${Math.round(100 * tracked_fraction)}% of the time`
      : "never heard";
    const sector = createSvg("path", {
      class: `cell ${tracked_fraction < 0.5 ? "blocked" : `signal-${level}`}`,
      d: `M${getCorner(0, 0)}${formatArc(0, 1)} ${getCorner(1, 0)}L${getCorner(1, 1)}${formatArc(1, 0)} ${getCorner(0, 1)}Z`,
    });
    const description = `Azimuth ${azimuth_deg}°, elevation ${elevation_deg}°: ${signalText}.`;
    sector.addEventListener("pointerenter", () => onSelect(description));
    return sector;
  });
  drawSkyPlot(element, "Mean signal strength by direction", [...sectors, createSkyGrid()]);
  const levels = [
    `<${SIGNAL_STEPS_DBHZ[0]}`,
    ...SIGNAL_STEPS_DBHZ.slice(0, -1),
    `≥${SIGNAL_STEPS_DBHZ.at(-1)} dB-Hz`,
  ];
  legend.replaceChildren(
    ...levels.map((text, level) => createHtml("span", { class: `key square signal-${level}` }, text)),
    createHtml("span", { class: "key square blocked" }, "Listed, but mostly not heard"),
  );
}
