// Everybody in the study, as small pictures or as a table that sorts. A click opens that person in Explore.

import { byId, element, setProps } from "./dom.mjs";
import { tell } from "./events.mjs";

const AT_A_TIME = 60;
const watched = new WeakSet();
let study = null;
let view = "Pictures";
let sorting = { column: null, sign: 1 };
let count = AT_A_TIME;

function explore({ focus }) {
  tell({ merge: focus });
  setProps("tabs", { value: "explore" });
}

function drawing([data, fit]) {
  const place = ([x, y]) => `${6 + 1.08 * x} ${55 - 0.5 * y}`;
  const picture = element("span");
  // Only numbers go into this markup.
  picture.innerHTML = `<svg viewBox="0 0 120 60" aria-hidden="true"><path class="curve" d="${fit.map((point, at) => "ML"[Math.sign(at)] + place(point)).join("")}"/><path class="points" d="${data.map((point) => `M${place(point)}h0`).join("")}"/></svg>`;
  return picture.firstChild;
}

const name = ({ label, color }) => [element("i", { className: "mark dot", style: `background: ${color}` }), label];

const miniature = (person) =>
  element(
    "button",
    { className: `miniature${person.verdict ? " warned" : ""}`, title: person.details, onclick: () => explore(person) },
    element("strong", {}, ...name(person)),
    drawing(person.picture),
    element("small", {}, person.verdict || "✓"),
  );

function sortKey(person) {
  const { column } = sorting;
  return column === 0 ? person.unit : column > study.columns.length ? person.verdict : (person.cells[column - 1][1] ?? Infinity);
}

function table(people) {
  const heading = (title, column) => {
    const onclick = () => {
      sorting = { column, sign: sorting.column === column ? -sorting.sign : 1 };
      fill();
      byId("roster").querySelectorAll("thead button")[column].focus();
    };
    const order = sorting.column !== column ? "none" : sorting.sign > 0 ? "ascending" : "descending";
    return element("th", { "aria-sort": order }, element("button", { onclick }, title));
  };
  const row = (person) =>
    element(
      "tr",
      { className: person.verdict ? "warned" : "", onclick: () => explore(person), title: person.details },
      element("th", {}, element("button", {}, ...name(person))),
      ...person.cells.map(([text]) => element("td", {}, text)),
      element("td", { className: person.verdict ? "warned" : "sound" }, person.verdict || "✓"),
    );
  const head = element("thead", {}, element("tr", {}, ...["Participant", ...study.columns, "Verdict"].map(heading)));
  return element("table", { className: "table" }, head, element("tbody", {}, ...people.map(row)));
}

function fill() {
  const asPictures = view === "Pictures";
  const people = study.people.filter(({ picture }) => picture || !asPictures);
  if (!asPictures && sorting.column !== null && sorting.column <= study.columns.length + 1) {
    people.sort((one, other) => sorting.sign * (Number(sortKey(one) > sortKey(other)) - Number(sortKey(one) < sortKey(other))));
  }
  const shown = people.slice(0, count);
  const warned = study.people.filter(({ verdict }) => verdict).length;
  const tally = warned ? `Warnings for ${warned.toLocaleString("en")} of ${study.people.length.toLocaleString("en")}. ` : "";
  const caption = element("p", { className: "hint" }, `${asPictures ? `${study.pictures}. ` : ""}${tally}Click one to explore it.`);
  const parts = [caption, asPictures ? element("div", { className: "miniatures" }, ...shown.map(miniature)) : table(shown)];
  const more = () => ((count *= 4), fill());
  if (people.length > count) parts.push(element("button", { className: "button small", onclick: more }, `Show more of the ${study.people.length.toLocaleString("en")}`));
  else if (people.length < study.people.length) parts.push(element("p", { className: "hint" }, "The table lists the rest."));
  byId("roster").replaceChildren(...parts);
  byId("roster").classList.toggle("excerpt", people.length > count);
  for (const chip of byId("roster-tools").children) chip.setAttribute("aria-pressed", chip.textContent === view);
}

function picker(axis, label, choices) {
  const onchange = ({ target }) => tell({ merge: { study: { [axis]: target.value } } });
  const options = choices.map(([value, text]) => element("option", { value, selected: value === study.axes[axis] }, text));
  return element("select", { "aria-label": label, onchange }, ...options);
}

export function showRoster(scene) {
  study = scene;
  count = AT_A_TIME;
  const { choices } = study.axes;
  byId("estimates-axes").replaceChildren(picker("y", "Estimate shown upwards", choices.slice(0, -1)), "against", picker("x", "Estimate shown across", choices));
  byId("roster-tools").replaceChildren(...["Pictures", "Table"].map((title) => element("button", { className: "chip", onclick: () => ((view = title), fill()) }, title)));
  fill();
  const plot = byId("estimates");
  if (!plot.on || watched.has(plot)) return;
  watched.add(plot);
  plot.on("plotly_click", ({ points: [{ customdata }] }) => explore(study.people.find(({ unit }) => unit === customdata)));
}
