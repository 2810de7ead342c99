// An .eqn file is a model, not data. Its text goes into the settings.

import { byId } from "./dom.mjs";
import { tell } from "./events.mjs";
import { claim } from "./upload.mjs";

const MOST_BYTES = 200_000;

claim("eqn", async (file) => {
  if (file.size > MOST_BYTES) return (byId("upload-error").textContent = `${file.name} is over the limit of 200 kB for a tree.`);
  const bytes = new Uint8Array(await file.arrayBuffer());
  const encoding = { "255,254": "utf-16le", "254,255": "utf-16be" }[bytes.slice(0, 2)] ?? "utf-8";
  tell({ equations: new TextDecoder(encoding).decode(bytes) });
});
