// The estimated and the rejected track, north up, with a scale bar. Points are `Point` of track.py.
"use strict";

const BASIS_CLASSES = ["measured", "estimated", "suspect"]; // in the order of `Basis` in track.py
const COMPASS = "north north-east east south-east south south-west west north-west".split(" ");
const MARK_SPACING_PX = 28;
const LETTER_WIDTH_PX = 8;
const LINE_HEIGHT_PX = 17;
const EARTH_RADIUS_M = 6371000;

// Azimuthal equidistant projection to [east_m, south_m]. Also valid at the poles and the date line.
function projectToPlane([centreLat_deg, centreLon_deg], [lat_deg, lon_deg]) {
  const [centreLat_rad, lat_rad, deltaLon_rad] = [centreLat_deg, lat_deg, lon_deg - centreLon_deg].map(
    (deg) => (deg * Math.PI) / 180,
  );
  const { sin, cos } = Math;
  const east = cos(lat_rad) * sin(deltaLon_rad);
  const north = cos(centreLat_rad) * sin(lat_rad) - sin(centreLat_rad) * cos(lat_rad) * cos(deltaLon_rad);
  const up = sin(centreLat_rad) * sin(lat_rad) + cos(centreLat_rad) * cos(lat_rad) * cos(deltaLon_rad);
  const horizontal = Math.hypot(east, north);
  const scale = horizontal ? (EARTH_RADIUS_M * Math.atan2(horizontal, up)) / horizontal : 0;
  return [east * scale, -north * scale];
}

function createScaleBar(pixelsPerMetre, width, height) {
  const longest_m = width / 4 / pixelsPerMetre;
  const power = 10 ** Math.floor(Math.log10(longest_m));
  const length_m = power * [5, 2, 1].find((step) => step * power <= longest_m);
  return createSvg(
    "g",
    { class: "scale", transform: `translate(12 ${height - 12})` },
    createSvg("path", { d: `M0 -4V0H${length_m * pixelsPerMetre}V-4` }),
    createSvg("text", { y: -8 }, formatExactMetres(length_m)),
  );
}

// Such as "20.4 km north-east".
function formatRangeAndBearing(from_deg, to_deg) {
  const [east_m, south_m] = projectToPlane(from_deg, to_deg);
  const octant = Math.round((4 * Math.atan2(east_m, -south_m)) / Math.PI);
  return `${formatMetres(Math.hypot(east_m, south_m))} ${COMPASS.at(octant)}`;
}

const parseTrackPoint = ([lat_deg, lon_deg, t_s, segment_index, dead_reckoning_s, suspect_s]) => ({
  position_deg: [lat_deg, lon_deg],
  t_s,
  segment_index,
  dead_reckoning_s,
  suspect_s,
});

// Returns SVG path data for each basis. A decimated step is split by its time fraction in each basis.
function buildPathData(points, toPixel) {
  const paths = BASIS_CLASSES.map(() => ({ steps: [], end: null }));
  points.slice(1).forEach((to, i) => {
    const from = points[i];
    if (from.segment_index !== to.segment_index) return;
    const [start, end] = [toPixel(from.position_deg), toPixel(to.position_deg)];
    const interpolatePoint = (fraction) =>
      String(start.map((pixel, axis) => (pixel + fraction * (end[axis] - pixel)).toFixed(2)));
    const getTimeFraction = (name) => (to[name] - from[name]) / (to.t_s - from.t_s) || 0;
    const boundaries = [
      0,
      1 - getTimeFraction("dead_reckoning_s") - getTimeFraction("suspect_s"),
      1 - getTimeFraction("suspect_s"),
      1,
    ];
    paths.forEach((path, basis) => {
      if (boundaries[basis + 1] - boundaries[basis] < 0.002) return;
      if (path.end !== interpolatePoint(boundaries[basis]))
        path.steps.push(`M${interpolatePoint(boundaries[basis])}`);
      path.end = interpolatePoint(boundaries[basis + 1]);
      path.steps.push(`L${path.end}`);
    });
  });
  return paths.map(({ steps }) => steps.join(""));
}

// Fits `positions_deg`, and a circle of `minRadius_m` around `centre_deg`, into `width` by `height` pixels.
function fitProjection(centre_deg, minRadius_m, positions_deg, width, height) {
  const positions_m = positions_deg.map((position_deg) => projectToPlane(centre_deg, position_deg));
  const [xExtent, yExtent] = [0, 1].map((axis) => {
    const values = [-minRadius_m, minRadius_m, ...positions_m.map((position_m) => position_m[axis])];
    const [low, high] = [Math.min(...values), Math.max(...values)];
    return { middle: (low + high) / 2, span: high - low };
  });
  const scale = 0.8 * Math.min(width / xExtent.span, height / yExtent.span);
  function toPixel(position_deg) {
    const [x, y] = projectToPlane(centre_deg, position_deg);
    return [width / 2 + (x - xExtent.middle) * scale, height / 2 + (y - yExtent.middle) * scale];
  }
  return { scale, toPixel };
}

