// The playback bar and its clock. The position is a frame number, with a fraction between frames.

import { byId, clamp, element } from "./dom.mjs";

const SPEEDS = [0.25, 0.5, 1, 2, 4];
const players = [];

export const playerOnShow = () => players.find((player) => player.search && player.bar.checkVisibility());

// The first steps are the ones worth watching, so the pace picks up as they shrink.
export const searchPace = (position) => Math.min(1.4 + position / 5, 30);

export class Player {
  position = 0;
  playing = false;
  search = null;

  constructor(id, framesPerSecond, onChange) {
    Object.assign(this, { framesPerSecond, onChange });
    players.push(this);
    const button = (icon, label, onclick) => element("button", { className: `icon-button icon-${icon}`, title: label, "aria-label": label, onclick });
    this.toggle = button("play", "Play", () => this.playOrPause());
    this.scrubber = element("input", { type: "range", min: 0, step: 1, "aria-label": "Step of the search", oninput: () => this.seek(Number(this.scrubber.value)) });
    this.speed = element("select", { "aria-label": "Speed", title: "Speed" }, ...SPEEDS.map((speed) => new Option(`${speed}×`, speed, speed === 1, speed === 1)));
    this.counter = element("strong", { className: "counter" });
    this.change = element("span", { className: "change" });
    this.ending = element("span", { className: "ending" });
    this.caption = element("span", { className: "caption" });
    this.bar = byId(id);
    this.bar.replaceChildren(
      element(
        "div",
        { className: "transport" },
        button("first", "Back to the start", () => this.seek(0)),
        button("back", "Previous step", () => this.step(-1)),
        this.toggle,
        button("forward", "Next step", () => this.step(1)),
      ),
      this.scrubber,
      this.speed,
      element("div", { className: "story" }, element("div", {}, this.counter, this.change, this.ending), this.caption),
    );
  }

  get last() {
    return this.search.frames.length - 1;
  }

  // A new path plays from its start. The same path seen another way carries on where it was.
  load(search, points) {
    const route = JSON.stringify(points);
    const isNew = route !== this.route;
    Object.assign(this, { search, route });
    this.bar.hidden = !search;
    if (!search) return this.pause();
    this.scrubber.max = this.last;
    if (!isNew) return this.update();
    if (matchMedia("(prefers-reduced-motion: reduce)").matches) return this.seek(this.last);
    this.position = 0;
    this.play();
  }

  play() {
    if (this.position >= this.last) this.position = 0;
    if (!this.playing) requestAnimationFrame(() => this.tick());
    this.playing = true;
    this.clock = performance.now();
    this.update();
  }

  pause() {
    this.playing = false;
    if (this.search) this.seek(Math.ceil(this.position));
  }

  playOrPause() {
    if (this.playing) this.pause();
    else this.play();
  }

  step(direction) {
    this.seek((direction > 0 ? Math.floor : Math.ceil)(this.position) + direction);
  }

  seek(position) {
    this.playing = false;
    this.position = clamp(position, 0, this.last);
    this.update();
  }

  tick() {
    if (!this.playing) return;
    const now = performance.now();
    const pace = Number(this.speed.value) * this.framesPerSecond(this.position);
    this.position = Math.min(this.position + (pace * Math.min(now - this.clock, 100)) / 1000, this.last);
    this.clock = now;
    this.playing = this.position < this.last;
    this.update();
    if (this.playing) requestAnimationFrame(() => this.tick());
  }

  update() {
    const { frames, ending, reached } = this.search;
    const frame = frames[Math.ceil(this.position)];
    const action = this.playing ? "Pause" : "Play";
    const write = (node, text) => node.textContent === text || (node.textContent = node.title = text);
    this.scrubber.value = Math.ceil(this.position);
    this.toggle.className = `icon-button primary icon-${action.toLowerCase()}`;
    this.toggle.title = this.toggle.ariaLabel = action;
    write(this.counter, frame.counter);
    write(this.change, frame.change);
    write(this.caption, frame.caption);
    write(this.ending, this.position === this.last ? ending : "");
    this.ending.classList.toggle("short", !reached);
    this.onChange();
  }
}
