// Small helpers for the page and for talking to Dash.

export const byId = (id) => document.getElementById(id);

export const color = (name) => getComputedStyle(document.documentElement).getPropertyValue(name).trim();

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

export function element(tag, properties = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(properties)) {
    if (name.startsWith("aria-")) made.setAttribute(name, value);
    else made[name] = value;
  }
  made.append(...children);
  return made;
}

export const propsOf = (id) => (byId("results") && window.dash_component_api.getLayout(id)?.props) || {};

export const setProps = (id, properties) => window.dash_clientside.set_props(id, properties);

// The time makes two equal messages differ, so that Dash passes both on.
export const send = (store, message) => setProps(store, { data: { ...message, time: performance.now() } });

// The server's answer, or null if there is none.
export const ask = (path, question) =>
  fetch(path, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(question) })
    .then((response) => (response.ok ? response.json() : null))
    .catch(() => null);

// With digits enough to tell apart a thousand places across `span`.
export function digits(value, span) {
  const wanted = Math.floor(Math.log10(Math.abs(value) || span)) - Math.floor(Math.log10(span)) + 3;
  const rounded = Number(value.toPrecision(clamp(wanted, 1, 15)));
  const extreme = rounded !== 0 && (Math.abs(rounded) < 1e-4 || Math.abs(rounded) >= 1e7);
  return extreme ? rounded.toExponential() : String(rounded);
}

export const shown = (value, span) => digits(Math.abs(value) < 1e-4 * span ? 0 : value, span).replaceAll("-", "−");
