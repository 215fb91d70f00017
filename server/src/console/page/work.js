// The views of operations and sessions.

import { ask } from "./api.js";
import {
  block, code, count, duration, element, facts, heading, link, moment, note, state, table, title,
} from "./elements.js";

const isUnfinished = (operation) => ["queued", "running"].includes(operation.state);
export const userOf = (row) => row.user || "anonymous";

function cancelButton(operation, refresh) {
  const cancel = () => ask(`operations/${operation.number}/cancel`, "POST").then(refresh, refresh);
  return isUnfinished(operation) ? element("button", { onclick: cancel }, "Cancel") : null;
}

export function operations(parameters, refresh) {
  const session = parameters.get("session");
  const filter = element("input", {
    type: "search",
    placeholder: "Filter by user, state or statement",
    ariaLabel: "Filter",
    oninput: refresh,
  });
  const list = element("div");
  const statement = (row) => link("operation", { number: row.number }, code(row.statement || "…"));
  const columns = [
    ["Arrived", (row) => moment(row.arrived)],
    ["User", userOf],
    ["State", (row) => state(row.state)],
    ["Statement", statement, "wide"],
    ["Time", (row) => duration(row.seconds), "number"],
    ["Rows", (row) => count(row.rows), "number"],
    ["Files read", (row) => count(row.files_read), "number"],
    ["Skipped", (row) => count(row.files_skipped), "number"],
    ["", (row) => cancelButton(row, refresh)],
  ];
  const isWanted = (row) =>
    (!session || row.session === session) &&
    `${userOf(row)} ${row.state} ${row.condition ?? ""} ${row.statement}`
      .toLowerCase()
      .includes(filter.value.toLowerCase());
  return {
    frame: [title(session ? `Operations of session ${session}` : "Operations"), filter, list],
    target: list,
    isLive: true,
    load: async () => (await ask("operations")).filter(isWanted),
    draw: (rows) => [table(columns, rows, "No operations.")],
  };
}

export function operation(parameters, refresh) {
  const draw = (it) => [
    title(`Operation ${it.number}`),
    facts({
      State: state(it.state),
      User: userOf(it),
      Arrived: moment(it.arrived),
      Time: duration(it.seconds),
      Rows: count(it.rows),
      "Files read": count(it.files_read),
      "Files skipped": count(it.files_skipped),
      Session: link("operations", { session: it.session }, code(it.session)),
      "": cancelButton(it, refresh),
    }),
    heading("Statement"),
    block(it.statement),
    ...(it.condition ? [heading("Error"), block(`[${it.condition}] ${it.message}`)] : []),
    ...(it.placement ? [heading("Where it ran"), block(it.placement)] : []),
    heading("Plan"),
    it.plan ? block(it.plan, "plan") : note(it.plan === null ? "Hidden with a secret." : "None."),
  ];
  const load = () => ask(`operations/${Number(parameters.get("number"))}`);
  return { isLive: true, load, draw };
}

export function sessions() {
  const columns = [
    ["User", userOf],
    ["Session", (row) => link("operations", { session: row.session }, code(row.session)), "wide"],
    ["Open for", (row) => duration(row.age_seconds), "number"],
    ["Last request", (row) => `${duration(row.idle_seconds)} ago`, "number"],
    ["Unfinished", (row) => count(row.unfinished), "number"],
  ];
  const draw = (rows) => [title("Sessions"), table(columns, rows, "No open sessions.")];
  return { isLive: true, load: () => ask("sessions"), draw };
}
