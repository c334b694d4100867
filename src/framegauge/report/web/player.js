// The player keeps all the videos of a prompt on one clock. No file is requested until the reader plays or seeks.

const GREATEST_LAG = 0.25;

/**
 * Make one player for several panels. Each panel has the element that holds its cursor, a `screen` for its video, a
 * duration and a source.
 */
function player(panels) {
  const end = largest(panels.map((panel) => panel.duration));
  const playable = panels.filter((panel) => panel.source);
  const slider = el("input", { type: "range", min: 0, max: end, step: 0.01, value: 0, "aria-label": "Time", input: seek });
  const clock = el("output", {}, "0 s");
  const button = playable.length > 0 && el("button", { type: "button", click: toggle }, "Play");
  const bar = el("div.player", {}, button, slider, clock);
  let isPlaying = false;

  function load() {
    for (const panel of playable.filter((one) => !one.video)) {
      const error = () => fill(panel.screen, warnings(["The video has moved, or this browser cannot play it. `framegauge report --previews` packs copies into the page."]));
      panel.video = el("video", { src: panel.source, playsinline: "", error });
      panel.video.muted = true;
      fill(panel.screen, panel.video);
    }
  }

  function show(time) {
    slider.value = time;
    clock.textContent = inSeconds(time);
    for (const panel of panels) panel.element.style.setProperty("--now", percent(Math.min(time / (panel.duration || 1), 1)));
  }

  const working = () => playable.filter((panel) => !panel.video.error);

  function stop() {
    isPlaying = false;
    if (button) button.textContent = "Play";
    for (const panel of playable) panel.video.pause();
  }

  function goTo(time) {
    for (const panel of working()) panel.video.currentTime = Math.min(time, panel.duration) + 0.001;
    show(time);
  }

  function seek() {
    load();
    stop();
    goTo(Number(slider.value));
  }

  /** Keep the videos in step. The longest one leads, and the others are moved to its time when they lag. */
  function follow() {
    if (!isPlaying) return;
    const [leader] = working().sort((a, b) => b.duration - a.duration);
    if (!leader || !bar.checkVisibility()) return stop();
    const time = leader.video.ended ? leader.duration : Math.min(leader.video.currentTime, leader.duration);
    show(time);
    for (const { video, duration } of working()) {
      if (time >= duration) video.pause();
      else if (!video.seeking && Math.abs(video.currentTime - time) > GREATEST_LAG) video.currentTime = time;
    }
    if (time >= leader.duration) stop();
    else requestAnimationFrame(follow);
  }

  function toggle() {
    load();
    if (isPlaying) return stop();
    const isAtTheEnd = Number(slider.value) >= largest(working().map((panel) => panel.duration)) - 0.02;
    const from = isAtTheEnd ? 0 : Number(slider.value);
    goTo(from);
    // A rejection is ignored: the error event shows a failure to load, and pausing before the start is not an error.
    for (const panel of working()) if (from < panel.duration) panel.video.play().catch(() => {});
    isPlaying = true;
    button.textContent = "Pause";
    requestAnimationFrame(follow);
  }

  return bar;
}
