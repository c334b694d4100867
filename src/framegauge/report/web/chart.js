// These functions draw curves. Only the lines are SVG, so that text keeps its size at any width.

const DASHES = ["none", "7 3", "2 3", "9 3 2 3"];

function roundTicks(low, high, count) {
  const rough = Math.max(high - low, 0.002) / count;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const first = Math.floor(low / step + 1e-9);
  const steps = Math.max(1, Math.ceil(high / step - 1e-9) - first);
  return Array.from({ length: steps + 1 }, (_, number) => +((first + number) * step).toPrecision(10));
}

const lineStyle = (model) => ({ class: `c${model % 10}`, "stroke-dasharray": DASHES[model % DASHES.length] });

function swatch(model) {
  return svg("svg", { class: "swatch", viewBox: "0 0 28 8" }, svg("polyline", { points: "0,4 28,4", ...lineStyle(model) }));
}

function axis(end, unit) {
  const label = (share) => el("span", {}, `${+(share * end).toFixed(2)} ${unit}`);
  return el("div.axis", {}, [0, 0.5, 1].map(label));
}

/** Return a chart of `lines`, which have x, y, model and perhaps a band. The y axis covers all values in `range`. */
function plot({ title, lines, end, range, spans = [], onset = null, ticks: tickCount = 1 }) {
  const ticks = roundTicks(smallest(range), largest(range), tickCount);
  const share = (time) => Math.min(time / (end || 1), 1);
  const depth = (value) => (ticks.at(-1) - value) / (ticks.at(-1) - ticks[0]);
  const points = (xs, ys) => ys.map((y, number) => `${100 * share(xs[number])},${100 * depth(y)}`);
  const drawn = lines.map((line) => {
    const own = points(line.x, line.y);
    const band = line.low && [...points(line.x, line.high), ...points(line.x, line.low).reverse()];
    return [
      band?.length > 0 && svg("polygon", { class: lineStyle(line.model).class, opacity: Math.min(0.15, 0.6 / lines.length), points: band.join(" ") }),
      // The first point is repeated, so that a curve of one point shows as a dot.
      svg("polyline", { points: [own[0], ...own].join(" "), ...lineStyle(line.model) }),
    ];
  });
  return el("figure", {},
    el("figcaption", {}, title, onset && el("span.onset-text", {}, `, ${onset[1]}`)),
    el("div.plot", {},
      spans.map(([from, to]) => el("i.span", { style: `left:${percent(share(from))};width:${percent(share(to) - share(from))}` })),
      ticks.map((tick) => el("span.level", { style: `top:${percent(depth(tick))}` }, el("span", {}, String(tick)))),
      svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": title }, drawn),
      onset && el("i.onset", { style: `left:${percent(share(onset[0]))}` }),
      el("i.cursor"),
    ),
  );
}

function meanCurves(curves, names) {
  const holder = el("div.charts");
  const along = choice("Against", [["position", "position in the video"], ["seconds", "seconds"]], draw);
  function draw() {
    fill(holder, Object.entries(curves).map(([title, byModel]) => {
      const against = Object.values(byModel)[0][along.value] ? along.value : "seconds";
      const lines = Object.entries(byModel).map(([model, bands]) => ({ model, ...bands[against] }));
      const end = largest(lines.map((line) => line.x.at(-1)));
      const range = lines.flatMap((line) => [...line.y, ...line.low, ...line.high]);
      const partial = lines.filter((line) => line.videos[0] < line.expected);
      const counts = partial.map((line) => `${names[line.model]}: ${line.videos[0]} of ${line.expected} videos`);
      const caption = counts.length ? `${title} (${counts.join("; ")})` : title;
      return el("div.timed", {}, plot({ title: caption, lines, end, range, ticks: 4 }), axis(end, against === "seconds" ? "s" : "%"));
    }));
  }
  draw();
  return el("section.card.means", {},
    el("div.controls", {}, along.element, el("p.legend", {}, names.map((name, model) => el("span", {}, swatch(model), name)))),
    holder,
    notes(["A line is the mean over a model's videos, and its band the 95% interval over prompts. Against seconds, a video counts for as long as it lasts, so a line can jump where some end."]),
  );
}
