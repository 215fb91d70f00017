// Picks the view that the URL names, keeps it current, and signs the viewer in.
//
// A view has `load` and `draw`. With a `frame`, only its `target` is drawn again.

import { ask, forgetToken, hasToken, keepToken } from "./api.js";
import { bytes, counted, element, note, title } from "./elements.js";
import { stream, streams } from "./streams.js";
import { oneTable, tables } from "./tables.js";
import { operation, operations, sessions } from "./work.js";

const REFRESH_MILLISECONDS = 2000;
const VIEWS = new Map(
  Object.entries({ operations, operation, streams, stream, sessions, tables, table: oneTable }),
);

const [main, load, viewer, trouble] = ["main", "#load", "#viewer", "#trouble"].map((selector) =>
  document.querySelector(selector),
);
let view = null;
let drawn = null;
let newestRequest = 0;
let isPressing = false;

function open() {
  const [asked, query] = location.hash.slice(1).split("?");
  const name = VIEWS.has(asked) ? asked : "operations";
  for (const tab of document.querySelectorAll("nav a")) {
    tab.ariaCurrent = tab.hash.startsWith(`#${name}`) ? "page" : null;
  }
  view = VIEWS.get(name)(new URLSearchParams(query), refresh);
  drawn = null;
  main.replaceChildren(...(view.frame ?? [note("Loading…")]));
  return refresh();
}

async function refresh() {
  const request = ++newestRequest;
  try {
    const overview = await ask("overview");
    if (request !== newestRequest) return;
    showOverview(overview);
    const data = await view.load();
    if (request !== newestRequest) return;
    showTrouble("");
    // Drawing again would swallow a click that has begun.
    if (JSON.stringify(data) === drawn || (isPressing && drawn)) return;
    drawn = JSON.stringify(data);
    (view.target ?? main).replaceChildren(...view.draw(data));
  } catch (error) {
    if (request !== newestRequest) return;
    if (error.status === 401) return signIn(hasToken() ? error.message : "");
    showTrouble(error.status ? error.message : "The server does not answer.");
    if (drawn === null && !view.frame) main.replaceChildren();
  }
}

function showOverview(it) {
  const memory = it.resident_bytes ? [bytes(it.resident_bytes)] : [];
  const parts = [`${it.running} running`, `${it.queued} queued`, counted(it.sessions, "session")];
  load.textContent = [...parts, ...memory].join(" · ");
  if (it.user !== null && !viewer.hasChildNodes()) {
    const signOut = element("button", { onclick: () => signIn("") }, "Sign out");
    viewer.append(it.administrator ? `${it.user} (administrator)` : it.user, signOut);
  }
}

function showTrouble(text) {
  trouble.textContent = text;
  trouble.hidden = !text;
}

function signIn(why) {
  forgetToken();
  newestRequest++;
  view = null;
  load.replaceChildren();
  viewer.replaceChildren();
  showTrouble(why);
  const token = element("input", { type: "password", ariaLabel: "Token", required: true });
  const onsubmit = (event) => {
    event.preventDefault();
    keepToken(token.value.trim());
    open();
  };
  const advice = note("Paste the token that your client connects with.");
  const button = element("button", {}, "Sign in");
  main.replaceChildren(element("form", { onsubmit }, title("Sign in"), advice, token, button));
  token.focus();
}

addEventListener("hashchange", open);
addEventListener("pointerdown", () => (isPressing = true));
addEventListener("pointerup", () => (isPressing = false));
addEventListener("pointercancel", () => (isPressing = false));
await open();
for (;;) {
  await new Promise((wake) => setTimeout(wake, REFRESH_MILLISECONDS));
  const isSelecting = String(getSelection()) !== "" && document.activeElement.type !== "search";
  if (view?.isLive && !document.hidden && !isSelecting) await refresh();
}
