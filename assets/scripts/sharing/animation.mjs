// The search as a GIF or a video. The page's own player is stepped, so the film shows just what the page does.

import { color } from "../dom.mjs";
import { marksOf, paintMarks } from "../overlay.mjs";
import { Gif } from "./gif.mjs";
import { backdropOf, fontOf, legendOf, sheetOf } from "./pictures.mjs";

const MOST_SECONDS = 15;
const HOLD_SECONDS = 2;
const [MARGIN, CAPTION] = [12, 46];
const VIDEO_TYPES = ["video/mp4;codecs=avc1", "video/webm"];

const wait = (seconds) => new Promise((resolve) => setTimeout(resolve, 1000 * seconds));

// The player's position in each frame. A long search is hurried.
function positionsOf(player, framesPerSecond) {
  const walk = (pace) => {
    const positions = [0];
    while (positions.at(-1) < player.last) positions.push(Math.min(positions.at(-1) + (pace * player.framesPerSecond(positions.at(-1))) / framesPerSecond, player.last));
    return positions;
  };
  const pace = Number(player.speed.value);
  return walk(pace * Math.max(1, walk(pace).length / (MOST_SECONDS * framesPerSecond)));
}

// The plots, placed as on the page, over a legend and the player's caption. `film` is given a way to show each moment.
async function staged(plots, player, widest, film) {
  const boxes = plots.map((plot) => plot.getBoundingClientRect());
  const [left, top] = ["left", "top"].map((side) => Math.min(...boxes.map((box) => box[side])));
  const [width, bottom] = [Math.max(...boxes.map((box) => box.right)) - left, Math.max(...boxes.map((box) => box.bottom)) - top];
  const legend = legendOf(plots, width, bottom);
  const captionTop = bottom + legend.box[3];
  const size = [width + 2 * MARGIN, captionTop + CAPTION + 2 * MARGIN];
  const [still, context] = [0, 1].map(() => sheetOf(...size, Math.min(2, widest / size[0])));
  const inPlace = (sheet, index, draw) => {
    sheet.save();
    sheet.translate(MARGIN + (boxes[index]?.left ?? left) - left, MARGIN + (boxes[index]?.top ?? top) - top);
    draw();
    sheet.restore();
  };
  const backdrops = await Promise.all(plots.map(backdropOf));
  plots.forEach((plot, index) => inPlace(still, index, () => still.drawImage(backdrops[index], 0, 0, plot.clientWidth, plot.clientHeight)));
  inPlace(still, -1, () => paintMarks(still, legend));
  const stillPixels = still.getImageData(0, 0, still.canvas.width, still.canvas.height);

  function write(text, font, ink, line) {
    Object.assign(context, { font, fillStyle: color(ink), textAlign: "center" });
    context.fillText(text, width / 2, captionTop + 22 + 19 * line, width);
  }

  async function show(position) {
    player.seek(position);
    await null; // the page paints its overlays in a microtask
    context.putImageData(stillPixels, 0, 0);
    plots.forEach((plot, index) => inPlace(context, index, () => paintMarks(context, marksOf(plot))));
    const { counter, change, caption } = player.search.frames[Math.ceil(position)];
    inPlace(context, -1, () => {
      write([counter, change].filter(Boolean).join("    "), fontOf(14, 650), "--ink", 0);
      write(caption, fontOf(13), "--muted", 1);
    });
    return context;
  }

  const before = player.playing ? player.last : player.position;
  try {
    return await film(show);
  } finally {
    player.seek(before);
  }
}

// `report` hears the share done, and throws to stop.
export const asGif = (plots, player, report) =>
  staged(plots, player, 1200, async (show) => {
    const [positions, samples] = [positionsOf(player, 12.5), []];
    const imageAt = async (position) => {
      const context = await show(position);
      return context.getImageData(0, 0, context.canvas.width, context.canvas.height);
    };
    for (const share of [0.1, 0.4, 1]) samples.push(await imageAt(positions[Math.floor(share * (positions.length - 1))]));
    const gif = new Gif(samples);
    for (const [index, position] of positions.entries()) {
      gif.add(await imageAt(position), position === player.last ? HOLD_SECONDS : index ? 0.08 : 0.6);
      report(index / positions.length);
      if (index % 4 === 0) await wait(0);
    }
    return gif.finish();
  });

// A browser records in real time, so this takes as long as the film.
export const asVideo = (plots, player, report) =>
  staged(plots, player, 1920, async (show) => {
    const [positions, chunks] = [positionsOf(player, 30), []];
    const mimeType = VIDEO_TYPES.find((type) => MediaRecorder.isTypeSupported(type));
    const recorder = new MediaRecorder((await show(0)).canvas.captureStream(30), { mimeType, videoBitsPerSecond: 8e6 });
    const stopped = new Promise((resolve) => (recorder.onstop = resolve));
    recorder.ondataavailable = ({ data }) => chunks.push(data);
    recorder.start();
    try {
      const [start, length] = [performance.now(), positions.length + 30 * HOLD_SECONDS];
      for (let frame = 0; frame < length; frame = Math.floor((30 * (performance.now() - start)) / 1000)) {
        await show(positions[Math.max(frame - 15, 0)] ?? player.last);
        report(frame / length);
        await wait(1 / 45);
      }
    } finally {
      recorder.stop();
    }
    await stopped;
    return new Blob(chunks, { type: mimeType.split(";")[0] });
  });
