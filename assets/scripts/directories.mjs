// Lists the files of a drop, including the data files inside dropped directories.

// In order of preference among files that differ only in their extension, as PsychoPy's copies of one session do.
const DATA_EXTENSIONS = ["csv", "tsv", "xlsx", "xlsm", "xlsb", "xls", "ods", "sav", "zsav", "iqdat", "json", "jsonl", "dat", "txt", "parquet", "mat", "rds", "rda", "rdata", "eqn"];
// These often accompany text files, as a saved workspace or a copy, so they count only in a directory without any.
const SECONDARY_NAME = /\.(parquet|mat|rds|rda|rdata)$/i;
const MAX_ENTRY_COUNT = 10_000;
// Hidden files, Excel's lock files, the metadata directory of a macOS archive, and a README.
const IGNORED_NAME = /^(\.|~\$|__MACOSX$|readme\.[^.]*$)/i;

const getExtensionRank = ({ name }) => DATA_EXTENSIONS.indexOf(name.split(".").pop().toLowerCase());
const getStem = ({ fullPath }) => fullPath.replace(/\.(?!eqn$)[^.]*$/i, "");

// Resolves to every entry of `directory`. A reader returns them in batches, and then an empty batch.
async function readDirectory(directory) {
  const reader = directory.createReader();
  const entries = [];
  for (;;) {
    const batch = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (!batch.length) return entries;
    entries.push(...batch);
  }
}

// Resolves to the entries of the data files in `directory` and its subdirectories.
async function listDataEntries(directory) {
  const entries = [directory];
  for (const entry of entries) {
    if (entry.isDirectory) entries.push(...(await readDirectory(entry)).filter(({ name }) => !IGNORED_NAME.test(name)));
    if (entries.length > MAX_ENTRY_COUNT) throw new Error(`The folder "${directory.name}" holds over ${MAX_ENTRY_COUNT.toLocaleString("en")} files. Drop only the data files.`);
  }
  const candidates = entries.filter((entry) => entry.isFile && getExtensionRank(entry) >= 0);
  const primaryEntries = candidates.filter(({ name }) => !SECONDARY_NAME.test(name));
  const dataEntries = primaryEntries.some(({ name }) => !/\.eqn$/i.test(name)) ? primaryEntries : candidates;
  if (!dataEntries.length) throw new Error(`The folder "${directory.name}" holds no data files, such as .csv or .xlsx.`);
  dataEntries.sort((first, second) => getExtensionRank(second) - getExtensionRank(first));
  return [...new Map(dataEntries.map((entry) => [getStem(entry), entry])).values()];
}

// Resolves to the files in `dataTransfer`. If two have one name, all are named by their paths.
export async function listDroppedFiles(dataTransfer) {
  // The browser empties `dataTransfer` when the drop handler returns, so it is read before the first `await`.
  const droppedEntries = [...dataTransfer.items].map((item) => item.webkitGetAsEntry()).filter(Boolean);
  if (!droppedEntries.some((entry) => entry.isDirectory)) return [...dataTransfer.files];
  const entries = (await Promise.all(droppedEntries.map((entry) => (entry.isDirectory ? listDataEntries(entry) : entry)))).flat();
  const files = await Promise.all(entries.map((entry) => new Promise((resolve, reject) => entry.file(resolve, reject))));
  if (new Set(files.map(({ name }) => name)).size === files.length) return files;
  return files.map((file, index) => new File([file], entries[index].fullPath.slice(1)));
}
