// What leaves the page: the matches on the screen as CSV, and the confirmed ones as a case.
import { call, latestOnly } from "./api.js";
import { $, download, firstClick } from "./dom.js";
import { openDialog } from "./history.js";
import { shownMatches } from "./matches.js";
import { state } from "./state.js";
import { counted } from "./wording.js";

// As the server's tables have them.
const COLUMNS = [
  "rank", "score", "same_person", "path", "camera", "clock", "frame", "time", "first_time", "last_time", "track",
  "x", "y", "width", "height", "first_clock", "last_clock", "person", "time_zone", "judged_by",
];

/** Text that a spreadsheet would run as a formula stands behind an apostrophe. */
function cell(value) {
  if (typeof value === "boolean") return value ? "True" : "False";
  return typeof value === "string" ? `"${value.replace(/^(?=\s*[=+\-@])/, "'").replaceAll('"', '""')}"` : (value ?? "");
}

function rowOf(match) {
  const [x, y, width, height] = match.box ?? [];
  const judged_by = match.confirmed ? "user" : match.same_person === null ? null : "model";
  const row = { ...match, x, y, width, height, judged_by, time_zone: match.first_clock && state.index.time_zone };
  return COLUMNS.map((name) => cell(row[name]));
}

$("#csv").onclick = firstClick(() => {
  const lines = [COLUMNS, ...shownMatches().map(rowOf)].map((row) => `${row.join()}\r\n`);
  download(new Blob(["\ufeff", ...lines], { type: "text/csv" }), "matches.csv"); // Excel needs the mark to read UTF-8.
});

const dialog = $("#case");
const status = $("[role=status]", dialog);
const nextSignal = latestOnly();

$("#hand-over").onclick = () => {
  $("#case-title").textContent = `Hand over ${counted(state.query.confirmed.length, "confirmed match", "confirmed matches")}`;
  $("#blur").checked = true;
  status.textContent = "";
  openDialog(dialog);
};
dialog.onclose = nextSignal;

$("#download-case").onclick = async ({ target }) => {
  const body = { query: state.found?.request.query, confirmed: state.query.confirmed.map(({ id }) => id), blur: $("#blur").checked };
  target.disabled = true;
  status.textContent = "Making the clips…";
  try {
    download(await call("api/case", { body, as: "blob", seconds: 3600, signal: nextSignal() }), "case.zip");
    status.textContent = "Done. Watch the clips before you pass them on; the CSV notes any that could not be made.";
  } catch (error) {
    status.textContent = error.message;
  }
  target.disabled = false;
};
