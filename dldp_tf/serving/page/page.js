// Starts the page, and draws what all views share.
import { $, revealView } from "./dom.js";
import "./exports.js";
import { go } from "./history.js";
import { keepLoaded, reload } from "./loading.js";
import "./matches.js";
import "./people.js";
import { state, update, watch } from "./state.js";
import { counted } from "./wording.js";

watch(["view"], ({ view }) => {
  for (const section of document.querySelectorAll(".view")) section.hidden = section.id !== view;
  $("#to-people").ariaCurrent = String(view !== "search");
  $("#to-search").ariaCurrent = String(view === "search");
});

watch(["index"], ({ index }) => {
  if (!index) return;
  const cameras = index.cameras.length ? ` from ${counted(index.cameras.length, "camera")}` : "";
  const zone = index.has_clocks ? ` · times in ${index.time_zone}` : "";
  $("#about").textContent = counted(index.appearances, "appearance") + cameras + zone;
});

watch(["error", "notice"], ({ error, notice }) => {
  $("#error").hidden = !error;
  $("#error p").textContent = error?.message ?? "";
  $("#retry").hidden = !error?.retry;
  $("#notice").textContent = notice;
});

for (const view of ["people", "search"]) {
  $(`#to-${view}`).onclick = () => {
    if (state.view === view) reload();
    else go({ view });
    revealView();
  };
}
$("#skip").onclick = revealView;
$("#retry").onclick = () => state.error.retry();
$("#dismiss").onclick = () => update({ error: null });
keepLoaded();
