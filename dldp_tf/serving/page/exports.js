// What leaves the page: the matches on the screen as CSV, and the confirmed ones as a case.
import { call, latestOnly } from "./api.js";
import { $, download, firstClick } from "./dom.js";
import { openDialog } from "./history.js";
import { shownMatches } from "./matches.js";
import { state } from "./state.js";
import { counted } from "./wording.js";

const COLUMNS = [
  "rank", "score", "same_person", "confirmed", "person", "path", "camera", "first_clock", "last_clock", "time_zone",
  "clock", "frame", "time", "first_time", "last_time", "track",
];

/** Text that a spreadsheet would run as a formula stands behind an apostrophe. */
const cell = (value) => (typeof value === "string" ? `"${value.replace(/^(?=\s*[=+\-@])/, "'").replaceAll('"', '""')}"` : (value ?? ""));

$("#csv").onclick = firstClick(() => {
  const rows = shownMatches().map((match) => ({ ...match, time_zone: match.first_clock && state.index.time_zone }))
    .map((match) => [...COLUMNS.map((name) => match[name]), ...(match.box ?? Array(4).fill(null))].map(cell));
  const lines = [[...COLUMNS, "x", "y", "width", "height"], ...rows].map((row) => `${row.join()}\r\n`);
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
