// The matches and the route.
import { line, opener, placeAndTime, showRoute } from "./cards.js";
import { $, button, element } from "./dom.js";
import { openPerson } from "./person.js";
import { judge, searchFrom } from "./query.js";
import { hasQuery, state, watch } from "./state.js";
import { earliestFirst } from "./wording.js";

const among = (matches, match) => matches.some(({ id }) => id === match.id);

/** What is on the screen, in its order. */
export function shownMatches() {
  const { found, query, order } = state;
  const ranked = (found?.matches ?? []).filter((match) => !among(query.rejected, match))
    .map((match, position) => ({ ...match, rank: position + 1, confirmed: among(query.confirmed, match) }));
  return order === "time" ? ranked.sort(earliestFirst) : ranked;
}

function card(match) {
  const name = `match ${match.rank}`;
  const mark = match.confirmed ? "✓ confirmed" : { true: "same person", false: "not sure" }[match.same_person];
  const action = (label, run) => button({ ariaLabel: `${label} ${name}` }, run, label);
  const made = element(
    "li",
    { className: "card match" },
    opener(match, name),
    line(
      "verdict",
      element("span", { className: "rank" }, `#${match.rank}`),
      element("strong", { className: "score" }, match.score?.toFixed(3) ?? ""),
      element("span", { className: "mark" }, mark),
    ),
    ...placeAndTime(match),
    Number.isInteger(match.person) && button({ className: "link" }, () => openPerson(match.person), `Person ${match.person}`),
    line(
      "actions",
      match.confirmed ? action("Undo", () => judge(match, null)) : action("Confirm", () => judge(match, "confirmed")),
      action("Reject", () => judge(match, "rejected")),
      button({ ariaLabel: `Search from this, ${name}` }, () => searchFrom([match]), "Search from this"),
    ),
  );
  made.dataset.id = match.id;
  made.classList.toggle("same", match.confirmed || match.same_person === true);
  made.classList.toggle("confirmed", match.confirmed);
  return made;
}

/** Keeps the keyboard on its match, or if that has gone, on the one in its place, and on the same action. */
function showCards(matches) {
  const list = $("#results");
  const focused = document.activeElement.closest(".match");
  const place = [...list.children].indexOf(focused);
  const actionsOf = (match) => [...match.querySelectorAll(".actions button")];
  const action = focused && actionsOf(focused).indexOf(document.activeElement);
  list.replaceChildren(...matches.map(card));
  if (!focused) return;
  const next = [...list.children].find(({ dataset }) => dataset.id === focused.dataset.id) ?? list.children[place];
  (next ? (actionsOf(next)[action] ?? $(".open", next)) : $("#results-title")).focus({ preventScroll: true });
}

function emptyText({ index, found }) {
  if (index && !index.appearances) return "The index is empty. Add pictures or video with dldp index.";
  if (!hasQuery()) return "Drop in a picture of a person, a whole scene or a video, or search from one of the people.";
  return found ? "Nothing matches these filters. Try more cameras, a longer period or all matches." : "";
}

watch(["found", "order", "query"], ({ found, query }) => {
  const matches = shownMatches();
  showCards(matches);
  const noteOf = (seen) => (among(query.confirmed, seen) ? "✓ confirmed" : "judged the same");
  showRoute($("#route"), (found?.route ?? []).filter((match) => !among(query.rejected, match)), noteOf);
  $("#search .gaps").textContent = found?.not_covered_text ?? "";
  $("#csv").hidden = !matches.length;
  $("#hand-over").hidden = !found || !query.confirmed.length;
});

watch(["found", "query", "loading", "index"], ({ found, loading }) => {
  const matches = shownMatches();
  const others = matches.filter((match) => !match.confirmed);
  const same = others.filter((match) => match.same_person).length;
  const confirmed = others.length < matches.length ? `, ${matches.length - others.length} confirmed by you` : "";
  const judged = others.some((match) => match.same_person !== null) ? `, ${same}${confirmed && " more"} judged the same person` : "";
  $("#status").textContent = loading ? "Searching…" : found ? `${matches.length} shown${confirmed}${judged}` : "";
  $("#empty").textContent = matches.length || loading ? "" : emptyText(state);
  $("#results").ariaBusy = String(loading);
});
