// Moving the start and the window, for the tabs that show a search. `framing` comes with each scene.

import { clamp, digits, send } from "./dom.mjs";
import { tell } from "./events.mjs";
import { flatView } from "./overlay.mjs";
import { resetCamera } from "./plots.mjs";

let zoomedFrame = null;

export function pixelOf(plot, { clientX, clientY }) {
  const { left, top } = plot.getBoundingClientRect();
  return [clientX - left, clientY - top];
}

export function isInside(plot, [x, y]) {
  const [left, top, width, height] = flatView(plot)?.box ?? [];
  return x >= left && x <= left + width && y >= top && y <= top + height;
}

export const placeAt = (plot, pixel, { axes, window }) => axes.map((axis, index) => clamp(flatView(plot).invert(pixel)[index], ...window[axis]));

// The window stays as it is, so that the start lands where it was put.
export function moveStart(place, { names, axes, window, frame, start }) {
  const typed = (name, index) => {
    const [low, high] = window[index];
    const value = place[axes.indexOf(index)] ?? start[index];
    const rounded = digits(value, high - low);
    return [name, clamp(Number(rounded), low, high) === Number(rounded) ? rounded : String(value)];
  };
  tell({ start: Object.fromEntries(names.map(typed)) });
  send("zoom", { frame, window, grows: zoomedFrame !== frame });
}

// `range(ends, place among the axes, parameter)` gives each axis's new ends.
export function zoomTo(range, { axes, window, frame }) {
  zoomedFrame = frame;
  send("zoom", { frame, window: window.map((ends, index) => (axes.includes(index) ? range(ends, axes.indexOf(index), index) : ends)) });
}

export function useTool(tool, framing) {
  if (!tool || !framing) return;
  if (tool === "reset") {
    zoomedFrame = null;
    resetCamera();
    return send("zoom", {});
  }
  const factor = tool === "zoom-in" ? 0.55 : 1 / 0.55;
  zoomTo((ends, _, index) => ends.map((end) => framing.optimum[index] + factor * (end - framing.optimum[index])), framing);
}
