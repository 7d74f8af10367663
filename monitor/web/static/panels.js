// A grid of small time charts, each with a title and a note.
"use strict";

// Repeats each of `values` `stride` times, to match the `length` points of `SeriesView.columns`.
const expandColumn = (values, stride, length) =>
  Array.from({ length }, (_, i) => values[Math.floor(i / stride)] ?? null);

// A point stands for the time until the next one.
const findIndicesInRange = (times_s, [from_s, to_s]) =>
  [...times_s.keys()].filter((i) => times_s[i] <= to_s && (times_s[i] >= from_s || times_s[i + 1] > from_s));

function createPanel(parent, onZoom, title, chartOptions) {
  const element = parent.appendChild(createHtml("div", { class: "panel" }));
  const drawChart = createTimeChart(element, onZoom, { ...chartOptions, height: 90 });
  const legend = element.querySelector(".legend");
  legend.prepend(createHtml("h3", {}, title));
  return { element, drawChart, noteElement: legend.appendChild(createHtml("span")) };
}

// Returns a function that draws a view in these panels, and hides any other.
// A panel is {key, create, columns, note, hasFailed}. `create(parent)` is called once for each key.
function createPanelGrid(element) {
  const grid = element.appendChild(createHtml("div", { class: "panels" }));
  const created = new Map();
  return (view, panels) => {
    for (const { key, create } of panels) if (!created.has(key)) created.set(key, create(grid));
    for (const [key, { element }] of created) element.hidden = !panels.some((panel) => panel.key === key);
    panels.forEach(({ key, columns, note, hasFailed = false }, index) => {
      const { element, drawChart, noteElement } = created.get(key);
      element.dataset.key = element.querySelector("h3").title = key;
      element.classList.toggle("failed", hasFailed);
      element.style.order = hasFailed ? index - panels.length : index;
      noteElement.className = hasFailed ? "summary tag danger" : "summary note";
      updateChildren(noteElement, [note]);
      drawChart({ ...view, columns: { ...view.columns, ...columns } });
    });
  };
}
