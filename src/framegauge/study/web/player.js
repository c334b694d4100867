"use strict";

const MAX_DRIFT_SECONDS = 0.1;

/** Two videos that play in step under one control. `onChange` is called whenever their state or position changes. */
class PairPlayer {
  constructor(videos, onChange) {
    this.videos = videos;
    this.onChange = onChange;
    this.isLoaded = this.isPlaying = this.hasPlayedThrough = false;
    for (const video of videos) {
      video.addEventListener("ended", () => this.keepInStep());
      // If one video has to wait for data or for the decoder, the other waits too.
      video.addEventListener("waiting", () => this.others(video).forEach((other) => other.pause()));
      video.addEventListener("playing", () => this.isPlaying && this.play());
    }
    document.addEventListener("visibilitychange", () => document.hidden && this.pause());
    setInterval(() => this.keepInStep(), 100);
  }

  others(video) {
    return this.videos.filter((other) => other !== video);
  }

  /** The longer video sets the time. The shorter one holds its last frame. */
  get leader() {
    return this.videos.reduce((a, b) => (b.duration > a.duration ? b : a));
  }

  get position() {
    return this.isLoaded ? this.leader.currentTime / this.leader.duration : 0;
  }

  get hasEnded() {
    return this.videos.every((video) => video.ended);
  }

  clear() {
    this.isLoaded = this.hasPlayedThrough = false;
    this.pause();
    for (const video of this.videos) {
      URL.revokeObjectURL(video.src);
      video.removeAttribute("src");
      video.load();
    }
  }

  /** Show two downloaded files, and resolve once both can start. */
  async load(blobs) {
    await Promise.all(this.videos.map((video, side) => new Promise((resolve, reject) => {
      video.onloadedmetadata = resolve;
      video.onerror = () => reject(new Error("This browser cannot play the videos. Please try another one."));
      video.src = URL.createObjectURL(blobs[side]);
    })));
    this.isLoaded = true;
    this.onChange();
  }

  play() {
    if (!this.isLoaded || document.hidden) return;
    if (this.hasEnded) this.seek(0);
    this.isPlaying = true;
    for (const video of this.videos.filter((each) => each.paused && each.currentTime < each.duration)) {
      // A browser may refuse to start a video without a tap. The button then offers to play.
      video.play().catch((error) => error.name === "NotAllowedError" && this.pause());
    }
    this.onChange();
  }

  pause() {
    this.isPlaying = false;
    this.videos.forEach((video) => video.pause());
    this.onChange();
  }

  /** Move both videos to a share of the longer one's length. */
  seek(share) {
    const time = share * this.leader.duration;
    for (const video of this.videos) video.currentTime = Math.min(time, video.duration);
  }

  keepInStep() {
    if (!this.isPlaying) return;
    if (this.hasEnded) {
      this.hasPlayedThrough = true;
      return this.pause();
    }
    const running = this.videos.filter((video) => !video.ended);
    if (running.every((video) => !video.seeking && video.readyState >= video.HAVE_FUTURE_DATA)) {
      // The video that is ahead goes back, so that no part of either is skipped.
      const [behind, ahead] = [...running].sort((a, b) => a.currentTime - b.currentTime);
      if (ahead && ahead.currentTime - behind.currentTime > MAX_DRIFT_SECONDS) ahead.currentTime = behind.currentTime;
      else if (running.some((video) => video.paused)) this.play();
    }
    this.onChange();
  }
}
