// One person: their route, stay and appearances; splitting and erasing.
import { call } from "./api.js";
import { checkbox, line, opener, placeAndTime, showRoute, thumbnail, tick } from "./cards.js";
import { $, element, firstClick, revealView } from "./dom.js";
import { forgetEarlierQueries, go, openDialog } from "./history.js";
import { dropFromQuery, searchFrom } from "./query.js";
import { attempt, state, update, watch } from "./state.js";
import { counted, durationText } from "./wording.js";

const MOST_IN_QUERY = 8;
const dialog = $("#erasing");

export function openPerson(personId, notice = "") {
  go({ view: "person", personId, notice });
  revealView();
}

export const stayText = ({ count, stay }) => counted(count, "appearance") + (stay ? `, stayed ${durationText(stay)}` : "");

watch(["person", "personId"], ({ person, personId }) => {
  const appearances = person?.appearances ?? [];
  $("#person-title").textContent = `Person ${person?.person ?? personId}`;
  const inView = person?.seconds_in_view ? `, in view for ${durationText(person.seconds_in_view)}` : "";
  $("#person [role=status]").textContent = person ? stayText(person) + inView : "";
  $("#person .buttons").hidden = !person;
  showRoute($("#person .route"), appearances);
  $("#person .cards").replaceChildren(...appearances.map((seen, position) => {
    const name = `appearance ${position + 1}`;
    return element("li", { className: "card" }, opener(seen, name), ...placeAndTime(seen), line("actions", tick(seen.id, name)));
  }));
});

watch(["ticked", "person", "index"], ({ ticked, person, index }) => {
  $("#erase").hidden = $("#split").hidden = !index?.allow_changes;
  $("#split").disabled = !ticked.length || ticked.length === person?.count;
});

$("#search-person").onclick = () => {
  const step = Math.ceil(state.person.appearances.length / MOST_IN_QUERY);
  searchFrom(state.person.appearances.filter((_, position) => position % step === 0));
};

$("#split").onclick = firstClick(() => attempt(async () => {
  const from = state.person.person;
  const made = await call(`api/people/${from}/split`, { body: { appearances: state.ticked }, seconds: 600 });
  openPerson(made.person, `Split off from person ${from}.`);
}));

const toErase = () => [...dialog.querySelectorAll("input:checked")].map((box) => box.value);

dialog.onchange = () => {
  const count = toErase().length;
  Object.assign($("#erase-now"), { textContent: `Erase ${counted(count, "appearance")}`, disabled: !count });
};

$("#erase").onclick = () => {
  $("#erasing-title").textContent = `Erase person ${state.person.person}?`;
  $(".cards", dialog).replaceChildren(...state.person.appearances.map((seen) =>
    element("li", { className: "card" }, thumbnail(seen), ...placeAndTime(seen), checkbox("Erase", { value: seen.id, checked: true }))));
  dialog.onchange();
  openDialog(dialog);
};

$("#erase-now").onclick = firstClick(() => {
  const { person, appearances } = state.person;
  const [shown, erasing] = [appearances.map(({ id }) => id), toErase()];
  dialog.close();
  attempt(async () => {
    const body = { appearances: shown, keep: shown.filter((id) => !erasing.includes(id)) };
    update({ notice: "Erasing…" });
    const { erased } = await call(`api/people/${person}/forget`, { body, seconds: 3600 }).finally(() => update({ notice: "" }));
    $(".cards", dialog).replaceChildren();
    go({ view: "people", people: null, person: null, personId: null, found: null, notice: `Erased ${counted(erased, "appearance")} of person ${person}.` });
    dropFromQuery(erasing);
    forgetEarlierQueries();
    revealView();
  });
});
