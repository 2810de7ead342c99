// Brings a saved report to life. It has no server, so it only draws, rotates and plays.

import { byId } from "../dom.mjs";
import { heightReader, momentOf, paint } from "../painting.mjs";
import { Player, searchPace } from "../player.mjs";
import { draw, keepCamera, onCameraMoved, onDrawn, useCamera } from "../plots.mjs";
import { showRace } from "../race.mjs";

const { plots, search, race, camera } = JSON.parse(byId("scene").textContent);

function showSearch() {
  const heightAt = heightReader(plots.map ?? plots.line, search.axes.map((axis) => search.window[axis]));
  const repaint = () => paint({ search, heightAt, moment: momentOf(search, player.position) });
  const player = new Player("player", searchPace, repaint);
  player.load(search, []);
  player.seek(player.last);
  onDrawn(repaint);
  onCameraMoved(repaint);
  byId("surface").addEventListener("pointerdown", keepCamera, { capture: true });
}

if (byId("explore")) byId("explore").dataset.axes = search?.axes.length ?? 0;
useCamera(camera);
const { finished } = await draw(plots);
if (search) showSearch();
if (race) showRace({ race, plots });
await finished;
document.body.dataset.drawn = 1;
