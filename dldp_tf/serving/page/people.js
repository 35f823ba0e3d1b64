// Everyone in the index, a page at a time.
import { call } from "./api.js";
import { line, thumbnail, tick, when } from "./cards.js";
import { $, button, element, firstClick, revealView } from "./dom.js";
import { go } from "./history.js";
import { PEOPLE_A_PAGE } from "./loading.js";
import { openPerson, stayText } from "./person.js";
import { attempt, state, watch } from "./state.js";
import { counted } from "./wording.js";

function card(person) {
  const name = `person ${person.person}`;
  return element(
    "li",
    { className: "card" },
    button({ className: "open", ariaLabel: `Open ${name}` }, () => openPerson(person.person), thumbnail(person)),
    element("strong", {}, `Person ${person.person}`),
    line("camera", person.cameras.join(", ")),
    when(person),
    line("soft", stayText(person)),
    line("actions", tick(person.person, name)),
  );
}

function emptyText({ index, people, offset }) {
  if (!people || people.people.length) return "";
  if (!index.appearances) return "The index is empty. Add pictures or video with dldp index.";
  return offset ? "There are no more people." : "Nobody matches these filters. Try more cameras or a longer period.";
}

watch(["people"], ({ people }) => {
  $("#people .cards").replaceChildren(...(people?.people ?? []).map(card));
  $("#people .gaps").textContent = people?.not_covered_text ?? "";
  $("#people .empty").textContent = emptyText(state);
});

watch(["people", "loading"], ({ people, loading, offset }) => {
  const part = people?.count > PEOPLE_A_PAGE ? `${offset + 1} to ${offset + people.people.length} of ` : "";
  const count = people ? `${part}${counted(people.count, "person", "people")}. Grouping and counts are estimates.` : "";
  $("#people [role=status]").textContent = loading ? "Loading…" : count;
  $("#people .cards").ariaBusy = String(loading);
  $("#previous").hidden = !offset;
  $("#next").hidden = !people || offset + PEOPLE_A_PAGE >= people.count;
});

watch(["ticked", "index"], ({ ticked, index }) => {
  const textContent = ticked.length < 2 ? "Tick people to merge them" : `Merge ${ticked.length} people`;
  Object.assign($("#merge"), { hidden: !index?.allow_changes, disabled: ticked.length < 2, textContent });
});

function turnPage(step) {
  go({ offset: Math.max(0, state.offset + step * PEOPLE_A_PAGE), ticked: state.ticked });
  revealView();
}

$("#previous").onclick = () => turnPage(-1);
$("#next").onclick = () => turnPage(1);
$("#merge").onclick = firstClick(() => attempt(async () => {
  const merged = await call("api/people/merge", { body: { people: state.ticked }, seconds: 600 });
  openPerson(merged.person);
}));
