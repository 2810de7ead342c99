// Undo and redo: one entry for each change of the settings, seen as it was last seen.

import { isRestoring, restoreSnapshot, takeSnapshot } from "./snapshot.mjs";

const MOST_ENTRIES = 100;
const DRAG_PAUSE = 1500;
const entries = [];
let place = -1;
let travelling = null;
let lastSlide = -Infinity;

const canonical = (_, value) => (value?.constructor === Object ? Object.fromEntries(Object.entries(value).sort()) : value);

export const sameSettings = (one, other) => JSON.stringify(one, canonical) === JSON.stringify(other, canonical);

export function record(settings) {
  const last = entries[place]?.settings;
  if (travelling || sameSettings(last, settings)) return;
  // One drag of a demonstration's slider is one change.
  const slid = last && sameSettings({ ...last, demo: null }, { ...settings, demo: null });
  if (!slid || performance.now() - lastSlide > DRAG_PAUSE) place += 1;
  lastSlide = slid ? performance.now() : -Infinity;
  entries.splice(place, Infinity, { ...takeSnapshot(), settings });
  place -= entries.splice(0, entries.length - MOST_ENTRIES).length;
  enableButtons();
}

export async function travel(direction) {
  if (!entries[place + direction]) return;
  keepView();
  place += direction;
  enableButtons();
  const turn = (travelling = {});
  await restoreSnapshot(entries[place]);
  if (travelling === turn) travelling = null;
}

function keepView() {
  const now = !isRestoring() && takeSnapshot();
  if (now && sameSettings(now.settings, entries[place]?.settings)) entries[place] = now;
}

function enableButtons() {
  for (const [action, direction] of [["undo", -1], ["redo", 1]]) {
    document.querySelector(`[data-action=${action}]`).ariaDisabled = String(!entries[place + direction]);
  }
}

for (const type of ["scene-drawn", "snapshot-restored"]) document.addEventListener(type, keepView);
