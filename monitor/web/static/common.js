// DOM helpers, number formats and the theme, for the live page and the report.
// Text enters the page only as text nodes, so log or receiver data is never parsed as markup.
"use strict";

const UNKNOWN = "–";
const getElement = (id) => document.getElementById(id);

function populateNode(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}
const createHtml = (tag, attributes = {}, ...children) =>
  populateNode(document.createElement(tag), attributes, children);
const createSvg = (tag, attributes = {}, ...children) =>
  populateNode(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// Changes the text of `node`, and keeps a selection that starts or ends in it.
function updateTextNode(node, text) {
  if (node.data === text) return;
  const selection = getSelection();
  const { anchorNode, anchorOffset, focusNode, focusOffset } = selection;
  const oldLength = node.length;
  node.data = text;
  if (anchorNode !== node && focusNode !== node) return;
  const moveOffset = (owner, offset) =>
    owner !== node ? offset : offset === oldLength ? text.length : Math.min(offset, text.length);
  selection.setBaseAndExtent(
    anchorNode,
    moveOffset(anchorNode, anchorOffset),
    focusNode,
    moveOffset(focusNode, focusOffset),
  );
}

// Like `replaceChildren`, but reuses the present nodes, so that selected text stays selected and a screen
// reader announces only what changed. Elements are matched by `data-key`, or else by their index.
function updateChildren(parent, children) {
  const nodes = children.map((child) => (child instanceof Node ? child : new Text(child)));
  const keys = new Set(nodes.map((node) => node.dataset?.key));
  for (const old of [...parent.children]) if (old.dataset.key && !keys.has(old.dataset.key)) old.remove();
  nodes.forEach((node, index) => {
    const old = parent.childNodes[index] ?? null;
    if (old?.nodeName !== node.nodeName || old.dataset?.key !== node.dataset?.key)
      parent.insertBefore(node, old);
    else if (node instanceof Text) updateTextNode(old, node.data);
    else if (!old.isEqualNode(node)) {
      for (const { name } of [...old.attributes]) if (!node.hasAttribute(name)) old.removeAttribute(name);
      for (const { name, value } of node.attributes) old.setAttribute(name, value);
      updateChildren(old, [...node.childNodes]);
    }
  });
  while (parent.childNodes.length > nodes.length) parent.lastChild.remove();
}

const setText = (id, text) => updateChildren(getElement(id), text ? [text] : []);
const hasValues = (column) => column.some((value) => value != null);

const formatFixed = (value, decimals) => (value == null ? UNKNOWN : value.toFixed(decimals));
const formatCount = (value) => (value == null ? UNKNOWN : value.toLocaleString("en"));
const formatCountWithNoun = (n, noun) => `${formatCount(n)} ${noun}${n === 1 ? "" : "s"}`;

// Rounds up, so that an error is never understated.
function formatMetres(m) {
  if (m == null) return UNKNOWN;
  const [value, unit] = m >= 10000 ? [m / 1000, "km"] : [m, "m"];
  const steps = value < (unit === "km" ? 100 : 10) ? 10 : 1;
  const rounded = Math.max(0, Math.ceil(value * steps - 1e-9) / steps);
  return `${steps > 1 ? rounded.toFixed(1) : formatCount(rounded)} ${unit}`;
}

// For a limit or a scale, which is not rounded.
const formatExactMetres = (m) =>
  m >= 1000 && m % 100 === 0 ? `${formatCount(m / 1000)} km` : `${formatCount(m)} m`;

function formatDuration(s) {
  if (s < 9.95) return `${Number(s.toFixed(1))} s`;
  const total_s = Math.round(s);
  const [large, largeUnit, small, smallUnit] =
    total_s < 3600 ? [60, "min", 1, "s"] : total_s < 86400 ? [3600, "h", 60, "min"] : [86400, "d", 3600, "h"];
  const parts = [
    [Math.floor(total_s / large), largeUnit],
    [Math.floor((total_s % large) / small), smallUnit],
  ];
  return parts
    .filter(([n]) => n)
    .map((part) => part.join(" "))
    .join(" ");
}

function formatPosition([lat_deg, lon_deg]) {
  const formatAngle = (deg, hemispheres) =>
    `${Math.abs(deg).toFixed(5)}°\u00a0${hemispheres[Number(deg < 0)]}`;
  return `${formatAngle(lat_deg, "NS")} ${formatAngle(lon_deg, "EW")}`;
}

// Time formatters from `PageClock.build_view` in clock.py. Without a time of day, they show elapsed time.
function createClock({ dated, offsets }) {
  const hasTime = offsets.length > 0;
  const getOffset_s = (t_s) =>
    hasTime ? (offsets.findLast(([from_s]) => from_s <= t_s + 1e-6) ?? offsets[0])[1] : 0;
  const formatIso = (t_s) => new Date(Math.round(1000 * (t_s + getOffset_s(t_s)))).toISOString();
  const formatDate = (t_s) => (dated ? formatIso(t_s).slice(0, 10) : "");
  const formatTime = (t_s) => (hasTime ? formatIso(t_s).slice(11, 19) : `+${formatDuration(t_s)}`);
  const formatDateAndTime = (t_s) => `${formatDate(t_s)} ${formatTime(t_s)}`.trim();
  const steps_s = offsets.slice(1).map(([from_s]) => from_s);
  return {
    hasTime,
    steps_s,
    getOffset_s,
    formatDate,
    formatTime,
    formatDateAndTime,
    zone: hasTime ? "UTC" : "from the start",
  };
}

// In the order of `State` in series.py.
const STATES = [
  { colour: "grid", label: "Not recorded" },
  { colour: "good", label: "Trusted" },
  { colour: "faint", label: "No first fix yet" },
  { colour: "caution", label: "No fix" },
  { colour: "warning", label: "Jamming" },
  { colour: "suspect", label: "Fix in doubt" },
  { colour: "danger", label: "Past the limit" },
  { colour: "rejected", label: "False fix refused" },
];
const [UNRECORDED, TRUSTED, ACQUIRING, NO_FIX] = STATES.keys();

// Calls `callback(localStorage)`. Returns null if it throws, as when storage is disabled.
function accessStorage(callback) {
  try {
    return callback(localStorage);
  } catch {
    return null;
  }
}

const getColour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

const isPrinting = () => document.documentElement.classList.contains("printing");

// Follows the system theme until the button selects one. Printing always uses the day theme.
// `redraw` runs on each change of theme or width.
function initTheme(redraw) {
  const darkSchemeQuery = matchMedia("(prefers-color-scheme: dark)");
  let selectedTheme = accessStorage((storage) => storage.getItem("navwatch-theme"));
  const isNight = () =>
    !isPrinting() && (selectedTheme ? selectedTheme === "night" : darkSchemeQuery.matches);
  const applyTheme = () => {
    document.documentElement.dataset.theme = isNight() ? "night" : "day";
    setText("theme", isNight() ? "Day" : "Night");
    redraw();
  };
  getElement("theme").addEventListener("click", () => {
    selectedTheme = isNight() ? "day" : "night";
    accessStorage((storage) => storage.setItem("navwatch-theme", selectedTheme));
    applyTheme();
  });
  for (const eventName of ["beforeprint", "afterprint"]) {
    addEventListener(eventName, () => {
      document.documentElement.classList.toggle("printing", eventName === "beforeprint");
      applyTheme();
    });
  }
  darkSchemeQuery.addEventListener("change", applyTheme);
  addEventListener("resize", redraw);
  applyTheme();
}
