// The parts of a page. Text only ever becomes a text node, so nothing that users wrote is markup.

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.flat().filter((child) => child != null));
  return made;
}

export const title = (text) => element("h1", {}, text);
export const heading = (text) => element("h2", {}, text);
export const note = (text) => element("p", { className: "note" }, text);
export const code = (text) => element("code", {}, text);
export const block = (text, className = "") => element("pre", { className }, text);
export const state = (name) => element("span", { className: `state ${name}` }, name);

export function link(view, parameters, ...children) {
  return element("a", { href: `#${view}?${new URLSearchParams(parameters)}` }, ...children);
}

/** `columns` holds [name, cell of a row, class]. */
export function table(columns, rows, whenEmpty) {
  if (rows.length === 0) return note(whenEmpty);
  const head = columns.map(([name, , className = ""]) => element("th", { className }, name));
  const cells = (row) =>
    columns.map(([, cell, className = ""]) => element("td", { className }, cell(row)));
  const body = element("tbody", {}, rows.map((row) => element("tr", {}, cells(row))));
  const grid = element("table", {}, element("thead", {}, element("tr", {}, head)), body);
  return element("div", { className: "panel" }, grid);
}

/** Leaves out those without a value. */
export function facts(values) {
  const known = Object.entries(values).filter(([, value]) => value != null && value !== "");
  const fact = ([name, value]) =>
    element("div", {}, element("dt", {}, name), element("dd", {}, value));
  return element("dl", {}, known.map(fact));
}

export const count = (number) => number.toLocaleString("en");
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

export function bytes(number) {
  const units = ["B", "kB", "MB", "GB", "TB", "PB"];
  const power = Math.min(Math.floor(Math.log10(Math.max(number, 1)) / 3), units.length - 1);
  return `${Number((number / 1000 ** power).toPrecision(3))} ${units[power]}`;
}

export function duration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 120) return `${seconds.toFixed(1)} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return `${(seconds / 3600).toFixed(1)} h`;
}

/** In the viewer's time zone. Swedish writes dates in the order of ISO 8601. */
export const moment = (text) => (text ? new Date(text).toLocaleString("sv") : "");
