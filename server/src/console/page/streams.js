// The view of streaming queries.

import { ask } from "./api.js";
import {
  block, code, count, duration, element, facts, heading, link, moment, note, state, table, title,
} from "./elements.js";
import { userOf } from "./work.js";

const nameOf = (stream) => stream.name || stream.id;
const lastBatch = (stream) => (stream.batches ? duration(stream.last_batch_seconds) : "");

function stopButton(stream, refresh) {
  const stop = () => ask(`streams/${stream.run_id}/stop`, "POST").then(refresh, refresh);
  return stream.state === "running" ? element("button", { onclick: stop }, "Stop") : null;
}

export function streams(parameters, refresh) {
  const columns = [
    ["User", userOf],
    ["State", (row) => state(row.state)],
    ["Stream", (row) => link("stream", { run: row.run_id }, nameOf(row)), "wide"],
    ["Time", (row) => duration(row.seconds), "number"],
    ["Batches", (row) => count(row.batches), "number"],
    ["Rows", (row) => count(row.rows), "number"],
    ["Last batch", lastBatch, "number"],
    ["Watermark", (row) => moment(row.watermark)],
    ["", (row) => stopButton(row, refresh)],
  ];
  const draw = (rows) => [title("Streams"), table(columns, rows, "No streams.")];
  return { isLive: true, load: () => ask("streams"), draw };
}

export function stream(parameters, refresh) {
  const details = (it) => [
    title(`Stream ${nameOf(it)}`),
    facts({
      State: state(it.state),
      User: userOf(it),
      Time: duration(it.seconds),
      Batches: count(it.batches),
      Rows: count(it.rows),
      "Last batch": lastBatch(it),
      Watermark: moment(it.watermark),
      Id: code(it.id),
      Run: code(it.run_id),
      Session: link("operations", { session: it.session }, code(it.session)),
      "": stopButton(it, refresh),
    }),
    heading(it.state === "failed" ? "Error" : "Status"),
    block(it.message),
    heading("Sources"),
    block(it.sources.join("\n")),
    heading("Sink"),
    block(it.sink),
  ];
  const isWanted = (it) => it.run_id === parameters.get("run");
  const load = async () => (await ask("streams")).filter(isWanted);
  return { isLive: true, load, draw: ([it]) => (it ? details(it) : [note("No such stream.")]) };
}
