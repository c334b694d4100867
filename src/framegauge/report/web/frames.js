// These functions draw frames at their times, along the same axis as the curves and bars beside them.

const FRAMES_AT_A_TIME = 32;
// A frame takes one of these shares of its row's width. The style sheet picks the one that suits the available room.
const FRAME_SHARES = { widest: 1 / 11, wide: 1 / 6, narrow: 1 / 3 };

function framesOf(strip, source = null, title = "") {
  return strip.seconds.map((time, cell) => ({
    time,
    cell,
    source,
    title,
    sheet: strip.sheet,
    caption: strip.caption || inSeconds(time),
    isMarked: Boolean(strip.caption),
    file: strip.files.length ? `${strip.folder}/${encodeURIComponent(strip.files[cell])}` : null,
  }));
}

function picture({ sheet, cell, file }) {
  if (!sheet) return el("img.whole", { src: file, alt: "This frame is no longer in the run's folder" });
  const [column, row] = [cell % sheet.columns, Math.floor(cell / sheet.columns)];
  const place = `width:${100 * sheet.columns}%;height:${100 * sheet.rows}%;left:${-100 * column}%;top:${-100 * row}%`;
  return el("span.picture", { style: `aspect-ratio:${sheet.aspect}` }, el("img", { src: sheet.url, alt: "", style: place }));
}

/** Return a large view of a frame. The embedded picture shows at once, and the original covers it if it loads. */
function enlarged(frame) {
  const reveal = (event) => event.target.classList.add("ready");
  let original = null;
  if (frame.sheet && frame.file) original = el("img.original", { src: frame.file, alt: "", load: reveal });
  if (frame.source) {
    const { video, moveTo } = seekableVideo("video.original", frame.source);
    moveTo(frame.time);
    original = video;
  }
  return el("div.enlarged", { style: `width:min(86vw, ${70 * (frame.sheet?.aspect ?? 1.5)}vh)` }, picture(frame), original);
}

function enlarge(frames, first) {
  const view = el("div");
  let place = first;
  function step(by) {
    place = (place + by + frames.length) % frames.length;
    fill(view, enlarged(frames[place]), el("p", { role: "status" }, `${frames[place].caption} (${place + 1} of ${frames.length}) `, el("span.note", {}, frames[place].title)));
  }
  const button = (text, click) => el("button", { type: "button", click }, text);
  const keydown = (event) => event.key.startsWith("Arrow") && step(["ArrowLeft", "ArrowUp"].includes(event.key) ? -1 : 1);
  const dialog = el("dialog", { "aria-label": "Frame", keydown, close: () => dialog.remove() }, view,
    el("div.controls", {}, button("Earlier", () => step(-1)), button("Later", () => step(1)), button("Close", () => dialog.close())),
  );
  step(0);
  document.body.append(dialog);
  dialog.showModal();
}

/** Return whether any frame would cover the next, if each took this share of the row's width. */
const areCrowded = (shares, width) => shares.some((share, number) => number > 0 && (share - shares[number - 1]) * (1 - width) < 0.88 * width);

/**
 * Return a row of frames. Each has a pin exactly at its time, and is shifted from the pin to stay inside the row. Frames
 * that would cover each other lose their pins, and follow one another in order instead.
 */
function frameRow(frames, start, end, all = frames) {
  const shares = frames.map((frame) => Math.min(Math.max((frame.time - start) / (end - start || 1), 0), 1));
  const crowding = Object.entries(FRAME_SHARES).filter(([, width]) => areCrowded(shares, width)).map(([name]) => `.crowded-${name}`);
  return el(`div.frames${crowding.join("")}`, {}, frames.map((frame, number) => el(frame.isMarked ? "button.frame.marked" : "button.frame", {
    type: "button",
    style: `--at:${shares[number]}`,
    click: () => enlarge(all, all.indexOf(frame)),
  }, picture(frame), el("i.pin"), el("span.time", {}, frame.caption))));
}

/** Return a row of frames. If there are many, they are split into pages, each with its own time axis. */
function framePages(frames, end) {
  if (frames.length <= FRAMES_AT_A_TIME) return frameRow(frames, 0, end);
  const pages = [];
  for (let first = 0; first < frames.length; first += FRAMES_AT_A_TIME) pages.push(frames.slice(first, first + FRAMES_AT_A_TIME));
  const holder = el("div");
  const options = pages.map((page, number) => [number, `${inSeconds(page[0].time)} to ${inSeconds(page.at(-1).time)}`]);
  const stretch = choice(`Of the ${frames.length} frames, show`, options, draw);
  function draw() {
    const page = pages[stretch.value];
    fill(holder, frameRow(page, page[0].time, page.at(-1).time, frames));
  }
  draw();
  return [el("div.controls", {}, stretch.element), holder];
}
