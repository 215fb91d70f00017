// The views of tables.

import { ask } from "./api.js";
import {
  bytes, code, count, counted, element, facts, heading, link, moment, note, table, title,
} from "./elements.js";

const pairs = (values) => Object.entries(values ?? {}).map(([key, value]) => `${key}=${value}`);

export function tables() {
  const section = ({ database, tables }) => {
    const columns = [["Name", (name) => link("table", { database, table: name }, name), "wide"]];
    return [heading(database), table(columns, tables, "No tables.")];
  };
  const path = element("input", { placeholder: "Open a table by its path", ariaLabel: "Path" });
  path.onchange = () => (location.hash = link("table", { database: "delta", table: path.value }).hash);
  const draw = (databases) => [
    title("Tables"),
    path,
    ...(databases.length ? databases.flatMap(section) : [note("No database is open to you.")]),
  ];
  return { load: () => ask("tables"), draw };
}

export function oneTable(parameters) {
  const columns = [
    ["Name", (row) => row.col_name],
    ["Type", (row) => code(row.data_type)],
    ["Comment", (row) => row.comment, "wide"],
  ];
  const draw = (it) => [
    title(`${parameters.get("database")}.${parameters.get("table")}`),
    ...(it.detail ? [summary(it.detail), heading("Health"), health(parameters)] : []),
    heading("Schema"),
    table(columns, it.columns, "No columns."),
    heading("History"),
    it.detail ? history(it.history) : note(it.no_detail),
  ];
  return { load: () => ask(`table?${parameters}`), draw };
}

function summary(detail) {
  return facts({
    Location: code(detail.location),
    Changed: moment(detail.lastModified),
    "Partitioned by": detail.partitionColumns?.join(", "),
    "Clustered by": detail.clusteringColumns?.join(", "),
    Features: detail.tableFeatures?.join(", "),
  });
}

/** It fills in later, as it lists the table's whole folder. */
function health(parameters) {
  const place = element("div", { id: "health" }, note("Looking at the files…"));
  const files = (number, size) => `${counted(number, "file")}, ${bytes(size)}`;
  const draw = (it) =>
    facts({
      Data: files(it.files, it.bytes),
      [`Small files (under ${it.small_file_bytes / 2 ** 20} MiB)`]: count(it.small_files),
      "Deleted rows still stored": count(it.deleted_rows),
      [`VACUUM would free (retaining ${it.retention_hours} h)`]:
        files(it.vacuum_files, it.vacuum_bytes),
    });
  ask(`table/health?${parameters}`)
    .then(draw, (error) => note(error.message))
    .then((shown) => place.replaceChildren(shown));
  return place;
}

function history(commits) {
  const details = (row) => {
    const text = [...pairs(row.operationParameters), ...pairs(row.operationMetrics)].join(" ");
    return element("code", { title: text }, text);
  };
  const columns = [
    ["Version", (row) => row.version, "number"],
    ["Time", (row) => moment(row.timestamp)],
    ["User", (row) => row.userName],
    ["Operation", (row) => row.operation],
    ["Details", details, "wide"],
  ];
  return table(columns, commits, "No commits.");
}
