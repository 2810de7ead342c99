// Joins links, files and exports to the page.

import { takeSnapshot } from "../snapshot.mjs";
import { claim } from "../upload.mjs";
import { openFile } from "./files.mjs";
import { openShare } from "./share.mjs";

export { stateChanged } from "./address.mjs";

claim("cogfit", openFile);

document.addEventListener("click", async ({ target }) => {
  const tool = target.closest("#share, #export")?.id;
  if (!tool || !takeSnapshot()) return;
  if (tool === "share") openShare();
  else (await import("./export.mjs")).openExport();
});
