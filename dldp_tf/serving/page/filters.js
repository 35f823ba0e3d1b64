// Cameras and times. They narrow both the people and the matches.
import { $, element } from "./dom.js";
import { NO_FILTERS, state, update, watch } from "./state.js";

const form = $("#filters");
const PERIOD = ["sinceDate", "sinceTime", "untilDate", "untilTime"];

/** For the server. A date alone means that whole day, and the end includes its last second, as the cards do. */
export function filterFields() {
  const { cameras, sinceDate, sinceTime, untilDate, untilTime, problem } = state.filters;
  if (problem) throw new Error(problem);
  const withSeconds = (time) => `${time}:00`.slice(0, 8);
  const fields = { camera: cameras };
  if (sinceDate) fields.since = sinceTime ? `${sinceDate}T${withSeconds(sinceTime)}` : sinceDate;
  if (untilDate) fields.until = untilTime ? `${untilDate}T${withSeconds(untilTime)}.999999` : untilDate;
  return fields;
}

/** The filters without those that an index no longer has, or null if it has them all. */
export function fittedTo(index) {
  const cameras = state.filters.cameras.filter((camera) => index.cameras.includes(camera));
  const period = index.has_clocks ? {} : Object.fromEntries([...PERIOD, "problem"].map((name) => [name, ""]));
  const fitted = { ...state.filters, cameras, ...period };
  return JSON.stringify(fitted) === JSON.stringify(state.filters) ? null : fitted;
}

function problemOf({ sinceDate, sinceTime, untilDate, untilTime }) {
  const unfinished = PERIOD.map((name) => form.elements[name]).find((input) => !input.validity.valid);
  if (unfinished) return `${unfinished.ariaLabel} is not complete. Finish it, or clear the filters.`;
  if (sinceTime && !sinceDate) return "From has a time but no date. Give the date too.";
  if (untilTime && !untilDate) return "Until has a time but no date. Give the date too.";
  const [since, until] = [`${sinceDate} ${sinceTime || "00:00:00"}`, `${untilDate} ${`${untilTime || "23:59:59"}:00`.slice(0, 8)}`];
  return sinceDate && untilDate && since > until ? `From, ${since}, is after Until, ${until} (${state.index.time_zone}).` : "";
}

function readForm() {
  const data = new FormData(form);
  const typed = Object.fromEntries([...PERIOD, "count"].map((name) => [name, data.get(name)]));
  const filters = { ...NO_FILTERS, ...typed, cameras: data.getAll("camera"), sameOnly: data.has("sameOnly"), problem: problemOf(typed) };
  if (JSON.stringify(filters) !== JSON.stringify(state.filters)) update({ filters, offset: 0 });
  update({ order: $("#order").value });
}

function showCameras(cameras) {
  if (JSON.stringify([...$("#cameras").elements].map((box) => box.value)) === JSON.stringify(cameras)) return;
  $("#cameras div").replaceChildren(...cameras.map((value) =>
    element("label", { className: "check" }, element("input", { type: "checkbox", name: "camera", value }), value)));
}

watch(["index", "filters", "order", "view"], ({ index, filters, order, view }) => {
  showCameras(index?.cameras ?? []);
  for (const box of $("#cameras").elements) box.checked = filters.cameras.includes(box.value);
  for (const name of [...PERIOD, "count"]) {
    const input = form.elements[name];
    const halfTyped = input.validity.badInput && !filters.problem && input !== document.activeElement;
    if (input.value !== filters[name] || halfTyped) input.value = filters[name];
  }
  form.elements.sameOnly.checked = filters.sameOnly;
  $("#order").value = order;
  $("#cameras").hidden = !index?.cameras.length;
  $("#period").hidden = !index?.has_clocks;
  $("#match-filters").hidden = view !== "search";
  $("#filter-panel").hidden = view === "person";
  $("#zone").textContent = index ? `Times are in ${index.time_zone}.` : "";
  const used = [filters.cameras.length, filters.sinceDate, filters.untilDate, filters.sameOnly].filter(Boolean).length;
  $("#filter-count").textContent = used ? `(${used} in use)` : "";
});

form.onchange = readForm;
form.addEventListener("focusout", ({ target }) => PERIOD.includes(target.name) && readForm()); // a half-typed date changes no value
form.onsubmit = (event) => event.preventDefault();
$("#clear-filters").onclick = () => update({ filters: NO_FILTERS, offset: 0 });
$("#filter-panel").open = matchMedia("(min-width: 44.01rem)").matches;