// `current`: {position_deg, basis, radius_m, limit_m}. With `zoomedIn`, only its circles are fitted.
// `marks`: [{position_deg, kind, label, track, optional}]. A label is offset away from its track, and an
// optional mark is omitted if it overlaps an earlier one. `focus_deg` is fitted instead of the tracks.
function drawTrack(element, view, { current = null, zoomedIn = false, marks = [], focus_deg = null }) {
  const [estimated, rejected] = [view.track, view.rejected_track].map((track) => track.map(parseTrackPoint));
  if (!estimated.length) return element.replaceChildren(createHtml("p", { class: "empty" }, "No position"));
  const { clientWidth: width, clientHeight: height } = element;
  if (!width) return;
  const showsLimit = current && (zoomedIn || current.basis !== "measured");
  const minRadius_m = Math.max(5, current?.radius_m ?? 0, showsLimit ? current.limit_m : 0);
  const positions_deg =
    current && zoomedIn ? [] : (focus_deg ?? [...estimated, ...rejected].map((point) => point.position_deg));
  const { scale, toPixel } = fitProjection(
    current?.position_deg ?? positions_deg.at(-1),
    minRadius_m,
    positions_deg,
    width,
    height,
  );

  function createCircle(kind, position_deg, r) {
    const [cx, cy] = toPixel(position_deg);
    return createSvg("circle", { class: kind, cx, cy, r });
  }
  const occupied = [{ x: 30, y: height - 20, half_px: 30 }]; // the labels placed so far, first the scale bar's
  function createMark({ position_deg, kind, label = "", track = [] }) {
    const [x, y] = toPixel(position_deg);
    const circles_px = position_deg === current?.position_deg ? minRadius_m * scale : 0;
    const gap_px = 6 + (circles_px < MARK_SPACING_PX * 2 ? Math.max(5, circles_px) : 5);
    const comesFromAbove = track.length > 0 && toPixel(track.at(-20) ?? track[0])[1] < y;
    const half_px = (String(label).length * LETTER_WIDTH_PX) / 2;
    const labelX = x < 0 || x > width ? x : Math.max(half_px, Math.min(width - half_px, x));
    const sides = [0, LINE_HEIGHT_PX].flatMap((extra_px) => {
      const [above, below] = [y - gap_px - extra_px, y + gap_px + 10 + extra_px];
      return comesFromAbove ? [below, above] : [above, below];
    });
    const isFree = (baseline_px) =>
      baseline_px >= LINE_HEIGHT_PX &&
      baseline_px < height &&
      !occupied.some(
        (other) =>
          Math.abs(other.y - baseline_px) < LINE_HEIGHT_PX &&
          Math.abs(other.x - labelX) < other.half_px + half_px,
      );
    const labelPosition = { x: labelX, y: sides.find(isFree) ?? sides[0] };
    if (half_px) occupied.push({ ...labelPosition, half_px });
    return createSvg(
      "g",
      { class: `mark ${kind}` },
      createCircle("", position_deg, 5),
      createSvg("text", labelPosition, label),
    );
  }
  const shownMarks = [];
  for (const candidate of marks) {
    const [x, y] = toPixel(candidate.position_deg);
    const isCovered = ({ position_px }) =>
      Math.hypot(position_px[0] - x, position_px[1] - y) < MARK_SPACING_PX;
    if (!(candidate.optional && shownMarks.some((other) => other.optional && isCovered(other)))) {
      shownMarks.push({ ...candidate, position_px: [x, y] });
    }
  }
  const segmentEnds = rejected.filter(
    ({ segment_index }, i) => rejected[i + 1]?.segment_index !== segment_index,
  );
  const layers = [
    ...buildPathData(estimated, toPixel).map((d, basis) =>
      createSvg("path", { class: BASIS_CLASSES[basis], d }),
    ),
    createSvg("path", { class: "rejected", d: buildPathData(rejected, toPixel)[0] }),
    ...segmentEnds.map(({ position_deg }) => createCircle("rejected endpoint", position_deg, 2.5)),
  ];
  if (showsLimit) layers.push(createCircle("limit", current.position_deg, current.limit_m * scale));
  if (current?.radius_m != null)
    layers.push(createCircle(`error ${current.basis}`, current.position_deg, current.radius_m * scale));
  const attributes = { width, height, role: "img", "aria-label": "Track" };
  element.replaceChildren(
    createSvg(
      "svg",
      attributes,
      ...layers,
      ...shownMarks.map(createMark),
      createScaleBar(scale, width, height),
    ),
  );
}
