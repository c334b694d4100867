"use strict";
// Users' text reaches the page only through textContent.

function sortBy(header) {
  const body = header.closest("table").tBodies[0];
  const numeric = header.classList.contains("number");
  const before = header.getAttribute("aria-sort");
  const descending = before ? before === "ascending" : numeric;
  for (const other of header.parentNode.children) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", descending ? "descending" : "ascending");
  const rows = [...body.rows].sort((first, second) => {
    const [a, b] = [first, second].map((row) => row.cells[header.cellIndex]);
    if (numeric && !(a.dataset.value && b.dataset.value)) return !a.dataset.value - !b.dataset.value;
    const order = numeric
      ? a.dataset.value - b.dataset.value
      : a.textContent.localeCompare(b.textContent, undefined, { numeric: true });
    return descending ? -order : order;
  });
  body.append(...rows);
}

function add(parent, tag, attributes, text) {
  const element = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  if (text !== undefined) element.textContent = text;
  return parent.appendChild(element);
}

function roundTicks(low, high) {
  const rough = Math.max(high - low, 0.002) / 3;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const first = Math.floor(low / step + 1e-9);
  const count = Math.max(1, Math.ceil(high / step - 1e-9) - first);
  return Array.from({ length: count + 1 }, (_, i) => +((first + i) * step).toPrecision(10));
}

function drawChart(container, chart, spans) {
  const [left, right, top, bottom] = [40, 272, 10, 126];
  const figure = add(container, "figure", {});
  const hasOnset = typeof chart.onset === "number";
  add(figure, "figcaption", {}, chart.title + (hasOnset ? `, declines from ${chart.onset.toFixed(1)} s` : ""));
  figure.insertAdjacentHTML("beforeend", '<svg viewBox="0 0 280 146" role="img"></svg>');
  const svg = figure.lastChild;
  svg.setAttribute("aria-label", chart.title);

  const values = chart.series.flatMap((series) => series.y);
  const ticks = roundTicks(Math.min(...values), Math.max(...values));
  const end = Math.max(...chart.series.flatMap((series) => series.x), 0.01);
  const x = (at) => left + (right - left) * Math.min(at / end, 1);
  const y = (value) => bottom - ((bottom - top) * (value - ticks[0])) / (ticks.at(-1) - ticks[0]);

  for (const [from, to] of spans) add(svg, "rect", { x: x(from), width: x(to) - x(from), y: top, height: bottom - top });
  for (const tick of ticks) {
    add(svg, "line", { x1: left, x2: right, y1: y(tick), y2: y(tick) });
    add(svg, "text", { x: left - 5, y: y(tick) + 3, "text-anchor": "end" }, tick);
  }
  for (const [share, anchor] of [[0, "start"], [0.5, "middle"], [1, "end"]]) {
    const label = `${+(share * end).toFixed(1)} ${chart.unit}`;
    add(svg, "text", { x: x(share * end), y: bottom + 15, "text-anchor": anchor }, label);
  }
  if (hasOnset) add(svg, "line", { class: "onset", x1: x(chart.onset), x2: x(chart.onset), y1: top, y2: bottom });
  for (const series of chart.series) {
    const points = series.x.map((at, i) => `${x(at)},${y(series.y[i])}`);
    const style = `c${series.colour % 10}${series.colour >= 10 ? " dashed" : ""}`;
    // The first point twice, so that a curve of one point shows as a dot.
    const line = add(svg, "polyline", { class: style, points: [points[0], ...points].join(" ") });
    if (series.name) add(line, "title", {}, series.name);
  }
}

// A video's charts are drawn when it is opened: a report can hold thousands.
function drawVideoCharts(video) {
  const data = video.querySelector(":scope > .charts > script");
  if (!data) return;
  const colour = Number(video.closest(".model").dataset.colour);
  const { curves, onsets, spans } = JSON.parse(data.textContent);
  for (const [title, points] of Object.entries(curves)) {
    drawChart(data.parentNode, { title, unit: "s", onset: onsets[title], series: [{ colour, ...points }] }, spans);
  }
  data.remove();
}

document.addEventListener("click", (event) => {
  const header = event.target.closest(".sortable th");
  if (header) sortBy(header);
});
document.addEventListener("toggle", (event) => drawVideoCharts(event.target), true);
for (const data of document.querySelectorAll("#curves script")) {
  for (const chart of JSON.parse(data.textContent)) drawChart(data.parentNode, chart, []);
}
